"""Binds and evictions on a cluster that was read from a file. They change memory only."""

from extender.ledger.ledger import Ledger, Reservation
from extender.model.pod import Pod


class SnapshotBackend:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def read_pod(self, namespace: str, name: str) -> Pod | None:
        pending = self._ledger.pending.values()
        return next(
            (pod for pod in pending if (pod.namespace, pod.name) == (namespace, name)), None
        )

    async def bind(self, reservation: Reservation, *, send_by: float, timeout: float) -> None:
        self._ledger.observe_pod(reservation.pod.on(reservation.node, reservation.annotations))

    async def nominate(self, pod: Pod, node: str, annotation: str | None) -> None:
        self._ledger.observe_pod(pod._replace(nominated_node=node))

    async def evict(self, victim: Pod, preemptor: Pod) -> None:
        self._ledger.remove_pod(victim.uid)

    async def wake(self, pod: Pod) -> None:
        """There is no scheduler to wake."""
