"""Writes what the scheduler would have: events, and a true PodScheduled condition."""

import asyncio
from collections import OrderedDict
from functools import partial
from typing import NamedTuple

import structlog

from extender.actions.context import Context
from extender.actions.writer import MAX_QUEUED, WIDTHS, Lane
from extender.kube.errors import KubeError
from extender.model.pod import Pod

# All in seconds. The scheduler may yet bind a pod that we placed, and then writes the event itself.
SCHEDULERS_CHANCE = 0.5
GIVE_WAY_TO_BINDS_FOR = 5.0
LULL = 0.05  # A pause between Bindings that is shorter than this does not end a burst.
STANDBY_PATIENCE = 10.0
POLL = 0.1

log = structlog.get_logger()


class _Event(NamedTuple):
    made: float
    pod: Pod
    reason: str
    message: str
    related: Pod | None = None


class Announcer:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._events: OrderedDict[tuple[str, str], _Event] = OrderedDict()
        self._repair_at: dict[str, float] = {}
        self._is_sending = False
        self._is_stopping = False

    def scheduled(self, pod: Pod, node: str) -> None:
        message = f"Successfully assigned {pod.full_name} to {node}"
        self._queue(_Event(self._context.clock(), pod, "Scheduled", message))

    def left_to_scheduler(self, uid: str) -> None:
        self._events.pop((uid, "Scheduled"), None)

    def preempted(self, victim: Pod, preemptor: Pod) -> None:
        message = f"Preempted by pod {preemptor.uid} on node {victim.node_name}"
        self._queue(_Event(self._context.clock(), victim, "Preempted", message, preemptor))

    def hurry(self) -> None:
        """The process is stopping, so events wait for nothing."""
        self._is_stopping = True

    def repair_conditions(self) -> None:
        """A scheduler that had already picked up a pod that we bound marks it as not scheduled."""
        context, now = self._context, self._context.clock()
        earlier, self._repair_at = self._repair_at, {}
        for uid in context.ledger.wrongly_marked:
            pod = context.cluster.pods[uid]
            if context.callers.serves(pod.spec.scheduler_name):
                is_active = context.callers.active_mode(pod.spec.scheduler_name)
                due = earlier.get(uid, now if is_active else now + STANDBY_PATIENCE)
                self._repair_at[uid] = due if due > now else now + STANDBY_PATIENCE
                if due <= now:
                    context.writer.start(self._repair(pod))

    def _queue(self, event: _Event) -> None:
        if len(self._events) >= MAX_QUEUED:
            self._context.metrics.dropped_events.inc()
            return
        self._events[event.pod.uid, event.reason] = event
        if not self._is_sending:
            self._is_sending = True
            self._context.writer.start(self._send_all())

    async def _send_all(self) -> None:
        while self._events:
            await asyncio.gather(*(self._send_those_due() for _ in range(WIDTHS[Lane.EVENT])))
            await asyncio.sleep(POLL if self._events else 0)
        self._is_sending = False

    async def _send_those_due(self) -> None:
        context = self._context
        while self._events and self._is_due(next(iter(self._events.values()))):
            _, event = self._events.popitem(last=False)
            try:
                await context.writer.write(Lane.EVENT, partial(self._send, event))
            except KubeError as error:
                context.metrics.dropped_events.inc()
                log.warning("cannot record an event", pod=event.pod.full_name, error=str(error))

    async def _send(self, event: _Event) -> None:
        age = self._context.clock() - event.made
        await self._context.backend.announce(
            event.pod, event.reason, event.message, event.related, age
        )

    def _is_due(self, event: _Event) -> bool:
        now, newest = self._context.clock(), next(reversed(self._events.values()))
        is_binding = self._context.writer.queued[Lane.BIND] or now < newest.made + LULL
        wait = GIVE_WAY_TO_BINDS_FOR if is_binding else SCHEDULERS_CHANCE
        return self._is_stopping or now >= event.made + wait

    async def _repair(self, pod: Pod) -> None:
        context = self._context
        try:
            await context.writer.write(Lane.WAKE, partial(context.backend.mark_scheduled, pod))
            context.metrics.repairs.inc()
        except KubeError as error:
            log.warning("cannot repair a condition", pod=pod.full_name, error=str(error))
