"""The latest decisions, for people to look at."""

import time
from collections import deque
from enum import StrEnum
from typing import NamedTuple

KEPT = 200


class Outcome(StrEnum):
    BOUND = "bound"
    UNSCHEDULABLE = "unschedulable"
    PREEMPTING = "preempting"
    FAILED = "failed"


class Decision(NamedTuple):
    at: float
    """Seconds since the epoch."""
    pod: str
    """NAMESPACE/NAME"""
    outcome: Outcome
    node: str
    message: str


class History:
    def __init__(self) -> None:
        self.decisions: deque[Decision] = deque(maxlen=KEPT)
        """The oldest first."""

    def add(self, pod: str, outcome: Outcome, *, node: str = "", message: str = "") -> None:
        self.decisions.append(Decision(time.time(), pod, outcome, node, message))
