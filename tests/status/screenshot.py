"""Remakes docs/status-page.png: python -m tests.status.screenshot

Given a folder, it saves every page there instead, at both widths and in both colour schemes.
"""

import re
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.live.browser import DESKTOP, PHONE, Browser
from tests.status import scene

IN_THE_DOCS = Path(__file__).parents[2] / "docs/status-page.png"


def main(folder=None):
    with (
        TemporaryDirectory() as scratch,
        scene.serving(Path(scratch)) as site,
        Browser() as browser,
    ):
        if not folder:
            browser.get(site.url)
            browser.save_whole_page(IN_THE_DOCS, DESKTOP, "light")
            return
        for path in scene.PATHS:
            browser.get(site.url + path)
            name = "-".join(re.findall(r"\w+", path)) or "overview"
            for width, scheme in product((DESKTOP, PHONE), ("light", "dark")):
                browser.save_whole_page(
                    Path(folder) / f"{name}-{width}-{scheme}.png", width, scheme
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
