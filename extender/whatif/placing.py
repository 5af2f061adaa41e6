"""The scheduler's part in a simulation: a queue of pods, placed by the engine's own decisions."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from extender.cache.gangs import Members
from extender.engine import gangs
from extender.engine.decision import Placement
from extender.engine.pipeline import Engine
from extender.engine.preemption import best_candidate
from extender.model.gang import Gang, gang_of
from extender.model.pod import NOT_STARTED, Pod
from extender.whatif.answer import Caveat
from extender.whatif.diagnosis import GATED
from extender.whatif.provisioning import Provisioner, create_claims, zone_caveats
from extender.whatif.quotas import Quotas
from extender.whatif.workload import (
    KUBELET,
    Replica,
    comes_with_node,
    owner_title,
    pinned,
)

Progress = Callable[[str, int, int | None], None]
"""Told what is being done, how many are through, and how many there are if that is known."""


class Eviction(NamedTuple):
    victim: Pod
    preemptor: Pod


class Placer:
    """Changes the engine's cluster. Methods may raise RuleError.

    A pod's successor keeps its name and its UID, so that whoever tracks it can go on doing so.
    """

    def __init__(
        self, engine: Engine, quotas: Quotas, provisioner: Provisioner, unready: Collection[str]
    ) -> None:
        self.cluster = engine.cluster
        self.progress: Progress = lambda *_: None
        self.pods: dict[str, Pod] = {}
        """All that it answers for, by UID, as they were before they were placed."""
        self.titles: dict[str, str] = {}
        """Their workloads' titles, by UID."""
        self.waiting: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """By title and UID: why each pod without a node has none. Empty while it is queued."""
        self.untouched: set[str] = set()
        """The pods that were on a node from the start, and still are."""
        self.evictions: list[Eviction] = []
        self.caveats: list[Caveat] = []
        self._engine = engine
        self._kubelet = Engine(engine.cluster, KUBELET)
        self._quotas = quotas
        self._provisioner = provisioner
        self._unready = unready
        self._created: set[str] = set()
        self._members = Members()
        """Those without a node."""
        self._queue: list[tuple[int, int, str]] = []
        self._arrivals = count()
        self._tried = self._placed = 0
        self._refusals: dict[Hashable, str] = {}
        """By what a pod asks for. They hold until the cluster next changes."""

    def is_ready(self, pod: Pod) -> bool:
        """A new pod is ready once it is placed. An unready pod's successor is taken to fail too."""
        return pod.uid in self.cluster.pods and pod.uid not in self._unready

    def adopt(self, pod: Pod, title: str) -> None:
        """Answer for a pod that exists. One that is pending is queued."""
        if pod.uid in self.cluster.pods:
            self.pods[pod.uid], self.titles[pod.uid] = pod, title
            self.untouched.add(pod.uid)
        else:
            self._submit(pod, title)

    def create(self, replica: Replica, title: str) -> None:
        create_claims(self.cluster, replica.claims)
        self._created.add(replica.pod.uid)
        self._submit(replica.pod, title)

    def recreate(self, pod: Pod) -> None:
        """Take a pod off its node, and queue the one that its controller makes in its place."""
        self._take_off(pod)
        self._provisioner.renew_ephemeral_claims(pod)
        successor = pod._replace(node_name="", nominated_node="", started=NOT_STARTED)
        if comes_with_node(pod):
            successor = pinned(successor, pod.node_name)
        self._submit(successor, self.titles.get(pod.uid) or owner_title(pod))

    def delete(self, pod: Pod) -> None:
        self._take_off(pod)
        self._provisioner.delete_ephemeral_claims(pod)
        self._quotas.refund(pod)
        self._members.drop(pod.uid)
        self.cluster.nominees.pop(pod.uid, None)
        if self.pods.pop(pod.uid, None):
            self.waiting[self.titles.pop(pod.uid)].pop(pod.uid, None)

    def retry(self, titles: Iterable[str]) -> None:
        """Queue these workloads' refused pods again."""
        for title in titles:
            for uid in [uid for uid, message in self.waiting[title].items() if message]:
                self._submit(self.pods[uid], title)

    def run(self, *, may_preempt: bool = True) -> int:
        """Try each queued pod once, the highest priority first. Return how many were placed."""
        before = self._placed
        while self._queue:
            uid = heappop(self._queue)[-1]
            if uid not in self.pods or self.waiting[self.titles[uid]].get(uid) != "":
                continue  # It was deleted while it was queued, or was tried with its gang.
            pod = self.pods[uid]
            if not pod.node_name and (gang := gang_of(pod)):
                self._place_gang(gang, may_preempt)
            elif message := self._why_unseen(pod) or self._place(pod, may_preempt):
                self._refuse(pod, message)
            self._tried += 1
            self.progress("Placing pods", self._tried, self._tried + len(self._queue))
        return self._placed - before

    def settle(self) -> int:
        """As `run`, until no pod is placed: one may need another that came after it."""
        placed = self.run()
        self.retry(self.waiting)
        while more := self.run():
            placed += more
            self.retry(self.waiting)
        return placed

    def _submit(self, pod: Pod, title: str) -> None:
        self.pods[pod.uid], self.titles[pod.uid] = pod, title
        self.waiting[title][pod.uid] = ""
        self._members.put(pod)
        heappush(self._queue, (-pod.priority, next(self._arrivals), pod.uid))

    def _take_off(self, pod: Pod) -> None:
        self.cluster.set_pod(pod.uid, None)
        self.untouched.discard(pod.uid)
        self._refusals.clear()

    def _refuse(self, pod: Pod, message: str) -> None:
        self.waiting[self.titles[pod.uid]][pod.uid] = message

    def _why_unseen(self, pod: Pod) -> str | None:
        """Why no scheduler would get to try the pod."""
        return self._quotas.admit(pod) or (GATED if pod.spec.gated else None)

    def _place_gang(self, gang: Gang, may_preempt: bool) -> None:
        """Place its waiting members: enough of them for it to start, or none."""
        members = []
        for member in self._members.of(gang).values():
            if message := self._why_unseen(member):
                self._refuse(member, message)
            else:
                members.append(member)
        if not members:
            return
        plan = gangs.plan_gang(self._engine, members, preempt=may_preempt)
        if not isinstance(plan, str):
            self._evict(plan.victims, members[0])
            for placement in plan.placements:
                self._commit(placement)
        reason = plan if isinstance(plan, str) else gangs.why_left_out(gang)
        nodes = self.cluster.nodes.present
        message = gangs.refusal(members[0], reason, nodes).verdict.message(nodes.bit_count())
        for member in members:
            if member.uid not in self.cluster.pods:
                self._refuse(member, message)

    def _place(self, pod: Pod, may_preempt: bool) -> str | None:
        """Put the pod on its best node, or say why not."""
        if self._refusals and (known := self._refusals.get(_wish(pod))):
            return known
        engine = self._kubelet if pod.node_name else self._engine
        nodes = self.cluster.nodes.present
        decision = engine.decide(pod, nodes)
        must_preempt = may_preempt and not pod.node_name and not isinstance(decision, Placement)
        if must_preempt and (preemption := best_candidate(engine, pod, nodes)):
            self._evict(preemption.victims, pod)
            decision = engine.decide(pod, self.cluster.nodes.bit(preemption.node))
        if not isinstance(decision, Placement):
            message = self._refusals[_wish(pod)] = decision.verdict.message(nodes.bit_count())
            return message
        self._commit(decision)
        return None

    def _commit(self, placement: Placement) -> None:
        placed = placement.placed
        self.cluster.nominees.pop(placed.uid, None)
        self.cluster.set_pod(placed.uid, placed)
        self._engine.committed(placed)
        self._members.drop(placed.uid)
        del self.waiting[self.titles[placed.uid]][placed.uid]
        self._placed += 1
        self._refusals.clear()
        if placed.volumes.claims:
            title = self.titles[placed.uid]
            doubts = zone_caveats(placed, placement.verdict.feasible, self.cluster)
            self.caveats += (doubt.about(title) for doubt in doubts)
            self._provisioner.consume_volumes(placed)

    def _evict(self, victims: Iterable[Pod], preemptor: Pod) -> None:
        for victim in victims:
            if victim.terminating:
                self._take_off(victim)
                continue
            if victim.uid not in self._created:  # Ours only came first because we put it first.
                self.evictions.append(Eviction(victim, preemptor))
                if not victim.controller:
                    text = "No controller would recreate it after it is preempted."
                    self.caveats.append(Caveat(text).about(owner_title(victim)))
            self.recreate(victim)


def _wish(pod: Pod) -> Hashable:
    """Equal for replicas that rules cannot tell apart, but by their random names."""
    maker = pod.controller or pod.uid
    return maker, pod.spec, pod.labels, pod.annotations, pod.volumes, pod.nominated_node
