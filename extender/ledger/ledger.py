"""Each pod's way from pending, through reserved, to bound, as events and decisions arrive.

A UID is charged to at most one node: the one that the API server shows it bound to, else the one
reserved for it.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence

from extender.cache.cluster import Cluster
from extender.engine.decision import Placement
from extender.ledger.nominations import Nominations
from extender.ledger.reservations import (
    LIFETIMES,
    NEXT_STAGES,
    READ_AGAIN,
    Reservation,
    Stage,
    follow_provisioning,
)
from extender.model.gang import gang_of
from extender.model.meta import Key
from extender.model.node import Node
from extender.model.pod import Pod

# The scheduler's watch may be behind ours. These say how far, in pods and in seconds.
DEPARTURES_KEPT = 10_000
NODE_IS_NEW_FOR = 5.0


class Ledger:
    def __init__(self) -> None:
        self.cluster = Cluster()
        self.pending: dict[str, Pod] = {}
        self.reservations: dict[str, Reservation] = {}
        self.nominations = Nominations(self.cluster, self.pending)
        self.wrongly_marked: set[str] = set()
        """Bound pods whose PodScheduled condition says that they are not."""
        self.departed: OrderedDict[str, None] = OrderedDict()
        """The UIDs of the last pods to be deleted, about which the scheduler may yet ask."""
        self.new_nodes: dict[str, float | None] = {}
        """Nodes that the scheduler may not have seen, each with the time when it surely has."""
        self.on_commit: Callable[[Pod], None] = lambda placed: None
        self._arrivals: dict[str, dict[str, None]] = {}
        self._changes = 0
        self._openings = 0
        self._disturbances = 0

    @property
    def version(self) -> int:
        """Rises with every lasting change. The journal also follows tentative ones."""
        return self._changes + self.nominations.begun + self.nominations.freed

    @property
    def openings(self) -> int:
        """Rises with every change that may have made room."""
        return self._openings + self.nominations.freed

    def bound(self, uid: str) -> Pod | None:
        return None if uid in self.reservations else self.cluster.pods.get(uid)

    def existing_uids(self) -> set[str]:
        """The pods that are known to have been created, so a list that lacks one shows it gone."""
        unproven = {uid for uid, r in self.reservations.items() if r.stage is not Stage.WRITTEN}
        placed = self.cluster.pods.keys() - unproven
        return placed | self.pending.keys() | self.cluster.gangs.succeeded.uids()

    def take_arrivals(self, scheduler_name: str) -> list[Pod]:
        """That scheduler's pending pods that are new or changed since the last call, in order."""
        return [self.pending[uid] for uid in self._arrivals.pop(scheduler_name, ())]

    def needs_checking(self, reservation: Reservation) -> bool:
        """Whether others have changed what the rules saw when they last accepted it."""
        if reservation.volumes_were_tied:  # No other node will do now, so only this one matters.
            return reservation.node_disturbed
        return reservation.checked_at != self._disturbances

    # What the watches show.

    def observe_node(self, name: str, node: Node | None) -> None:
        if node and not self.cluster.nodes.get(name):
            self.new_nodes[name] = None
        if self.cluster.set_node(name, node):
            self._note_opening()
            self._disturb(name)

    def observe_record(self, kind: str, key: Key, record: object) -> None:
        if self.cluster.set_record(kind, key, record):
            self.observe_outside_change()

    def observe_outside_change(self) -> None:
        """Something else that rules read has changed, or the rules have."""
        self._note_opening()
        self._disturbances += 1

    def observe_pod(self, pod: Pod) -> None:
        self.departed.pop(pod.uid, None)  # A restore of etcd brings pods back.
        if pod.finished:
            self.remove_pod(pod.uid)
            if pod.succeeded:
                self.cluster.gangs.succeeded.put(pod)
        elif pod.node_name:
            self._observe_bound(pod)
        elif not self.bound(pod.uid):  # A pod never leaves its node, so that would be old news.
            self._observe_pending(pod)

    def remove_pod(self, uid: str) -> None:
        held_room = uid in self.cluster.pods or uid in self.cluster.nominees
        self._stop_waiting(uid)
        self.wrongly_marked.discard(uid)
        self.cluster.gangs.succeeded.drop(uid)
        self.cluster.set_pod(uid, None)
        self.departed[uid] = None
        if len(self.departed) > DEPARTURES_KEPT:
            self.departed.popitem(last=False)
        if held_room:
            self._note_opening()

    # What we do.

    def commit(
        self, plan: Sequence[Placement], stage: Stage, now: float, *, in_gang: bool = False
    ) -> list[Reservation]:
        """Hold room for every pod of a plan. If one already has room, raise and hold none."""
        for placement in plan:
            if placement.pod.uid in self.cluster.pods:
                raise ValueError(f"pod {placement.pod.full_name} already has a node")
        made = []
        for placement in plan:
            deadline, placed = now + LIFETIMES[stage], placement.placed
            made.append(Reservation(placement, stage, now, deadline, self._disturbances, in_gang))
            self.reservations[placed.uid] = made[-1]
            self.cluster.set_pod(placed.uid, placed)
            self.on_commit(placed)
        self._changes += 1
        return made

    def is_current(self, reservation: Reservation) -> bool:
        return self.reservations.get(reservation.pod.uid) is reservation

    def advance(self, reservation: Reservation, stage: Stage, now: float) -> None:
        if stage not in NEXT_STAGES[reservation.stage]:
            raise ValueError(f"a reservation cannot go from {reservation.stage} to {stage}")
        reservation.stage, reservation.since = stage, now
        reservation.deadline = now + LIFETIMES[stage]

    def revise(self, reservation: Reservation, placement: Placement) -> None:
        """The rules have accepted it again, or a read has shown where its pod is."""
        reservation.placement = placement
        reservation.checked_at, reservation.node_disturbed = self._disturbances, False
        if self.cluster.set_pod(placement.pod.uid, placement.placed):
            self._changes += 1

    def write_failed(self, reservation: Reservation, now: float) -> None:
        """The pod is certainly not bound. A gang's member keeps its room, for the gang's sake."""
        if not self.is_current(reservation):
            return
        if reservation.in_gang and Stage.AWAITED in NEXT_STAGES[reservation.stage]:
            reservation.failed_writes += 1
            self.advance(reservation, Stage.AWAITED, now)
            self._changes += 1
        else:
            self.release(reservation.pod.uid)

    def release(self, uid: str) -> None:
        if self.reservations.pop(uid, None):
            self.cluster.set_pod(uid, None)
            self._note_opening()

    def expire(self, now: float) -> list[Reservation]:
        """End the holds whose time is up. Return the pinned ones whose pods are due to be read."""
        to_read = []
        for reservation in list(self.reservations.values()):
            # A pod that our watch never shows was deleted before this process started.
            if reservation.stage is Stage.PROVISIONING and reservation.pod.uid in self.pending:
                follow_provisioning(reservation, self.cluster, now)
            if reservation.deadline > now:
                continue
            if reservation.pinned:
                reservation.deadline = now + READ_AGAIN  # In case this read fails.
                to_read.append(reservation)
            else:
                self.release(reservation.pod.uid)
        self.nominations.expire(now)
        for name, seen_by in list(self.new_nodes.items()):
            if seen_by is None:
                self.new_nodes[name] = now + NODE_IS_NEW_FOR
            elif seen_by <= now:
                del self.new_nodes[name]
        return to_read

    def _observe_bound(self, pod: Pod) -> None:
        if self.nominations.node_of(pod.uid) not in ("", pod.node_name):
            self._note_opening()
        self._stop_waiting(pod.uid)
        if pod.marked_unschedulable:
            self.wrongly_marked.add(pod.uid)
        else:
            self.wrongly_marked.discard(pod.uid)
        previous = self.cluster.pods.get(pod.uid)
        if not self.cluster.set_pod(pod.uid, pod):
            return
        self._changes += 1
        if not previous or not _same_footprint(previous, pod):
            self._disturb(pod.node_name)
            if previous:
                self._note_opening()
        if pod.terminating:
            self.nominations.notice_departure()

    def _observe_pending(self, pod: Pod) -> None:
        previous = self.pending.get(pod.uid)
        self.pending[pod.uid] = pod
        if not previous or not previous.asks_the_same_as(pod) or gang_of(previous) != gang_of(pod):
            self._arrivals.setdefault(pod.spec.scheduler_name, {})[pod.uid] = None
        if not previous or not _same_footprint(previous, pod):
            self._changes += 1
        if not pod.spec.gated:
            self.cluster.gangs.pending.put(pod)
        self.nominations.notice(pod)
        if reservation := self.reservations.get(pod.uid):
            if not _same_footprint(reservation.pod, pod):
                reservation.checked_at, reservation.node_disturbed = -1, True
            reservation.placement = reservation.placement._replace(pod=pod)
            self.cluster.set_pod(pod.uid, reservation.placement.placed)

    def _stop_waiting(self, uid: str) -> None:
        if pod := self.pending.pop(uid, None):
            self.cluster.gangs.pending.drop(uid)
            arrivals = self._arrivals.get(pod.spec.scheduler_name, {})
            arrivals.pop(uid, None)
            if not arrivals:
                self._arrivals.pop(pod.spec.scheduler_name, None)
        self.reservations.pop(uid, None)
        self.nominations.forget(uid)

    def _note_opening(self) -> None:
        self._changes += 1
        self._openings += 1

    def _disturb(self, node_name: str) -> None:
        self._disturbances += 1
        if not self.reservations:
            return
        state = self.cluster.nodes.slot(node_name)
        for uid in state.pods.keys() & self.reservations.keys():
            self.reservations[uid].node_disturbed = True
        self.cluster.nodes.tidy(state)


def _same_footprint(before: Pod, after: Pod) -> bool:
    # Annotations too, since users' rules keep their accounts in them.
    is_in_place = (before.node_name, before.annotations) == (after.node_name, after.annotations)
    return is_in_place and before.asks_the_same_as(after)
