"""What each rule has cost and got wrong, for the metrics and the status page."""

import time
from collections import deque
from dataclasses import dataclass, field

import structlog

from extender.engine.shadow import Effect, ShadowResult
from extender.rules.contract import RuleError

LOG_A_FAILURE_EVERY = 10.0
RECENT_SHADOW_RESULTS = 20

log = structlog.get_logger()


@dataclass(slots=True)
class RuleStats:
    seconds: float = 0.0
    failures: int = 0
    """Runs in which it raised, gave a wrong answer or ran out of time, on any node."""
    last_error: str = ""
    last_error_at: float = 0.0
    """Seconds since the epoch."""
    shadow_counts: dict[Effect, int] = field(default_factory=dict)
    """For a shadow rule: the placed pods that it has judged, by what it would have done."""
    shadow_results: deque[ShadowResult] = field(
        default_factory=lambda: deque(maxlen=RECENT_SHADOW_RESULTS)
    )
    """The latest pods that it would have refused or moved."""
    _quiet_until: float = 0.0

    def failed(self, rule: str, error: RuleError, pod: str) -> None:
        self.failures += 1
        self.last_error, self.last_error_at = str(error), time.time()
        if (now := time.monotonic()) >= self._quiet_until:
            self._quiet_until = now + LOG_A_FAILURE_EVERY
            details = {"rule": rule, "pod": pod, "error": str(error), "failures": self.failures}
            log.error("a rule failed", **details, exc_info=error.__cause__)

    def forget_error(self) -> None:
        self.last_error, self.last_error_at, self._quiet_until = "", 0.0, 0.0

    def shadowed(self, result: ShadowResult) -> None:
        self.shadow_counts[result.effect] = self.shadow_counts.get(result.effect, 0) + 1
        if result.effect is not Effect.UNCHANGED:
            self.shadow_results.append(result)
            log.info("shadow", **result._asdict())


@dataclass(slots=True)
class ReloadStats:
    successes: int = 0
    failures: int = 0
    last_error: str = ""
    """Why the rules in force are not those in the files. Empty if they are."""
    last_at: float = 0.0
    """Of the last success or failure, in seconds since the epoch."""

    def succeeded(self) -> None:
        self.successes += 1
        self.last_error, self.last_at = "", time.time()

    def failed(self, problem: str) -> None:
        self.failures += 1
        self.last_error, self.last_at = problem, time.time()
