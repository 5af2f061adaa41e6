"""Stops a user's rule that runs too long, and keeps it from doing so over and over.

Rules run on the event loop, so only a signal can interrupt one. It must be the main thread's loop.
"""

import asyncio
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from time import monotonic
from traceback import walk_stack
from types import FrameType
from typing import Any, NamedTuple, Self

from extender.engine.policy import Policy
from extender.model.pod import Pod
from extender.rules.contract import RuleError
from extender.rules.user.declarations import Declaration
from extender.rules.user.faults import Overrun, line_in
from extender.rules.user.runner import UserRule
from extender.rules.user.supervisor import Supervisor
from extender.telemetry.rule_stats import RuleStats

# All in seconds.
INTERRUPT_EVERY = 0.01
FIRST_BAN, LONGEST_BAN = 10.0, 300.0

# A rule that has used its whole budget gets only this share of it for a run, for this many budgets'
# time. So a burst of unrelated pods that each make it hang costs the budget once.
PROBATION_SHARE, PROBATION_BUDGETS = 0.02, 10

MAX_BANS = 10_000
# An exception in the middle of these would leave an index, or the watchdog, half updated.
_NEVER_INTERRUPTED = ("extender.cache.", __name__)


class _Ban(NamedTuple):
    until: float
    seconds: float
    line: int | None


class Watchdog(Supervisor):
    """After an overrun the rule fails at once, for a while, for that pod and its replicas."""

    def __init__(self, stats: defaultdict[str, RuleStats], budget: float) -> None:
        super().__init__()
        self._stats = stats
        self._budget = budget
        self._bans: dict[tuple[str, str], _Ban] = {}
        self._probation_until: dict[str, float] = {}
        self._spent: defaultdict[str, float] = defaultdict(float)
        """In each rule's slow runs, since the event loop last ran. A gang takes many runs."""
        self._run: tuple[Declaration, str] | None = None
        self._started = 0.0
        self._interrupts = 0

    @contextmanager
    def installed(self) -> Iterator[Self]:
        previous = signal.signal(signal.SIGALRM, self._interrupt)
        try:
            yield self
        finally:
            signal.signal(signal.SIGALRM, previous)

    def supervise(self, policy: Policy) -> None:
        """These rules start with a clean record."""
        self._bans.clear()
        self._probation_until.clear()
        for rule in policy.user_rules:
            rule.supervisor = self

    def failed(self, rule: Declaration, pod: Pod, error: RuleError) -> None:
        self._stats[rule.name].failed(rule.name, error, pod.full_name)

    def running(self, rule: Declaration, pod: Pod) -> Self:
        now, workload = monotonic(), pod.controller.uid if pod.controller else pod.uid
        if (ban := self._bans.get((rule.name, workload))) and now < ban.until:
            raise Overrun(ban.line)
        self._run, self._started = (rule, workload), now
        return self

    def __enter__(self) -> None:
        assert self._run
        name = self._run[0].name
        is_on_probation = self._started < self._probation_until.get(name, 0)
        share = PROBATION_SHARE if is_on_probation or self._spent.get(name, 0) > self._budget else 1
        self._interrupts = 0
        signal.setitimer(signal.ITIMER_REAL, self._budget * share, INTERRUPT_EVERY)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert self._run
        (rule, workload), self._run, now = self._run, None, monotonic()
        if now - self._started > self._budget * PROBATION_SHARE:
            self._spent[rule.name] += now - self._started
            asyncio.get_running_loop().call_soon(self._spent.clear)
        if self._interrupts > 1:
            sys.settrace(None)
        if self._interrupts:
            if now >= self._probation_until.get(rule.name, 0):
                self._probation_until[rule.name] = now + PROBATION_BUDGETS * self._budget
            self._ban(rule.name, workload, line_in(rule.file, error) if error else None)
            if not error:  # The rule caught it, and answered with some fallback.
                raise Overrun

    def _ban(self, rule: str, workload: str, line: int | None) -> None:
        earlier = self._bans.pop((rule, workload), None)
        seconds = min(2 * earlier.seconds, LONGEST_BAN) if earlier else FIRST_BAN
        self._bans[rule, workload] = _Ban(monotonic() + seconds, seconds, line)
        if len(self._bans) > MAX_BANS:
            del self._bans[next(iter(self._bans))]

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if not self._run or not frame:
            return
        frames = [each for each, _ in walk_stack(frame)]
        if any(_module_of(each).startswith(_NEVER_INTERRUPTED) for each in frames):
            return
        self._interrupts += 1
        if self._interrupts > 1:
            # It has a bare `except` in a loop. This raises again as it enters that clause.
            for each in takewhile(lambda f: _module_of(f) != UserRule.__module__, frames):
                each.f_trace = _raise_at_next_line
            sys.settrace(lambda *_: None)
        raise Overrun


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _raise_at_next_line(frame: FrameType, event: str, argument: object) -> Any:
    if event == "exception":
        return _raise_at_next_line
    raise Overrun  # Which also turns tracing off.
