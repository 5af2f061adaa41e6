"""Brings back a pod that we refused once it would fit, if the scheduler does not by itself.

The scheduler retries on its own watch, which can be ahead of ours, and it cannot see a reservation
end. Either would leave the pod to its five-minute sweep.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from extender.actions.api_backend import is_gone
from extender.actions.backend import Backend
from extender.cache.nodeset import NodeSet, without
from extender.feed.feed import Feed
from extender.kube.errors import KubeError
from extender.ledger.ledger import Ledger
from extender.model.pod import Pod
from extender.pacing import paced
from extender.rules.contract import RuleError
from extender.telemetry.metrics import Metrics

# All in seconds.
ROUND = 0.25
GRACE = 1.0  # For the scheduler to retry by itself. It doubles with each wake-up of the same pod.
MAX_GRACE = 16.0
BETWEEN_WAKES = 0.02
# Re-checking many pods takes at most a tenth of the event loop.
WORK_SLICE, REST = 0.002, 0.018
# How long a pod that our watch has never shown is kept in mind.
UNSEEN_FOR = 60.0

MAX_PODS = 100_000
MAX_FAILURES = 10

log = structlog.get_logger()

Prospect = Callable[[Pod, NodeSet], bool | None]
"""Whether a retry would get the pod somewhere on these nodes. None means: ask again later."""


@dataclass(slots=True, eq=False)
class Refusal:
    pod: Pod
    withheld: NodeSet
    """The nodes that the scheduler did not offer. Nodes that we learn of later are not in it."""
    prospect: Prospect
    refused_at: float
    wakes: int
    open: bool = True
    checked_version: int = -1
    wake_at: float | None = None
    failures: int = 0


class Waker:
    def __init__(self, ledger: Ledger, feed: Feed, backend: Backend, metrics: Metrics) -> None:
        self._ledger = ledger
        self._feed = feed
        self._backend = backend
        self._metrics = metrics
        self.refusals: dict[str, Refusal] = {}

    def refused(self, pod: Pod, withheld: NodeSet, prospect: Prospect) -> None:
        earlier = self.refusals.get(pod.uid)
        if earlier or len(self.refusals) < MAX_PODS:
            wakes = earlier.wakes if earlier else 0
            self.refusals[pod.uid] = Refusal(pod, withheld, prospect, time.monotonic(), wakes)

    def came_back(self, uid: str) -> None:
        if refusal := self.refusals.get(uid):
            refusal.open = False

    async def run(self) -> None:
        while True:
            await asyncio.sleep(ROUND)
            await self.make_round()

    async def make_round(self) -> None:
        async for uid in paced(list(self.refusals), work=WORK_SLICE, rest=REST):
            if self._feed.unready_reason():
                return
            refusal = self.refusals[uid]
            if uid in self._ledger.pending:
                if refusal.open and self._is_due(refusal):
                    await self._wake(refusal)
            elif self._ledger.bound(uid) or time.monotonic() > refusal.refused_at + UNSEEN_FOR:
                del self.refusals[uid]

    def _is_due(self, refusal: Refusal) -> bool:
        now = time.monotonic()
        if refusal.wake_at is None:
            if refusal.checked_version != self._ledger.version and self._has_prospects(refusal):
                refusal.wake_at = now + min(GRACE * 2 ** min(refusal.wakes, 8), MAX_GRACE)
            return False
        if now < refusal.wake_at:
            return False
        refusal.wake_at = None
        return self._has_prospects(refusal)

    def _has_prospects(self, refusal: Refusal) -> bool:
        cluster = self._ledger.cluster
        pod = self._ledger.pending[refusal.pod.uid]
        if pod.uid in cluster.pods or pod.terminating:
            return False
        try:
            answer = refusal.prospect(pod, without(cluster.nodes.present, refusal.withheld))
        except RuleError:
            answer = False
        refusal.checked_version = self._ledger.version if answer is False else -1
        return bool(answer)

    async def _wake(self, refusal: Refusal) -> None:
        refusal.wakes += 1
        refusal.open = False
        try:
            await self._backend.wake(refusal.pod)
            self._metrics.wakeups.inc()
        except KubeError as error:
            refusal.failures += 1
            refusal.open = not is_gone(error) and refusal.failures < MAX_FAILURES
            log.warning("cannot wake a pod", pod=refusal.pod.full_name, error=str(error))
        await asyncio.sleep(BETWEEN_WAKES)
