"""What one check has to say."""

from enum import StrEnum
from typing import NamedTuple


class Status(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    FINDING = "FINDING"


class Result(NamedTuple):
    status: Status
    text: str
    fix: str = ""

    def __str__(self) -> str:
        lines = [f"{self.status:8}{self.text}", *([f"{'':8}Fix: {self.fix}"] if self.fix else [])]
        # Parts come from the cluster: they must not drive a terminal.
        return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)


def ok(text: str) -> Result:
    return Result(Status.OK, text)


def skipped(text: str, fix: str = "") -> Result:
    return Result(Status.SKIPPED, text, fix)


def finding(text: str, fix: str) -> Result:
    return Result(Status.FINDING, text, fix)
