"""The pods that we refused, and on what terms."""

from collections.abc import Sequence
from dataclasses import dataclass

from extender.actions.callers import Mode
from extender.actions.context import Context
from extender.cache.nodeset import NodeSet, union, without
from extender.engine.verdict import Verdict
from extender.model.pod import Pod
from extender.rules.user.runner import UserRule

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
    preemptible: NodeSet = 0
    """Advise mode: the nodes on which the scheduler might preempt, if it tried the pod again."""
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

    def filtered_out(
        self, pod: Pod, offered: NodeSet, mode: Mode, message: str, verdict: Verdict
    ) -> None:
        self.refused(pod, offered, mode, message)
        if waiter := self.by_uid.get(pod.uid):
            waiter.by_filter = True
            if mode is Mode.ADVISE:
                # The scheduler has these rules too, and rejects these nodes once its view is ours.
                rules = self._context.engine.policy.predicates
                shared = {name for name, rule in rules if not isinstance(rule, UserRule)}
                waiter.preemptible = union(r.nodes for r in verdict.rejections if r.rule in shared)

    def refused(self, pod: Pod, offered: NodeSet, mode: Mode, message: str) -> None:
        withheld, now = without(self._nodes.present, offered), self._context.clock()
        self._add(pod, Waiter(mode, now, withheld, self._nodes.departures, message))

    def refused_victims(self, pod: Pod, proposed: Sequence[str]) -> None:
        nodes = union(map(self._nodes.bit, proposed))
        if not self.is_open(pod.uid):
            self.refused(pod, nodes, Mode.ADVISE, "no victims would make room")
        if waiter := self.by_uid.get(pod.uid):
            waiter.preemptible |= nodes
            waiter.by_filter, waiter.checked_version = False, -1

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

    def nodes_to_preempt_on(self, uid: str, waiter: Waiter) -> NodeSet:
        """In advise mode the scheduler preempts only on nodes that its own filters rejected."""
        if waiter.mode is Mode.DECIDE or waiter.inherited:
            return self.nodes_for(uid)
        return waiter.preemptible & self._nodes.present

    def _add(self, pod: Pod, waiter: Waiter) -> None:
        earlier = self.by_uid.get(pod.uid)
        if earlier or len(self.by_uid) < MAX_PODS:
            waiter.wakes = earlier.wakes if earlier else 0
            self.by_uid[pod.uid] = waiter
