"""A cluster read from a file. Binds and evictions change memory only."""

from collections.abc import Iterable
from pathlib import Path

from extender.cache.ledger import Ledger, Reservation
from extender.config.admission import ADMISSION_KINDS, Admission
from extender.config.documents import Located, collector_paused, is_built_in, read_objects
from extender.config.errors import InputError
from extender.model.pod import Pod
from extender.service.stores import stores_for


def refuse_two_sources(kubeconfig: Path | None, snapshot: Path | None) -> None:
    if kubeconfig and snapshot:
        raise InputError("give --kubeconfig or --snapshot, not both")


def load_snapshot(path: Path, admission: Admission | None = None) -> Ledger:
    ledger = Ledger()
    with collector_paused():
        load_objects(ledger, read_objects(path), admission)
    if not ledger.cluster.nodes.present:
        raise InputError(
            "holds no nodes; save them too: kubectl get nodes,pods -A -o json", str(path)
        )
    return ledger


def load_objects(
    ledger: Ledger, objects: Iterable[Located], admission: Admission | None = None
) -> None:
    """Store the objects of the kinds that scheduling reads, and teach `admission` its own."""
    stores = stores_for(ledger)
    for located in objects:
        obj, kind = located.data, located.data["kind"]
        if is_built_in(obj):
            with located.blamed():
                if kind in stores:
                    stores[kind].load(obj)
                if admission and kind in ADMISSION_KINDS:
                    admission.learn(obj)


class SnapshotBackend:
    watchers = ()

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def feed(self) -> None:
        """Nothing changes but through us."""

    def unready_reason(self) -> str | None:
        return None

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
