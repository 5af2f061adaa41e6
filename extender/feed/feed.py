"""Where the ledger's picture of the cluster comes from."""

import asyncio
import time
from collections.abc import Sequence

from extender.feed.kinds import Kind
from extender.feed.outside_data import Refresher
from extender.feed.stores import store_for
from extender.kube.client import KubeClient
from extender.kube.watch import Watcher
from extender.ledger.ledger import Ledger


class Feed:
    """With no watchers it serves a snapshot, which changes only through us."""

    def __init__(
        self,
        watchers: Sequence[Watcher] = (),
        refresher: Refresher | None = None,
        max_watch_age: float = float("inf"),
    ) -> None:
        self.watchers = watchers
        self._refresher = refresher
        self._max_watch_age = max_watch_age

    async def run(self) -> None:
        """Keep the ledger current, until cancelled."""
        sources: list[Watcher | Refresher] = [*self.watchers, *filter(None, [self._refresher])]
        await asyncio.gather(*(source.run() for source in sources))

    def unready_reason(self) -> str | None:
        """Why the ledger cannot be trusted now, if it cannot."""
        oldest = time.monotonic() - self._max_watch_age
        for watcher in self.watchers:
            if not watcher.synced or watcher.last_contact < oldest:
                state = "has gone stale" if watcher.synced else "is not synced"
                return f"the extender's cache {state}: waiting for {watcher.resource.plural}"
        return self._refresher.unready_reason() if self._refresher else None

    async def catch_up(self) -> None:
        """Return once the ledger holds all that happened before this call. May raise KubeError."""
        await asyncio.gather(*(watcher.catch_up() for watcher in self.watchers))


def watchers_for(client: KubeClient, ledger: Ledger, kinds: Sequence[Kind]) -> list[Watcher]:
    return [Watcher(client, kind.resource, store_for(ledger, kind), kind.fields) for kind in kinds]
