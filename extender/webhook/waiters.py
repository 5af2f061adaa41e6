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
    by_filter: bool = False
    """The last that we heard of it was a filter call, which found no node."""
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

    def refused(
        self, pod: Pod, offered: NodeSet, mode: Mode, message: str, *, by_filter: bool = False
    ) -> None:
        withheld, now = without(self._nodes.present, offered), self._context.clock()
        self._add(pod, Waiter(mode, now, withheld, self._nodes.departures, message, by_filter))

    def refused_victims(self, pod: Pod, proposed: Sequence[str]) -> None:
        if self.is_open(pod.uid):
            self.by_uid[pod.uid].by_filter = False
        else:
            nodes = union(map(self._nodes.bit, proposed))
            self.refused(pod, nodes, Mode.ADVISE, "no victims would make room")

    def inherit(self, pod: Pod) -> None:
        mode = self._context.callers.active_mode(pod.spec.scheduler_name) or Mode.DECIDE
        self._add(pod, Waiter(mode, self._context.clock(), inherited=True))

    def came_back(self, uid: str) -> None:
        if waiter := self.by_uid.get(uid):
            waiter.open, waiter.inherited = False, False

    def is_open(self, uid: str) -> bool:
        return uid in self.by_uid and self.by_uid[uid].open

    def was_just_filtered_out(self, uid: str) -> bool:
        return self.is_open(uid) and self.by_uid[uid].by_filter

    def nodes_for(self, uid: str) -> NodeSet:
        """The nodes that the scheduler last offered for the pod, and any that have come since."""
        waiter = self.by_uid.get(uid)
        if not waiter:
            return self._nodes.present
        waiter.withheld = self._nodes.survivors(waiter.withheld, waiter.departures)
        waiter.departures = self._nodes.departures
        return without(self._nodes.present, waiter.withheld)

    def _add(self, pod: Pod, waiter: Waiter) -> None:
        earlier = self.by_uid.get(pod.uid)
        if earlier or len(self.by_uid) < MAX_PODS:
            waiter.wakes = earlier.wakes if earlier else 0
            self.by_uid[pod.uid] = waiter
