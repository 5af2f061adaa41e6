"""Makes the feed that a set of rules needs."""

from typing import Any

from extender.engine.policy import Policy
from extender.feed.feed import Feed
from extender.feed.kinds import kinds_for
from extender.feed.outside_data import Refresher
from extender.feed.rule_inputs import SavedInputs
from extender.feed.stores import KindStore, store_for
from extender.feed.watched_kinds import DiscoveringWatcher, watched_store
from extender.kube.client import KubeClient
from extender.kube.watch import Watcher
from extender.ledger.ledger import Ledger


class LiveSources:
    def __init__(self, client: KubeClient, ledger: Ledger, max_watch_age: float) -> None:
        self._client = client
        self._ledger = ledger
        self._max_watch_age = max_watch_age
        self._kept: dict[str, tuple[Watcher, KindStore[Any]]] = {}

    def feed_for(self, policy: Policy) -> Feed:
        """It shares the watchers of earlier feeds, so no kind is listed again."""
        client, ledger, kept = self._client, self._ledger, self._kept
        kinds = kinds_for(policy)
        for kind in kinds:
            if kind.name not in kept:
                store = store_for(ledger, kind)
                kept[kind.name] = Watcher(client, kind.resource, store, kind.fields), store
        for watch in policy.watches:
            if watch.name not in kept:
                store = watched_store(ledger, watch)
                kept[watch.name] = DiscoveringWatcher(client, watch, store), store
        names = [kind.name for kind in kinds] + [watch.name for watch in policy.watches]
        refresher = Refresher(policy.outside_data, ledger, client)
        return Feed([kept[name][0] for name in names], refresher, self._max_watch_age)

    def keep_only(self, feed: Feed) -> None:
        """Forget the objects of the kinds that it does not watch, as they would go stale."""
        for name, (watcher, store) in list(self._kept.items()):
            if watcher not in feed.watchers:
                store.clear()
                del self._kept[name]


class SnapshotSources:
    def __init__(self, saved: SavedInputs, ledger: Ledger) -> None:
        self._saved = saved
        self._ledger = ledger

    def feed_for(self, policy: Policy) -> Feed:
        unsaved = self._saved.supply(policy, self._ledger)
        return Feed(refresher=Refresher(unsaved, self._ledger, None))

    def keep_only(self, feed: Feed) -> None:
        """A snapshot never goes stale."""


Sources = LiveSources | SnapshotSources
