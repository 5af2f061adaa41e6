"""/scheduler-livez: the liveness probe of the kube-scheduler in our pod.

The kubelet waits twice as long before each restart, up to five minutes. So this fails only when a
restart helps, and never while the API server is away.
"""

import math
import time

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse

from extender.webhook.scheduler import Scheduler

# Seconds. After a shorter outage, the scheduler's own retries come soon enough.
LONG_OUTAGE = 10
# Seconds to fail for: the three probes, 2 s apart, that stop one scheduler, and not three more.
ONE_RESTART = 9


class Watchdog:
    """Remembers what earlier probes saw."""

    def __init__(self) -> None:
        self._in_outage = False
        self._outage_ended = -math.inf
        self._errors = 0.0
        self._last_error = -math.inf

    def reason_to_restart(
        self, now: float, *, in_outage: bool, unready: str | None, errors: float
    ) -> str | None:
        """`errors` is how many of the scheduler's calls have failed so far."""
        if self._in_outage and not in_outage:
            self._outage_ended = now
        if errors > self._errors:
            self._last_error = now
        self._in_outage, self._errors = in_outage, errors

        # Only the Lease's holder calls. Stopping it lets the other pair take over.
        if unready and now < self._last_error + ONE_RESTART:
            return unready
        # Its watches retry up to a minute apart by now. A new process lists at once.
        if now < self._outage_ended + ONE_RESTART:
            return "the API server is back after an outage"
        return None


def add_watchdog(app: FastAPI, scheduler: Scheduler) -> None:
    watchdog = Watchdog()

    @app.get("/scheduler-livez")
    async def scheduler_livez() -> Response:
        now = time.monotonic()
        reason = watchdog.reason_to_restart(
            now,
            in_outage=_in_outage(scheduler, now),
            unready=scheduler.feed.unready_reason(),
            errors=_failed_calls(scheduler),
        )
        return PlainTextResponse(reason or "ok", 503 if reason else 200)


def _in_outage(scheduler: Scheduler, now: float) -> bool:
    """Silence alone is no sign: the watches of an idle cluster are silent too."""
    watchers = [watcher for watcher in scheduler.feed.watchers if watcher.synced]
    return any(watcher.last_error for watcher in watchers) and all(
        watcher.last_contact < now - LONG_OUTAGE for watcher in watchers
    )


def _failed_calls(scheduler: Scheduler) -> float:
    (requests,) = scheduler.metrics.requests.collect()
    return sum(sample.value for sample in requests.samples if sample.labels["outcome"] == "error")
