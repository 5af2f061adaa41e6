"""The files shown in docs/writing-rules.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def write_examples(folder, page="writing-rules.md"):
    """Save each code block under the name in its first line. Return the names."""
    blocks = re.findall(r"```(?:python|yaml)\n(# (\S+)\n.*?)```", (DOCS / page).read_text(), re.S)
    assert len(blocks) == len(re.findall("```(?:python|yaml)", (DOCS / page).read_text()))
    for text, name in blocks:
        (folder / name).write_text(text)
    return [name for _, name in blocks]
