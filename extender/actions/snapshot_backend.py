"""Binds and evictions on a cluster that was read from a file. They change memory only."""

from extender.engine.decision import Placement
from extender.ledger.ledger import Ledger
from extender.model.pod import Pod


class SnapshotBackend:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def read_pod(self, namespace: str, name: str) -> Pod | None:
        pending = self._ledger.pending.values()
        return next(
            (pod for pod in pending if (pod.namespace, pod.name) == (namespace, name)), None
        )

    async def bind(self, placement: Placement, *, send_by: float, timeout: float) -> None:
        self._ledger.observe_pod(placement.placed)

    async def nominate(self, pod: Pod, node: str, annotation: str | None) -> None:
        if pending := self._ledger.pending.get(pod.uid):
            self._ledger.observe_pod(pending._replace(nominated_node=node))

    async def evict(self, victim: Pod, preemptor: Pod) -> None:
        self._ledger.remove_pod(victim.uid)

    async def wake(self, pod: Pod) -> None:
        """There is no scheduler to wake."""

    async def mark_scheduled(self, pod: Pod) -> None:
        """Nobody reads conditions here."""

    async def announce(
        self, pod: Pod, reason: str, message: str, related: Pod | None, age: float
    ) -> None:
        """Nobody reads events here."""
