"""One process of the real extender, fed by a model watch and writing through a model client."""

import asyncio

from extender import predicate
from extender.actions.api_backend import ApiBackend
from extender.engine.registry import Registry
from extender.engine.spec import RuleChoice
from extender.feed.feed import Feed
from extender.feed.stores import stores_for
from extender.gpu import SharedGpuFits
from extender.policy.plugins import register
from extender.rules.user.declarations import rules_among
from extender.webhook.scheduler import Scheduler
from tests import builders as b
from tests.simulation.api_server import Client, Watch
from tests.simulation.objects import KIND_NAMES, STORAGE_CLASS

# The other rules have nothing to say about these pods, and would double the time.
PREDICATES = [
    "PodFitsResources",
    "PodToleratesNodeTaints",
    "MatchInterPodAffinity",
    "CheckVolumeBinding",
    "SharedGpuFits",
]
PRIORITIES = ["LeastRequestedPriority"]


@predicate("Seats")
def seats(pod, node, cluster, limit: int = 0):
    if "licence" in pod.labels and cluster.count(labels="licence") >= limit:
        return "no licence seat was free"
    return None


def rules_with(limit):
    registry = Registry()
    register(rules_among([seats, SharedGpuFits]), registry)
    return b.policy_of([*PREDICATES, RuleChoice("Seats", {"limit": limit})], PRIORITIES, registry)


class LaggingFeed(Feed):
    def __init__(self, api, dice, ledger):
        super().__init__()
        self._stores = stores_for(ledger)
        self.watch = Watch(api, dice, self._deliver)

    async def catch_up(self):
        await self.watch.catch_up()

    def _deliver(self, obj, deleted):
        store = self._stores[KIND_NAMES[type(obj)]]
        (store.remove if deleted else store.load)(obj.json())


class Replica:
    def __init__(self, api, weather, dice, on_write):
        self.ledger = b.ledger_of(STORAGE_CLASS)
        self._feed = LaggingFeed(api, dice, self.ledger)
        self._client = Client(api, weather, dice, lambda verb, pod: on_write(self, verb, pod))
        backend, clock = ApiBackend(self._client), api.loop.time
        self.service = Scheduler(
            self.ledger, rules_with(api.seats), self._feed, backend, clock=clock
        )
        self.was_called = False
        self._running = asyncio.create_task(self._run())

    @property
    def is_alive(self):
        return self._client.is_connected

    def kill(self):
        """Whatever it still does reaches nobody."""
        self._client.is_connected = False
        self._feed.watch.close()
        self._running.cancel()

    def raise_if_crashed(self):
        if self._running.done():
            self._running.result()

    async def _run(self):
        async with self.service.running():
            await asyncio.Event().wait()
