"""Turns what goes wrong in users' code into short messages that say where."""

import traceback
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from extender.cache.nodeset import NodeSet
from extender.model.text import printable
from extender.rules.contract import RuleError
from extender.rules.user.declarations import Declaration

MAX_TEXT = 300


class WrongAnswer(Exception):
    """A rule returned something that it may not."""


class Overrun(BaseException):
    """Raised inside a rule that is out of time. Its own `except Exception` cannot hide it."""

    def __init__(self, line: int | None = None) -> None:
        super().__init__("it ran past its time budget")
        self.line = line


STOPPING = (Overrun, KeyboardInterrupt)
"""After any other error the rule is still asked about the remaining nodes."""

Origin = tuple[str, int]
"""An error's type and line. Errors of one origin share the first one's text."""


class Fault(NamedTuple):
    message: str
    nodes: NodeSet


def describe(error: BaseException) -> str:
    """The error's type and text, as one printable line."""
    text = traceback.TracebackException(type(error), error, None, lookup_lines=False)
    detail = error.msg if isinstance(error, SyntaxError) else str(text)
    if not isinstance(error, WrongAnswer | Overrun):
        detail = ": ".join(filter(None, [type(error).__name__, detail]))
    return printable(detail[:MAX_TEXT])


def line_in(file: str, error: BaseException) -> int | None:
    """The last line of that file that the error passed through."""
    if isinstance(error, SyntaxError) and error.filename == file:
        return error.lineno
    if isinstance(error, Overrun) and error.line:
        return error.line
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == file]
    return lines[-1] if lines else None


def add_fault(
    faults: dict[Origin, Fault], rule: Declaration, error: BaseException, nodes: NodeSet
) -> None:
    line = line_in(rule.file, error) or rule.line
    origin = type(error).__name__, line
    if known := faults.get(origin):
        faults[origin] = Fault(known.message, known.nodes | nodes)
    else:
        message = f"rule {rule.name} failed at {rule.file}:{line}: {describe(error)}"
        faults[origin] = Fault(message, nodes)


def merged_error(faults: Mapping[Origin, Fault], cause: BaseException | None) -> RuleError:
    counts: Counter[str] = Counter()
    for message, nodes in faults.values():
        counts[message] += nodes.bit_count()
    merged = RuleError(counts)
    merged.__cause__ = cause
    return merged
