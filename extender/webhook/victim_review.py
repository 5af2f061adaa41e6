"""Advise mode's preemption: the scheduler proposes victims, and we correct them."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from extender.actions.backend import Failure
from extender.actions.callers import Mode
from extender.actions.context import Context
from extender.engine.victims import amend
from extender.kube.errors import KubeError
from extender.model.pod import Pod
from extender.pacing import paced
from extender.webhook.waiters import Waiters

# In seconds. The scheduler waits 5 for our answer.
CATCH_UP_WITHIN = 2.5
LONGEST_REVIEW = 1.0
WORK_SLICE = 0.005


class Victims(NamedTuple):
    uids: list[str]
    budget_violations: int


class VictimReview:
    def __init__(self, context: Context, waiters: Waiters) -> None:
        self._context = context
        self._nominations = context.ledger.nominations
        self._waiters = waiters

    async def review(self, pod: Pod, proposed: Mapping[str, list[str]]) -> dict[str, Victims]:
        """`proposed` has the victims' UIDs by node."""
        if self._nominations.is_waiting(pod.uid):
            return await self._same_victims_again(pod, proposed)
        accepted = await self._amend(pod, proposed)
        were_added = any(set(v.uids) - set(proposed[node]) for node, v in accepted.items())
        was_refused = self._waiters.was_just_filtered_out(pod.uid)
        # Then these evictions rest on our view, and not on the scheduler's alone.
        if accepted and (were_added or was_refused):
            await self._catch_up()
            if was_refused and self._fits(pod):
                return {}
            accepted = await self._amend(pod, proposed)
        if pod.uid in self._context.ledger.departed:  # Deleted while we were at it.
            return {}
        if accepted:
            options = {node: frozenset(victims.uids) for node, victims in accepted.items()}
            self._nominations.propose(pod, options, self._context.clock())
            self._context.metrics.preemptions.labels(Mode.ADVISE).inc()
        return accepted

    async def _same_victims_again(
        self, pod: Pod, proposed: Mapping[str, list[str]]
    ) -> dict[str, Victims]:
        """In case the scheduler failed to evict them. It gets no others until they are gone."""
        nomination = self._nominations.of(pod.uid)
        chosen = nomination.options if nomination else {}
        if not all(n in proposed and uids.issuperset(proposed[n]) for n, uids in chosen.items()):
            return {}
        again = await self._amend(pod, {node: proposed[node] for node in chosen})
        return {node: v for node, v in again.items() if chosen[node].issuperset(v.uids)}

    def _fits(self, pod: Pod) -> bool:
        with self._context.cluster.supposing(removed=[pod]):
            return self._context.engine.fits(pod, self._waiters.nodes_for(pod.uid))

    async def _catch_up(self) -> None:
        try:
            async with asyncio.timeout(CATCH_UP_WITHIN):
                await self._context.feed.catch_up()
        except (KubeError, TimeoutError):
            raise Failure("the extender's cache is too far behind to choose victims") from None

    async def _amend(self, pod: Pod, proposed: Mapping[str, list[str]]) -> dict[str, Victims]:
        context, accepted = self._context, dict[str, Victims]()
        enough_at = context.clock() + LONGEST_REVIEW
        names = proposed if pod.spec.may_preempt else ()
        async for name in paced(names, work=WORK_SLICE, rest=0, clock=context.clock):
            if accepted and context.clock() > enough_at:
                break
            if victims := self._amend_on(pod, name, list(dict.fromkeys(proposed[name]))):
                accepted[name] = victims
        return accepted

    def _amend_on(self, pod: Pod, name: str, uids: list[str]) -> Victims | None:
        cluster = self._context.cluster
        if not (node := cluster.nodes.get(name)):
            return None
        unseen = [uid for uid in uids if uid not in node.pods]  # Our watch is behind, or ahead.
        known = [node.pods[uid] for uid in uids if uid in node.pods]
        with cluster.supposing(removed=[pod]):
            found = amend(self._context.engine_for_offered(pod), pod, node, known)
        if not found or not (found.victims or unseen):
            return None
        return Victims([victim.uid for victim in found.victims] + unseen, found.budget_violations)
