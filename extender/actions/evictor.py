"""Carries out a nomination: writes it on its pods, evicts its victims, and withdraws it."""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import structlog

from extender.actions.announcer import Announcer
from extender.actions.callers import Mode
from extender.actions.context import Context
from extender.actions.writer import Lane, Turns
from extender.kube.errors import KubeError
from extender.ledger.nominations import Nomination, Phase
from extender.model.gang import gang_of
from extender.model.pod import Pod

REPUBLISH_AFTER = 5.0
ROUNDS_FOR_A_GANG = 8  # Each lasts through the writer's retries: about half a minute in all.

log = structlog.get_logger()


class Evictor:
    def __init__(self, context: Context, announcer: Announcer) -> None:
        self._context = context
        self._nominations = context.ledger.nominations
        self._announcer = announcer
        self._pods = Turns()
        self._withdraw_at: dict[str, float] = {}

    def begin(self, nomination: Nomination, victims: Sequence[Pod], why: Mapping[str, Any]) -> None:
        """From here on the victims count as ours. `why` goes into the record of each eviction."""
        self._nominations.advance(nomination, Phase.EVICTING)
        self._context.writer.start(self._carry_out(nomination, victims, why))

    def publish_again(self, pod: Pod) -> None:
        """Any Error from a filter call makes the scheduler wipe nominatedNodeName."""
        if not self._pods.is_busy(pod.uid):
            self._context.writer.start(self._publish_quietly(pod))

    def withdraw_ended(self) -> None:
        """Clear each nomination that is over, for as long as its pod goes on showing it."""
        context, now = self._context, self._context.clock()
        earlier, self._withdraw_at = self._withdraw_at, {}
        for uid, ended in self._nominations.ended.items():
            if self._nominations.still_shows(uid):
                pod = context.ledger.pending[uid]
                is_ours = context.callers.active_mode(pod.spec.scheduler_name) is Mode.DECIDE
                due = earlier.get(uid, now)
                self._withdraw_at[uid] = due
                if (ended.ours or is_ours) and due <= now:
                    self._withdraw_at[uid] = now + REPUBLISH_AFTER
                    self.publish_again(pod)

    async def _carry_out(
        self, nomination: Nomination, victims: Sequence[Pod], why: Mapping[str, Any]
    ) -> None:
        context, nominees = self._context, list(nomination.nominees.values())
        # First, so that whoever takes over after a crash knows what the room is for.
        published = await asyncio.gather(*map(self._publish, nominees))
        if all(published) and self._is_wanted(nomination):
            context.metrics.preemptions.labels(Mode.DECIDE).inc()
            context.history.preempting(nominees[0], victims)
            gone = await self._evict_all(victims, nominees[0], nomination, why)
        else:
            gone = [False] * len(victims)
        if not self._nominations.is_current(nomination):
            return
        # Wait only for those that are really leaving. After that the pod may preempt afresh.
        if any(gone):
            staying = [victim.uid for victim, went in zip(victims, gone, strict=True) if not went]
            self._nominations.spare(nomination, staying)
            self._nominations.advance(nomination, Phase.WAITING)
        else:
            self._nominations.end(nomination, context.clock())

    async def _evict_all(
        self, victims: Sequence[Pod], preemptor: Pod, nomination: Nomination, why: Mapping[str, Any]
    ) -> list[bool]:
        """Whether each is leaving. Once a gang has lost a member, the rest are tried again."""
        broken: set[object] = set()
        gone: set[str] = set()
        left = victims
        for _ in range(ROUNDS_FOR_A_GANG):
            evictions = (self._evict(each, preemptor, nomination, why, broken) for each in left)
            outcomes = await asyncio.gather(*evictions)
            gone |= {victim.uid for victim in compress(left, outcomes)}
            halved = {gang_of(victim) for victim in victims if victim.uid in gone} - {None}
            left = [each for each in left if each.uid not in gone and gang_of(each) in halved]
            if not left:
                break
        return [victim.uid in gone for victim in victims]

    async def _evict(
        self,
        victim: Pod,
        preemptor: Pod,
        nomination: Nomination,
        why: Mapping[str, Any],
        broken: set[object],
    ) -> bool:
        """Whether the victim is leaving. `broken` has the gangs whose eviction has begun."""
        context, gang, tries = self._context, gang_of(victim), 0

        async def send() -> None:
            nonlocal tries
            # Half a gang is of no use to anyone, so the rest goes even if the room is not wanted.
            if not self._is_wanted(nomination) and gang not in broken:
                raise _NotWanted
            tries += 1
            broken.update([gang] if gang else [])
            await context.backend.evict(victim, preemptor)

        if victim.terminating:
            return True
        try:
            await context.writer.write(Lane.PREEMPT, send)
        except _NotWanted:
            return bool(tries)
        except KubeError as error:
            context.history.not_evicted(victim, preemptor, str(error))
            return False
        context.metrics.evictions.inc()
        context.history.evicted(victim, preemptor, why)
        self._announcer.preempted(victim, preemptor)
        return True

    def _is_wanted(self, nomination: Nomination) -> bool:
        placed = self._context.cluster.pods
        waiting = (uid not in placed for uid in nomination.nominees)
        return self._nominations.is_current(nomination) and any(waiting)

    async def _publish_quietly(self, pod: Pod) -> None:
        await self._publish(pod)

    async def _publish(self, pod: Pod) -> bool:
        """Make the pod show its nomination as it is when the write leaves, or that it has none."""
        context = self._context

        async def send() -> None:
            nomination, node = self._nominations.of(pod.uid), self._nominations.node_of(pod.uid)
            if nomination and node and nomination.should_show:
                await context.backend.nominate(pod, node, self._nominations.annotation(pod.uid))
            elif pod.uid in context.ledger.pending:
                await context.backend.nominate(pod, "", None)

        try:
            async with self._pods.take(pod.uid):
                await context.writer.write(Lane.PREEMPT, send)
        except KubeError as error:
            log.warning("cannot update a nomination", pod=pod.full_name, error=str(error))
            context.history.failed(pod.full_name, pod.uid, f"cannot update its nomination: {error}")
            return False
        return True


class _NotWanted(Exception):
    """The preemptor was placed or deleted while the eviction waited for its turn."""
