"""Turns what goes wrong in users' code into short messages that say where."""

import traceback
from collections import Counter

from extender.model.text import printable
from extender.rules.contract import RuleError
from extender.rules.user.declarations import Declaration

MAX_TEXT = 300


class WrongAnswer(Exception):
    """A rule returned something that it may not."""


def describe(error: BaseException) -> str:
    """The error's type and text, as one printable line."""
    text = traceback.TracebackException(type(error), error, None, lookup_lines=False)
    detail = error.msg if isinstance(error, SyntaxError) else str(text)
    if not isinstance(error, WrongAnswer):
        detail = ": ".join(filter(None, [type(error).__name__, detail]))
    return printable(detail[:MAX_TEXT])


def line_in(file: str, error: BaseException) -> int | None:
    """The last line of that file that the error passed through."""
    if isinstance(error, SyntaxError) and error.filename == file:
        return error.lineno
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == file]
    return lines[-1] if lines else None


class Faults:
    """One rule's errors in one decision. Those of one type and line share the first one's text."""

    def __init__(self, rule: Declaration) -> None:
        self._rule = rule
        self._first: dict[tuple[type, int], BaseException] = {}
        self._counts: Counter[tuple[type, int]] = Counter()

    def __bool__(self) -> bool:
        return bool(self._first)

    def add(self, error: BaseException, nodes: int = 1) -> None:
        if isinstance(error, KeyboardInterrupt):
            raise error
        origin = type(error), line_in(self._rule.file, error) or self._rule.line
        self._first.setdefault(origin, error)
        self._counts[origin] += nodes

    def error(self) -> RuleError:
        rule = self._rule
        counts: Counter[str] = Counter()
        for origin, error in self._first.items():
            message = f"rule {rule.name} failed at {rule.file}:{origin[1]}: {describe(error)}"
            counts[message] += self._counts[origin]
        merged = RuleError(counts)
        merged.__cause__ = next(iter(self._first.values()))
        return merged
