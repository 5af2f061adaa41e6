"""Decide mode's one way to give a pod a node: alone, or together with its gang."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from extender.actions.context import Context
from extender.cache.nodeset import NodeSet
from extender.engine import gangs
from extender.engine.decision import Placement, Plan, Refusal
from extender.engine.pipeline import Engine
from extender.ledger.reservations import Reservation, Stage
from extender.model.gang import Gang, gang_of
from extender.model.pod import Pod
from extender.rules.claims import needs_scheduler
from extender.webhook.waiters import Waiters

# A gang that found no room is not planned again for this many times as long as that took.
REST_FACTOR = 10
MAX_REST = 5.0


class _Setback(NamedTuple):
    reason: str
    version: int
    rest_until: float


class Placer:
    def __init__(self, context: Context, waiters: Waiters) -> None:
        self._context = context
        self._ledger = context.ledger
        self._gangs = context.cluster.gangs
        self._waiters = waiters
        self._setbacks: dict[Gang, _Setback] = {}

    def place(self, pod: Pod, nodes: NodeSet, engine: Engine) -> Reservation | Refusal:
        """Reserve room for the pod, and for the members that must start with it."""
        context = self._context
        with context.metrics.schedule_seconds.time():
            if gang := gang_of(pod):
                return self._place_member(pod, gang, nodes)
            decision = engine.decide(pod, nodes)
        if isinstance(decision, Refusal):
            return decision
        return self._commit([decision], in_gang=False)[0]

    def could_place(self, pod: Pod, nodes: NodeSet) -> bool:
        if not (gang := gang_of(pod)):
            return self._context.engine_for_offered(pod).fits(pod, nodes)
        plan = self._plan_unless_resting(pod, gang, nodes)
        return isinstance(plan, Plan) and any(p.pod.uid == pod.uid for p in plan.placements)

    def has_another_reason(self, pod: Pod, nodes: NodeSet, message: str) -> bool:
        """Whether its gang now waits for something that the message does not say."""
        gang = gang_of(pod)
        plan = self._plan_unless_resting(pod, gang, nodes) if gang else None
        return isinstance(plan, str) and plan not in message

    def complete_split_gangs(self, scheduler_name: str) -> None:
        """After a restart nothing holds the room of a gang's unbound members. They go first."""
        for gang in self._gangs.pending.by_gang.keys() & self._gangs.placed.by_gang.keys():
            members = self._gangs.pending.of(gang)
            member = next((m for m in members.values() if self._is_waiting(m)), None)
            if member and member.spec.scheduler_name == scheduler_name:
                terms = self._gangs.terms(member, gang)
                if not isinstance(terms, str) and self._gangs.started(member, gang) < terms.minimum:
                    self._place_member(member, gang, self.nodes_for(member))

    def plan_gang(self, pod: Pod, nodes: NodeSet) -> Plan | str:
        """For the pod, on these nodes, and the other members that are waiting."""
        return gangs.plan_gang(self._context.engine, *self._candidates(pod, nodes))

    def search_for_gang(self, pod: Pod, nodes: NodeSet) -> Iterator[Plan | None]:
        return gangs.search_for_gang(self._context.engine, *self._candidates(pod, nodes))

    def waiting_with(self, pod: Pod) -> list[Pod]:
        """The members of its gang that have no node yet, itself first."""
        gang, scheduler_name = gang_of(pod), pod.spec.scheduler_name
        others = (
            [m for m in self._gangs.pending.of(gang).values() if m.uid != pod.uid] if gang else []
        )
        ours = (member for member in others if member.spec.scheduler_name == scheduler_name)
        return [pod, *filter(self._is_waiting, ours)]

    def nodes_for(self, member: Pod) -> NodeSet:
        """Where only the scheduler knows which nodes will do, it must have told us first."""
        waiter = self._waiters.by_uid.get(member.uid)
        if needs_scheduler(member, self._context.cluster) and (not waiter or waiter.inherited):
            return 0
        return self._waiters.nodes_for(member.uid)

    def is_resting(self, pod: Pod) -> bool:
        """Whether its gang's last refusal may be out of date."""
        gang = gang_of(pod)
        setback = self._setbacks.get(gang) if gang else None
        return bool(setback and setback.version != self._ledger.version)

    def forget_gangs_that_left(self) -> None:
        for gang in self._setbacks.keys() - self._gangs.pending.by_gang.keys():
            del self._setbacks[gang]

    def _candidates(self, pod: Pod, nodes: NodeSet) -> tuple[list[Pod], dict[str, NodeSet]]:
        members = self.waiting_with(pod)
        return members, {m.uid: self.nodes_for(m) for m in members} | {pod.uid: nodes}

    def _is_waiting(self, member: Pod) -> bool:
        return member.uid not in self._context.cluster.pods

    def _place_member(self, pod: Pod, gang: Gang, nodes: NodeSet) -> Reservation | Refusal:
        plan = self._plan_unless_resting(pod, gang, nodes)
        if isinstance(plan, str):
            return gangs.refusal(pod, plan, nodes)
        if not self._gangs.placed.of(gang):
            self._context.metrics.gangs_started.inc()
        for reservation in self._commit(plan.placements, in_gang=True):
            if reservation.pod.uid == pod.uid:
                return reservation
        return gangs.refusal(pod, gangs.why_left_out(gang), nodes)

    def _plan_unless_resting(self, pod: Pod, gang: Gang, nodes: NodeSet) -> Plan | str:
        # The scheduler brings every member again at each change, and they all get one answer.
        context, members = self._context, self._gangs.pending.of(gang)
        at_most = len(members) + (pod.uid not in members)
        if reason := gangs.why_incomplete(context.cluster, pod, gang, at_most):
            return reason
        # Members that are about to be evicted would count as running, and let a few start alone.
        if any(map(self._ledger.nominations.is_victim, self._gangs.placed.of(gang))):
            return f'gang "{gang.name}" is being preempted'
        is_like_the_last = pod.uid in members and nodes == self.nodes_for(pod)
        setback, started = self._setbacks.get(gang), context.clock()
        if setback and is_like_the_last:
            is_resting = started < setback.rest_until and not self._gangs.placed.of(gang)
            if is_resting or setback.version == self._ledger.version:
                return setback.reason
        plan = self.plan_gang(pod, nodes)
        self._setbacks.pop(gang, None)
        if isinstance(plan, str) and nodes == context.cluster.nodes.present:
            now = context.clock()
            rest = min((now - started) * REST_FACTOR, MAX_REST)
            self._setbacks[gang] = _Setback(plan, self._ledger.version, now + rest)
        return plan

    def _commit(self, plan: Sequence[Placement], *, in_gang: bool) -> list[Reservation]:
        context = self._context
        with context.metrics.reserve_seconds.time():
            return self._ledger.commit(plan, Stage.AWAITED, context.clock(), in_gang=in_gang)
