"""Which schedulers this process works for. Only one that holds its Lease calls us."""

from enum import StrEnum
from typing import NamedTuple

from extender.pacing import Clock

ACTIVE_FOR = 60.0


class Mode(StrEnum):
    ADVISE = "advise"
    DECIDE = "decide"


class _LastCall(NamedTuple):
    at: float
    mode: Mode


class Callers:
    def __init__(self, expected_name: str, clock: Clock) -> None:
        self._expected_name = expected_name
        self._clock = clock
        self._last: dict[str, _LastCall] = {}

    def heard(self, scheduler_name: str, mode: Mode) -> None:
        self._last[scheduler_name] = _LastCall(self._clock(), mode)

    def serves(self, scheduler_name: str) -> bool:
        """Until the first call, the name that we were started with stands in."""
        return scheduler_name in (self._last or [self._expected_name])

    def active_mode(self, scheduler_name: str) -> Mode | None:
        """None if that scheduler has not called lately: it is idle, or we are the standby."""
        last = self._last.get(scheduler_name)
        return last.mode if last and self._clock() < last.at + ACTIVE_FOR else None

    def seconds_since_call(self) -> float | None:
        """None if no scheduler has called this process."""
        return min((self._clock() - last.at for last in self._last.values()), default=None)
