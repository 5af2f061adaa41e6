"""Decide mode's preemption: choose victims, confirm them on a fresh view, and follow up."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

import structlog

from extender.actions.context import Context
from extender.actions.evictor import Evictor
from extender.cache.nodeset import NodeSet, union
from extender.engine.decision import Plan
from extender.engine.nominees import fit_in_turn, nominations_lifted
from extender.engine.preemption import search
from extender.engine.victims import preempt_on
from extender.kube.errors import KubeError
from extender.ledger.nominations import Nomination, Phase
from extender.model.gang import Gang, gang_of
from extender.model.pod import Pod
from extender.pacing import paced
from extender.rules.contract import RuleError
from extender.telemetry.history import rejected_counts
from extender.webhook.placer import Placer
from extender.webhook.waiters import Waiters

# All in seconds.
WORK_SLICE = 0.005
# The scheduler waits 5 for our answer. After this, a pod takes the best victims so far, and a
# gang's search goes on in the background.
LONGEST_SEARCH = 2.0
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
        self._gangs_searching: set[Gang] = set()

    async def make_room(self, pod: Pod, nodes: NodeSet) -> bool:
        """For a pod that fits none of the nodes. Whether victims are now chosen or leaving."""
        if self._nominations.is_waiting(pod.uid):
            return True
        if self.is_resting(pod) or not self._could_have_victims(pod):
            return False
        if not (gang := gang_of(pod)):
            return self._choose(pod, await self.find_victims(pod, nodes))
        self._gangs_searching.add(gang)
        searching = self._context.writer.start(self._choose_for_gang(pod, gang, nodes))
        await asyncio.wait([searching], timeout=LONGEST_SEARCH)
        return self._nominations.is_waiting(pod.uid)

    async def find_victims(self, pod: Pod, nodes: NodeSet, rest: float = 0) -> Plan | None:
        """Changes nothing. The loop gets `rest` seconds for each slice of work."""
        context = self._context
        if not self._could_have_victims(pod):
            return None
        started = context.clock()
        plan = await (self._search_for_gang if gang_of(pod) else self._search)(pod, nodes, rest)
        now = context.clock()
        if plan:
            context.metrics.preempt_seconds.observe(now - started)
        elif now - started > LONG_SEARCH:
            self._resting_until = {k: t for k, t in self._resting_until.items() if t > now}
            worked = (now - started) * WORK_SLICE / (WORK_SLICE + rest)
            self._resting_until[gang_of(pod) or pod.uid] = now + worked * REST_FACTOR
        return plan

    def is_resting(self, pod: Pod) -> bool:
        """Whether a search for it is under way, or has lately failed at great cost."""
        key = gang_of(pod) or pod.uid
        is_searching = key in self._gangs_searching
        return is_searching or self._context.clock() < self._resting_until.get(key, 0)

    def _could_have_victims(self, pod: Pod) -> bool:
        return pod.spec.may_preempt and bool(self._context.cluster.holding_pods_below(pod.priority))

    def _choose(self, pod: Pod, plan: Plan | None) -> bool:
        if not plan or not self._are_all_waiting(plan):
            return False
        self._unconfirmed.append(_Choice(pod, self._nominations.record(plan, Phase.CHOSEN), plan))
        if not self._is_confirming:
            self._is_confirming = True
            self._context.writer.start(self._confirm_all())
        return True

    def _are_all_waiting(self, plan: Plan) -> bool:
        """A search takes time, in which its pods may be placed or deleted."""
        placed, departed = self._context.cluster.pods, self._context.ledger.departed
        return not any(p.pod.uid in placed or p.pod.uid in departed for p in plan.placements)

    async def _choose_for_gang(self, pod: Pod, gang: Gang, nodes: NodeSet) -> None:
        try:
            with suppress(RuleError):  # It has been counted, and the gang goes on waiting.
                self._choose(pod, await self.find_victims(pod, nodes))
        finally:
            self._gangs_searching.discard(gang)

    async def _search_for_gang(self, pod: Pod, nodes: NodeSet, rest: float) -> Plan | None:
        steps, clock = self._placer.search_for_gang(pod, nodes), self._context.clock
        plans = [plan async for plan in paced(steps, work=WORK_SLICE, rest=rest, clock=clock)]
        return plans[-1] if plans else None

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
                    await self._confirm(choice, is_fresh=is_fresh)
        finally:
            self._is_confirming = False

    async def _catch_up(self) -> bool:
        try:
            await self._context.feed.catch_up()
        except KubeError as error:
            log.warning("nothing is evicted, since the cache may be behind", error=str(error))
            return False
        return not self._context.feed.unready_reason()

    async def _confirm(self, choice: _Choice, *, is_fresh: bool) -> None:
        context, nominations = self._context, self._nominations
        if not nominations.is_current(choice.nomination):
            return
        try:
            plan = await self._still_needed(choice) if is_fresh else None
        except RuleError:
            plan = None
        if not nominations.is_current(choice.nomination):
            return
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

    async def _still_needed(self, choice: _Choice) -> Plan | None:
        """The victims as the cluster is now. A request's body proves nothing: the watch must."""
        context = self._context
        pod = context.ledger.pending.get(choice.pod.uid)
        if not pod or pod.terminating or pod.spec.gated or pod.uid in context.cluster.pods:
            return None
        if not pod.asks_the_same_as(choice.pod):
            return None
        nodes = self._waiters.nodes_for(pod.uid)
        if self._may_fit_after_all(pod, nodes):
            return None
        if gang_of(pod):
            plan = await self._search_for_gang(pod, nodes, rest=0)
            return plan and self._as_things_stand(plan, pod)
        node = context.cluster.nodes.get(choice.plan.placements[0].node)
        preemption = node and preempt_on(context.engine, pod, node)
        return Plan.of(preemption) if preemption else None

    def _may_fit_after_all(self, pod: Pod, nodes: NodeSet) -> bool:
        """Whether it fits, leaving aside what the scheduler and our watch do not both know yet."""
        ledger, cluster = self._context.ledger, self._context.cluster
        # The scheduler may have left out a new node only because it had not seen it.
        nodes |= union(map(cluster.nodes.bit, ledger.new_nodes))
        # A pod that our watch has not shown may have replaced one whose deletion it has not either.
        held = [*(each.pod for each in ledger.reservations.values()), *cluster.nominees.values()]
        unseen = [other for other in held if other.uid not in ledger.pending]
        with cluster.supposing(removed=unseen), nominations_lifted(cluster, unseen):
            if gang_of(pod):
                return isinstance(self._placer.plan_gang(pod, nodes), Plan)
            return self._context.engine_for_offered(pod).fits(pod, nodes)

    def _as_things_stand(self, plan: Plan, member: Pod) -> Plan | None:
        """A gang's plan was made in steps, so it is checked whole before anyone is evicted."""
        cluster, nodes = self._context.cluster, self._waiters.nodes_for(member.uid)
        victims = [cluster.pods[each.uid] for each in plan.victims if each.uid in cluster.pods]
        if not victims or not self._are_all_waiting(plan):
            return None
        if self._may_fit_after_all(member, nodes):
            return None
        seated = [placement.placed for placement in plan.placements]
        with nominations_lifted(cluster, seated):
            fits = fit_in_turn(self._context.engine, seated, victims)
        return plan._replace(victims=victims) if fits else None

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
