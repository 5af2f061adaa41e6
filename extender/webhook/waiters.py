"""The pods that we refused, and on what terms."""

from collections.abc import Sequence
from dataclasses import dataclass

from extender.actions.callers import Mode
from extender.actions.context import Context
from extender.cache.nodeset import NodeSet, union, without
from extender.model.pod import Pod

MAX_PODS = 200_000


@dataclass(slots=True, eq=False)
class Waiter:
    mode: Mode
    refused_at: float
    withheld: NodeSet = 0
    """The nodes that the scheduler did not offer. Read it through `Waiters.nodes_for`."""
    departures: int = 0
    message: str = ""
    """Why it was refused. Empty if it was inherited."""
    proposed: Sequence[str] = ()
    """Advise mode: the nodes on which the scheduler last wanted to preempt, in vain."""
    inherited: bool = False
    """Another process refused it: this one before a restart, or another replica."""
    open: bool = True
    """False from a wake-up or a new attempt until it is refused again."""
    wakes: int = 0
    checked_version: int = -1
    wake_at: float | None = None


class Waiters:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._nodes = context.cluster.nodes
        self.by_uid: dict[str, Waiter] = {}

    def refused(self, pod: Pod, offered: NodeSet, mode: Mode, message: str) -> None:
        withheld, now = without(self._nodes.present, offered), self._context.clock()
        self._add(pod, Waiter(mode, now, withheld, self._nodes.departures, message))

    def refused_victims(self, pod: Pod, proposed: Sequence[str]) -> None:
        if not self.is_open(pod.uid):
            offered = union(map(self._nodes.bit, proposed))
            self.refused(pod, offered, Mode.ADVISE, "no victims would make room")
        if waiter := self.by_uid.get(pod.uid):
            waiter.proposed, waiter.checked_version = proposed, -1

    def inherit(self, pod: Pod) -> None:
        mode = self._context.callers.active_mode(pod.spec.scheduler_name) or Mode.DECIDE
        self._add(pod, Waiter(mode, self._context.clock(), inherited=True))

    def came_back(self, uid: str) -> None:
        if waiter := self.by_uid.get(uid):
            waiter.open, waiter.inherited = False, False

    def is_open(self, uid: str) -> bool:
        return uid in self.by_uid and self.by_uid[uid].open

    def was_just_filtered_out(self, uid: str) -> bool:
        """Whether the last that we heard of the pod was a filter call, which we refused."""
        waiter = self.by_uid.get(uid)
        return bool(waiter and waiter.open and not waiter.inherited and not waiter.proposed)

    def nodes_for(self, uid: str) -> NodeSet:
        """The nodes that the scheduler last offered for the pod, and any that have come since."""
        waiter = self.by_uid.get(uid)
        if not waiter:
            return self._nodes.present
        waiter.withheld = self._nodes.survivors(waiter.withheld, waiter.departures)
        waiter.departures = self._nodes.departures
        return without(self._nodes.present, waiter.withheld)

    def nodes_to_preempt_on(self, uid: str, waiter: Waiter) -> NodeSet:
        """In advise mode the scheduler preempts only on nodes that its own filters rejected."""
        if waiter.mode is Mode.DECIDE or waiter.inherited:
            return self.nodes_for(uid)
        return union(map(self._nodes.bit, waiter.proposed))

    def _add(self, pod: Pod, waiter: Waiter) -> None:
        earlier = self.by_uid.get(pod.uid)
        if earlier or len(self.by_uid) < MAX_PODS:
            waiter.wakes = earlier.wakes if earlier else 0
            self.by_uid[pod.uid] = waiter
