"""Writes plain data as the text that kubectl and kube-scheduler read."""

from typing import Any, Literal

import orjson


def dump(data: Any, format: Literal["yaml", "json"]) -> str:
    """Ends with a line break, and keeps the order of keys."""
    if format == "json":
        return orjson.dumps(data, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()
    from extender.documents import yaml_syntax  # a run on JSON alone never pays for this import

    return yaml_syntax.dump(data)
