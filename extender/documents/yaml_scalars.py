"""What unquoted YAML means to kubectl: YAML 1.1 without dates or base 60, then turned into JSON."""

import math
import re

Scalar = str | int | float | bool | None

NUMBER_STARTS = tuple("0123456789+-.")

_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in ((True, "y,yes,on,true"), (False, "n,no,off,false"), (None, "null,~,"))
    for word in words.split(",")
    for spelling in (word, word.title(), word.upper())
}
_INNER_UNDERSCORE = re.compile(r"(?<=[0-9])_(?=[0-9])")
_OCTAL = re.compile(r"[-+]?0[0-7]{1,22}")
_INTEGER = re.compile(
    r"[-+]?(?:0|[1-9][0-9]{0,19}|0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,22}|0[bB][01]{1,64})"
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")


def resolve(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in NUMBER_STARTS:
        return text
    digits = _INNER_UNDERSCORE.sub("", text) if text[0] == "." else text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def as_key(value: Scalar) -> str:
    """JSON keys are text, so `80:` is "80" and `on:` is "true"."""
    return value if isinstance(value, str) else str(value).lower()
