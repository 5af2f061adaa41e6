"""Decide mode's preemption: choose victims, confirm them on a fresh view, and follow up."""

from typing import NamedTuple

import structlog

from extender.actions.context import Context
from extender.actions.evictor import Evictor
from extender.cache.nodeset import NodeSet, union, without
from extender.engine.decision import Plan
from extender.engine.preemption import search
from extender.engine.victims import preempt_on
from extender.kube.errors import KubeError
from extender.ledger.nominations import Nomination, Phase
from extender.model.gang import gang_of
from extender.model.pod import Pod
from extender.pacing import paced
from extender.rules.contract import RuleError
from extender.telemetry.history import rejected_counts
from extender.webhook.placer import Placer
from extender.webhook.waiters import Waiters

# All in seconds.
WORK_SLICE = 0.005
LONGEST_SEARCH = 2.0  # Then the best so far is taken. The scheduler waits 5 for our answer.
LONG_SEARCH = 0.005
# A long search that finds nothing is not repeated for this many times its length.
REST_FACTOR = 20

log = structlog.get_logger()


class _Choice(NamedTuple):
    pod: Pod
    nomination: Nomination
    plan: Plan


class Preemptor:
    def __init__(
        self, context: Context, waiters: Waiters, placer: Placer, evictor: Evictor
    ) -> None:
        self._context = context
        self._nominations = context.ledger.nominations
        self._waiters = waiters
        self._placer = placer
        self._evictor = evictor
        self._resting_until: dict[object, float] = {}
        self._unconfirmed: list[_Choice] = []
        self._is_confirming = False

    async def make_room(self, pod: Pod, nodes: NodeSet) -> bool:
        """For a pod that fits none of the nodes. Whether victims are now chosen or leaving."""
        if self._nominations.is_waiting(pod.uid):
            return True
        plan = None if self.is_resting(pod) else await self.find_victims(pod, nodes)
        placed = self._context.cluster.pods
        if not plan or any(placement.pod.uid in placed for placement in plan.placements):
            return False
        self._unconfirmed.append(_Choice(pod, self._nominations.record(plan, Phase.CHOSEN), plan))
        if not self._is_confirming:
            self._is_confirming = True
            self._context.writer.start(self._confirm_all())
        return True

    async def find_victims(self, pod: Pod, nodes: NodeSet, rest: float = 0) -> Plan | None:
        """Changes nothing. The loop gets `rest` seconds for each slice of work."""
        context = self._context
        if not pod.spec.may_preempt or not context.cluster.holding_pods_below(pod.priority):
            return None
        started = context.clock()
        if gang_of(pod):
            found = self._placer.plan_gang(pod, nodes, preempt=True)
            plan = found if isinstance(found, Plan) and found.victims else None
        else:
            plan = await self._search(pod, nodes, rest)
        now = context.clock()
        if plan:
            context.metrics.preempt_seconds.observe(now - started)
        elif now - started > LONG_SEARCH:
            self._resting_until = {k: t for k, t in self._resting_until.items() if t > now}
            worked = (now - started) * WORK_SLICE / (WORK_SLICE + rest)
            self._resting_until[gang_of(pod) or pod.uid] = now + worked * REST_FACTOR
        return plan

    def is_resting(self, pod: Pod) -> bool:
        return self._context.clock() < self._resting_until.get(gang_of(pod) or pod.uid, 0)

    async def _search(self, pod: Pod, nodes: NodeSet, rest: float) -> Plan | None:
        context, best = self._context, None
        give_up_at = context.clock() + LONGEST_SEARCH * (1 + rest / WORK_SLICE)
        steps = search(context.engine, pod, nodes)
        async for best in paced(steps, work=WORK_SLICE, rest=rest, clock=context.clock):  # noqa: B007
            if context.clock() > give_up_at or pod.uid in context.cluster.pods:
                break
        return best and Plan.of(best)

    async def _confirm_all(self) -> None:
        """One wait for the watches serves all the choices that were made before it began."""
        context = self._context
        try:
            while self._unconfirmed:
                choices, self._unconfirmed = self._unconfirmed, []
                is_fresh = await self._catch_up()
                async for choice in paced(choices, work=WORK_SLICE, rest=0, clock=context.clock):
                    self._confirm(choice, is_fresh=is_fresh)
        finally:
            self._is_confirming = False

    async def _catch_up(self) -> bool:
        try:
            await self._context.feed.catch_up()
        except KubeError as error:
            log.warning("nothing is evicted, since the cache may be behind", error=str(error))
            return False
        return not self._context.feed.unready_reason()

    def _confirm(self, choice: _Choice, *, is_fresh: bool) -> None:
        context, nominations = self._context, self._nominations
        if not nominations.is_current(choice.nomination):
            return
        try:
            plan = self._still_needed(choice) if is_fresh else None
        except RuleError:
            plan = None
        nominations.end(choice.nomination, context.clock())
        if not plan:
            return  # If the pod fits now, or has other victims, the waker brings it back.
        nomination = nominations.record(plan, Phase.CHOSEN)
        self._displace_lower_nominees(nomination)
        why = {
            "rejected": self._rejected(choice.pod),
            "victims": len(plan.victims),
            "budget_violations": plan.budget_violations,
            "rules": context.engine.policy.digest,
        }
        self._evictor.begin(nomination, plan.victims, why)

    def _rejected(self, pod: Pod) -> dict[str, int]:
        """Why the pod needs victims, for the record. One that was placed ahead has no refusal."""
        nodes = self._waiters.nodes_for(pod.uid)
        if gang := gang_of(pod):
            return {f'gang "{gang.name}" has no room': nodes.bit_count()}
        try:
            return rejected_counts(self._context.engine_for_offered(pod).filter(pod, nodes))
        except RuleError as error:
            return {str(error): nodes.bit_count()}

    def _still_needed(self, choice: _Choice) -> Plan | None:
        """The victims as the cluster is now. A request's body proves nothing: the watch must."""
        context = self._context
        pod = context.ledger.pending.get(choice.pod.uid)
        if not pod or pod.terminating or pod.spec.gated or pod.uid in context.cluster.pods:
            return None
        if not pod.asks_the_same_as(choice.pod):
            return None
        nodes = self._waiters.nodes_for(pod.uid)
        # The scheduler may have left out a new node only because it had not seen it yet.
        new_nodes = union(map(context.cluster.nodes.bit, context.ledger.new_nodes))
        if without(new_nodes, nodes) and self._placer.could_place(pod, nodes | new_nodes):
            return None
        if gang_of(pod):
            plan = self._placer.plan_gang(pod, nodes, preempt=True)
            return plan if isinstance(plan, Plan) and plan.victims else None
        node = context.cluster.nodes.get(choice.plan.placements[0].node)
        if not node or context.engine_for_offered(pod).fits(pod, nodes):
            return None
        preemption = preempt_on(context.engine, pod, node)
        return preemption and Plan.of(preemption)

    def _displace_lower_nominees(self, nomination: Nomination) -> None:
        context = self._context
        taken = {nominee.node_name: nominee for nominee in nomination.nominees.values()}
        for other in list(context.cluster.nominees.values()):
            winner = taken.get(other.node_name)
            # Another scheduler's nominations are its own business.
            if not winner or winner.spec.scheduler_name != other.spec.scheduler_name:
                continue
            if other.priority < winner.priority and (lost := self._nominations.of(other.uid)):
                self._nominations.end(lost, context.clock())
        self._evictor.withdraw_ended()
