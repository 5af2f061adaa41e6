"""Where the ledger's picture of the cluster comes from."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager

from extender.feed.outside_data import Refresher
from extender.feed.watched_kinds import role_for
from extender.kube.watch import Watcher

Source = Watcher | Refresher


class Feed:
    """With no watchers it serves a snapshot, which changes only through us."""

    def __init__(
        self,
        watchers: Sequence[Watcher] = (),
        refresher: Refresher | None = None,
        max_watch_age: float = float("inf"),
    ) -> None:
        self.watchers = watchers
        self.refresher = refresher
        self._max_watch_age = max_watch_age
        self._group: asyncio.TaskGroup | None = None
        self._tasks: dict[Source, asyncio.Task[None]] = {}

    async def run(self) -> None:
        """Keep the ledger current, until cancelled."""
        async with asyncio.TaskGroup() as self._group:
            self._run_only(self._sources())
            await asyncio.Event().wait()

    def unready_reason(self) -> str | None:
        """Why the ledger cannot be trusted now, if it cannot."""
        oldest = time.monotonic() - self._max_watch_age
        if late := [w for w in self.watchers if not w.synced or w.last_contact < oldest]:
            # One that has failed says more than one that is only slow.
            watcher = next((w for w in late if w.last_error), late[0])
            state = "has gone stale" if watcher.synced else "is not synced"
            reason = f"the extender's cache {state}: waiting for {watcher.resource.plural}"
            return f"{reason}: {obstacle}" if (obstacle := _obstacle(watcher)) else reason
        return self.refresher.unready_reason() if self.refresher else None

    def obstacles(self) -> list[str]:
        """For each kind that cannot be watched until somebody acts, what they must do."""
        return list(filter(None, map(_obstacle, self.watchers)))

    async def catch_up(self) -> None:
        """Return once the ledger holds all that happened before this call. May raise KubeError."""
        await asyncio.gather(*map(self._catch_up, self.watchers))

    @asynccontextmanager
    async def trying(self, other: "Feed") -> AsyncIterator[Callable[[], None]]:
        """Run another feed's sources too. Calling the result puts them in place of these."""

        def adopt() -> None:
            self.watchers, self.refresher = other.watchers, other.refresher

        self._run_only([*self._sources(), *other._sources()])
        try:
            yield adopt
        finally:
            self._run_only(self._sources())

    def _sources(self) -> list[Source]:
        return [*self.watchers, *filter(None, [self.refresher])]

    def _run_only(self, sources: Iterable[Source]) -> None:
        assert self._group
        wanted = dict.fromkeys(sources)
        for source in self._tasks.keys() - wanted:
            self._tasks.pop(source).cancel()
        for source in wanted:
            if source not in self._tasks:
                self._tasks[source] = self._group.create_task(source.run())

    async def _catch_up(self, watcher: Watcher) -> None:
        # One that new rules have no use for is stopped, and would never catch up.
        catching_up = asyncio.ensure_future(watcher.catch_up())
        try:
            either = filter(None, [catching_up, self._tasks.get(watcher)])
            await asyncio.wait(list(either), return_when=asyncio.FIRST_COMPLETED)
            if catching_up.done():
                catching_up.result()
        finally:
            catching_up.cancel()


def _obstacle(watcher: Watcher) -> str | None:
    """Other errors are left out: their text varies, and this goes into pods' events."""
    error = watcher.last_error or ""
    if "is forbidden" in error:
        return (
            f"{watcher.resource.kind} is forbidden; add to the extender's ClusterRole:"
            f" {role_for(watcher.resource)}"
        )
    return error if error and watcher.resource.plural in error and not watcher.synced else None
