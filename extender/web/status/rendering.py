"""Turns a page's values into HTML. Names and reasons come from a cluster, and stay text."""

import re
from base64 import b64encode
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from importlib.resources import files
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from extender.model.text import printable
from extender.web.status.page import Page, Steps
from extender.whatif.near_misses import spell_taint
from extender.whatif.usage import spell
from extender.whatif.wording import counted

_PIECES_A_STEP = 50
_STYLE, _SCRIPT = (
    files("extender.web.status").joinpath(name).read_text("utf-8")
    for name in ("style.css", "refresh.js")
)


def _allowing(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; style-src {_allowing(_STYLE)};"
    f" script-src {_allowing(_SCRIPT)}; connect-src 'self'; img-src data:; form-action 'self';"
    " base-uri 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


def render(page: Page, **shared: object) -> Steps[str]:
    pieces = []
    for piece in environment().get_template(page.template).generate(page.values, **shared):
        pieces.append(piece)
        if len(pieces) % _PIECES_A_STEP == 0:
            yield
    return "".join(pieces)


@cache
def environment() -> Environment:
    """With every template compiled, which is too slow to do during a request."""
    made = Environment(
        loader=PackageLoader("extender.web.status"),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.globals |= {"style": Markup(_STYLE), "script": Markup(_SCRIPT), "spell": spell}
    made.filters |= {
        "clock": lambda at: f"{datetime.fromtimestamp(at, UTC):%H:%M:%S}",
        "day": lambda at: f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d}",
        "counted": counted,
        "duration": duration,
        "grouped": "{:,}".format,
        "segment": lambda text: quote(text, safe="", errors="replace"),
        "taint": spell_taint,
        "wrapping": _wrapping,
    }
    for name in made.list_templates():
        made.get_template(name)
    return made


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f}\N{NO-BREAK SPACE}{unit}"
    return f"{max(0, seconds):.0f}\N{NO-BREAK SPACE}s"


def _wrapping(text: str) -> Markup:
    """Lets a long key or path break after its punctuation, and not inside a word."""
    return Markup("<wbr>").join(re.split(r"(?<=[/:=])", printable(text)))


def _visible(value: object) -> object:
    """Spells out characters that would hide or reorder the text around them."""
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return value
    return "".join(char if char in "\n\N{NO-BREAK SPACE}" else printable(char) for char in value)
