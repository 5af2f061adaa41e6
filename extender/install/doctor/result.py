"""What one check has to say."""

from enum import StrEnum
from typing import NamedTuple

from extender.model.text import printable


class Status(StrEnum):
    OK = "ok"
    NOTE = "note"
    SKIPPED = "skipped"
    FINDING = "FINDING"


class Result(NamedTuple):
    status: Status
    text: str
    fix: str = ""

    def __str__(self) -> str:
        lines = [f"{self.status:8}{self.text}", *([f"{'':8}Fix: {self.fix}"] if self.fix else [])]
        return "\n".join(map(printable, lines))


def ok(text: str) -> Result:
    return Result(Status.OK, text)


def note(text: str) -> Result:
    return Result(Status.NOTE, text)


def skipped(text: str, fix: str = "") -> Result:
    return Result(Status.SKIPPED, text, fix)


def finding(text: str, fix: str) -> Result:
    return Result(Status.FINDING, text, fix)
