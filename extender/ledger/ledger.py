"""Each pod's way from pending, through reserved, to bound, as events and decisions arrive.

A UID is charged to at most one node: the one that the API server shows it bound to, else the one
reserved for it.
"""

from dataclasses import dataclass
from enum import Enum, auto

from extender.cache.cluster import Cluster
from extender.ledger.nominations import Nominations
from extender.model.frozen import EMPTY, FrozenMap
from extender.model.meta import Key
from extender.model.node import Node
from extender.model.pod import Pod


class Stage(Enum):
    HELD = auto()
    WRITING = auto()
    WRITTEN = auto()
    IN_DOUBT = auto()
    """The Binding was sent, and we cannot tell whether it took effect."""


@dataclass(slots=True, eq=False)
class Reservation:
    pod: Pod
    node: str
    annotations: FrozenMap[str]
    deadline: float
    """When it expires or, once pinned, when to ask the API server what became of the pod."""
    stage: Stage = Stage.HELD
    disturbed: bool = False
    """Someone else has changed the node or its pods since the rules were checked."""

    @property
    def pinned(self) -> bool:
        """A Binding may have been written, so time alone must not free the room."""
        return self.stage is not Stage.HELD


class Ledger:
    def __init__(self) -> None:
        self.cluster = Cluster()
        self.pending: dict[str, Pod] = {}
        self.reservations: dict[str, Reservation] = {}
        self.nominations = Nominations(self.cluster, self.pending)
        self.version = 0
        """Rises with every lasting change. The journal also follows tentative ones."""

    def bound(self, uid: str) -> Pod | None:
        return None if uid in self.reservations else self.cluster.pods.get(uid)

    def existing_uids(self) -> set[str]:
        """The pods that are known to have been created, so a list that lacks one shows it gone."""
        unproven = {uid for uid, r in self.reservations.items() if r.stage is not Stage.WRITTEN}
        return (self.cluster.pods.keys() - unproven) | self.pending.keys()

    def observe_node(self, name: str, node: Node | None) -> None:
        if self.cluster.set_node(name, node):
            self.version += 1
            self._disturb(name)

    def observe_record(self, kind: str, key: Key, record: object) -> None:
        self.version += self.cluster.set_record(kind, key, record)

    def observe_outside_change(self) -> None:
        """Something else that rules read has changed, so refused pods may now fit."""
        self.version += 1

    def observe_pod(self, pod: Pod) -> None:
        if pod.finished:
            self.remove_pod(pod.uid)
        elif pod.node_name:
            self._observe_bound(pod)
        elif not self.bound(pod.uid):  # A pod never leaves its node, so that would be old news.
            self._observe_pending(pod)

    def remove_pod(self, uid: str) -> None:
        self._stop_waiting(uid)
        self.cluster.set_pod(uid, None)
        self.version += 1

    def reserve(
        self, pod: Pod, node: str, deadline: float, annotations: FrozenMap[str] = EMPTY
    ) -> Reservation:
        """Hold room for a pod that is not bound, in place of any room that it held."""
        reservation = self.reservations[pod.uid] = Reservation(pod, node, annotations, deadline)
        self.cluster.set_pod(pod.uid, pod.on(node, annotations))
        self.version += 1
        return reservation

    def release(self, uid: str) -> None:
        if self.reservations.pop(uid, None):
            self.cluster.set_pod(uid, None)
            self.version += 1

    def expire(self, now: float) -> list[Reservation]:
        """Free what no bind claimed. Return the pinned reservations that are due to be settled."""
        due = [r for r in self.reservations.values() if r.deadline <= now]
        for reservation in due:
            if not reservation.pinned:
                self.release(reservation.pod.uid)
        self.version += self.nominations.expire(now)
        return [reservation for reservation in due if reservation.pinned]

    def _observe_bound(self, pod: Pod) -> None:
        self._stop_waiting(pod.uid)
        previous = self.cluster.pods.get(pod.uid)
        if self.cluster.set_pod(pod.uid, pod):
            self.version += 1
            if not previous or not _same_footprint(previous, pod):
                self._disturb(pod.node_name)

    def _observe_pending(self, pod: Pod) -> None:
        self.pending[pod.uid] = pod
        nominee = self.cluster.nominees.get(pod.uid)
        self.nominations.notice(pod)
        self.version += nominee != self.cluster.nominees.get(pod.uid)
        if reservation := self.reservations.get(pod.uid):
            reservation.disturbed |= not _same_footprint(reservation.pod, pod)
            reservation.pod = pod
            placed = pod.on(reservation.node, reservation.annotations)
            self.version += self.cluster.set_pod(pod.uid, placed)

    def _stop_waiting(self, uid: str) -> None:
        self.pending.pop(uid, None)
        self.reservations.pop(uid, None)
        self.nominations.forget(uid)

    def _disturb(self, node_name: str) -> None:
        if not self.reservations:
            return
        state = self.cluster.nodes.slot(node_name)
        for uid in state.pods.keys() & self.reservations.keys():
            self.reservations[uid].disturbed = True
        self.cluster.nodes.tidy(state)


def _same_footprint(before: Pod, after: Pod) -> bool:
    # Annotations too, since users' rules keep their accounts in them.
    is_in_place = (before.node_name, before.annotations) == (after.node_name, after.annotations)
    return is_in_place and before.asks_the_same_as(after)
