"""Which pending pods have room held for them, and whose departure they wait for.

The scheduler retries a preemptor before our watch shows what became of its victims. So a
preemption is recorded when it is chosen, and the record outranks the watch while it lasts.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from extender.cache.cluster import Cluster
from extender.model.pod import Pod

ANNOTATION = "kube-extender.io/nomination"
# Seconds that victims get to start leaving, and that the preemptor then gets to come back.
PATIENCE = 30.0


@dataclass(slots=True)
class Nomination:
    pod: Pod
    victims: Mapping[str, frozenset[str]]
    """UIDs by node. Several nodes while the scheduler has yet to choose; none once it has ended."""
    deadline: float
    evicting: bool = False
    """Whether we evict the victims ourselves."""

    @property
    def node(self) -> str:
        return next(iter(self.victims)) if len(self.victims) == 1 else ""

    def annotation(self) -> str:
        """The form that survives a restart. The UID keeps a copied manifest from inheriting it."""
        return " ".join([self.pod.uid, self.node, *sorted(self.victims[self.node])])


class Nominations:
    def __init__(self, cluster: Cluster, pending: Mapping[str, Pod]) -> None:
        self._cluster = cluster
        self._pending = pending
        self.recorded: dict[str, Nomination] = {}

    def of(self, pod: Pod) -> Nomination | None:
        """The pod's nomination: ours, else the one in its annotation, else the scheduler's."""
        if recorded := self.recorded.get(pod.uid):
            return recorded
        words = pod.annotations.get(ANNOTATION, "").split()
        if len(words) > 2 and words[0] == pod.uid:
            return Nomination(pod, {words[1]: frozenset(words[2:])}, deadline=0)
        if not pod.nominated_node:
            return None
        state = self._cluster.nodes.get(pod.nominated_node)
        neighbours = state.pods.values() if state else ()
        leaving = (p for p in neighbours if p.preempted and p.priority < pod.priority)
        return Nomination(pod, {pod.nominated_node: frozenset(p.uid for p in leaving)}, deadline=0)

    def node_of(self, pod: Pod) -> str:
        nomination = self.of(pod)
        return nomination.node if nomination else ""

    def is_waiting(self, pod: Pod, now: float) -> bool:
        """Whether victims are still leaving for this pod, so that it must not get new ones."""
        nomination = self.of(pod)
        if not nomination or not nomination.victims:
            return False
        return all(
            (staying := self._staying(node, victims))
            and (now < nomination.deadline or all(victim.terminating for victim in staying))
            for node, victims in nomination.victims.items()
        )

    def is_victim(self, uid: str) -> bool:
        """Whether we have chosen to evict this pod."""
        return any(n.evicting and uid in n.victims[n.node] for n in self.recorded.values())

    def record(self, nomination: Nomination) -> None:
        self.recorded[nomination.pod.uid] = nomination
        self.refresh(nomination.pod.uid)

    def end(self, pod: Pod, now: float) -> None:
        """Give up the held room, even though the watch will show a nomination for a while yet."""
        self.record(Nomination(pod, {}, now + PATIENCE))

    def forget(self, uid: str) -> None:
        self.recorded.pop(uid, None)
        self.refresh(uid)

    def notice(self, pod: Pod) -> None:
        """Learn from a pending pod's status which of the candidate nodes the scheduler chose."""
        recorded = self.recorded.get(pod.uid)
        if recorded and not recorded.node and pod.nominated_node in recorded.victims:
            recorded.victims = {pod.nominated_node: recorded.victims[pod.nominated_node]}
        self.refresh(pod.uid)

    def refresh(self, uid: str) -> None:
        recorded = self.recorded.get(uid)
        pod = self._pending.get(uid) or (recorded.pod if recorded else None)
        if pod and not pod.terminating and (node := self.node_of(pod)):
            self._cluster.nominees[uid] = pod.on(node)
        else:
            self._cluster.nominees.pop(uid, None)

    def expire(self, now: float) -> bool:
        """Drop records that the watch has had time to overtake. Return whether there were any."""
        expired = False
        for uid, nomination in list(self.recorded.items()):
            if self.is_waiting(nomination.pod, now=float("inf")):
                nomination.deadline = now + PATIENCE
            elif now >= nomination.deadline:
                self.forget(uid)
                expired = True
        return expired

    def _staying(self, node: str, victims: frozenset[str]) -> list[Pod]:
        placed = filter(None, map(self._cluster.pods.get, victims))
        return [victim for victim in placed if victim.node_name == node]
