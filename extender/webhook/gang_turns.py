"""Keeps a stream of small pods from starving a large gang of equal priority.

A gang is overtaken when it would fit but for pods that came after it. It then gets a turn: the
room that it needs is held as it comes free. Turns end, since those pods may never finish, and each
is longer than the last, so that one outlasts any pod that does.
"""

import asyncio
from contextlib import suppress
from math import floor, log

from extender.actions.callers import Mode
from extender.actions.context import Context
from extender.cache.nodeset import union
from extender.engine.decision import Plan
from extender.engine.gang_room import open_nodes
from extender.engine.gangs import why_incomplete
from extender.ledger.nominations import Phase
from extender.model.gang import Gang, gang_of
from extender.model.pod import Pod
from extender.pacing import paced
from extender.rules.contract import RuleError
from extender.webhook.placer import Placer
from extender.webhook.waiters import Waiters

# In seconds of waiting, the turns are 30 to 90, 120 to 360, 480 to 1,440, and so on.
FIRST_TURN = 30.0
TURN_GROWTH, TURN_END = 4, 3
ROUND = 2.0
WORK_SLICE, REST = 0.002, 0.038  # A twentieth of the event loop.


class GangTurns:
    def __init__(self, context: Context, waiters: Waiters, placer: Placer) -> None:
        self._context = context
        self._waiters = waiters
        self._placer = placer
        self._complete_since: dict[Gang, float] = {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(ROUND)
            await self.make_round()

    async def make_round(self) -> None:
        context, earlier = self._context, self._complete_since
        waiting = {g: m for g in context.cluster.gangs.pending.by_gang if (m := self._spokesman(g))}
        self._complete_since = {gang: earlier.get(gang, context.clock()) for gang in waiting}
        oldest_first = sorted(waiting, key=lambda g: (-waiting[g].priority, waiting[g].created))
        async for gang in paced(oldest_first, work=WORK_SLICE, rest=REST, clock=context.clock):
            since, member = self._complete_since[gang], self._spokesman(gang)
            ends_at = since + _end_of_turn(context.clock() - since)
            if (
                member
                and context.clock() < ends_at
                and not context.ledger.nominations.of(member.uid)
            ):
                with suppress(RuleError):
                    self._give_turn(member, ends_at)

    def _spokesman(self, gang: Gang) -> Pod | None:
        """A member that we have refused, if the gang has all its members and lacks only room."""
        context, members = self._context, self._context.cluster.gangs.pending.of(gang)
        for member in members.values():
            waiter = self._waiters.by_uid.get(member.uid)
            is_ours = waiter and waiter.mode is Mode.DECIDE and not waiter.inherited
            if is_ours and member.uid not in context.cluster.pods:
                terms = context.cluster.gangs.terms(member, gang)
                if (
                    isinstance(terms, str)
                    or context.cluster.gangs.started(member, gang) >= terms.minimum
                ):
                    return None
                return (
                    None if why_incomplete(context.cluster, member, gang, len(members)) else member
                )
        return None

    def _give_turn(self, member: Pod, ends_at: float) -> None:
        context, cluster = self._context, self._context.cluster
        members = self._placer.waiting_with(member)
        if any(context.ledger.nominations.of(each.uid) for each in members):
            return
        arrived, gang = max(each.created for each in members), gang_of(member)
        shapes = {each.spec: each for each in members}.values()
        nodes = cluster.nodes.states(union(open_nodes(context.engine, each) for each in shapes))
        overtakers = [
            pod
            for node in nodes
            for pod in node.pods.values()
            if pod.created >= arrived and pod.priority <= member.priority and gang_of(pod) != gang
        ]
        if not overtakers:
            return
        with cluster.supposing(removed=overtakers):
            plan = self._placer.plan_gang(member, self._placer.nodes_for(member))
        if isinstance(plan, Plan):
            context.ledger.nominations.record(
                Plan(plan.placements, overtakers), Phase.TURN, ends_at
            )


def _end_of_turn(waited: float) -> float:
    """In seconds of waiting, the end of the latest turn to have begun."""
    if waited < FIRST_TURN:
        return 0
    turns = floor(log(waited / FIRST_TURN, TURN_GROWTH))
    return float(FIRST_TURN * TURN_GROWTH**turns * TURN_END)
