"""What the JSON and YAML readers share: their limits and the form of their answers."""

from typing import Any, NamedTuple

MAX_DEPTH = 200
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


class Parsed(NamedTuple):
    data: Any
    start: int
    """Where the document begins, in units that only its own reader needs to understand."""


class Position(NamedTuple):
    """Both count from 1."""

    line: int
    column: int


class ParseError(Exception):
    def __init__(self, problem: str, position: Position) -> None:
        super().__init__(f"{problem} (column {position.column})")
        self.line = position.line


def position_at(raw: bytes, offset: int) -> Position:
    before = raw[raw.rfind(b"\n", 0, offset) + 1 : offset]
    return Position(raw.count(b"\n", 0, offset) + 1, len(before.decode(errors="replace")) + 1)


def repeated(key: str) -> str:
    return f"the key {key!r} appears twice"
