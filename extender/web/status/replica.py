"""How far this process can be believed, and whether it is the one that does the work."""

import time
from typing import NamedTuple

from extender.actions.callers import ACTIVE_FOR
from extender.feed.feed import Feed
from extender.webhook.scheduler import Scheduler

# Seconds. A healthy watch on a quiet kind is silent for up to 15.
BEHIND_AFTER = 20.0


class Watch(NamedTuple):
    kind: str
    age: float | None
    """Seconds since it was known to be current. None before its first list."""
    relists: int
    error: str


class Replica(NamedTuple):
    now: float
    unready: str | None
    has_synced: bool
    watches: list[Watch]
    since_call: float | None
    rule_troubles: list[str]

    @property
    def age(self) -> float:
        """Of the kind that is furthest behind."""
        return max((watch.age or 0 for watch in self.watches), default=0)

    @property
    def is_behind(self) -> bool:
        return self.age > BEHIND_AFTER

    @property
    def is_working(self) -> bool:
        return self.since_call is not None and self.since_call < ACTIVE_FOR

    @property
    def may_lack_objects(self) -> bool:
        """Then a name that is not in the cache proves nothing."""
        return not self.has_synced or self.is_behind


def replica_of(scheduler: Scheduler) -> Replica:
    feed, now = scheduler.feed, time.monotonic()
    watches = [
        Watch(
            watcher.resource.kind,
            now - watcher.last_contact if watcher.synced else None,
            watcher.relists,
            watcher.last_error or "",
        )
        for watcher in feed.watchers
    ]
    return Replica(
        time.time(),
        feed.unready_reason(),
        has_synced(feed),
        watches,
        scheduler.context.callers.seconds_since_call(),
        _rule_troubles(scheduler),
    )


def _rule_troubles(scheduler: Scheduler) -> list[str]:
    refresher = scheduler.feed.refresher
    return scheduler.metrics.failing_rules()[::-1] + [  # A failed reload is its last line.
        f"outside data {each.source.name} cannot be refreshed: {each.last_error}"
        for each in (refresher.freshness if refresher else [])
        if each.last_error
    ]


def has_synced(feed: Feed) -> bool:
    """Whether nodes and pods have been listed. Until then any count would mislead."""
    return all(w.synced for w in feed.watchers if w.resource.kind in ("Node", "Pod"))
