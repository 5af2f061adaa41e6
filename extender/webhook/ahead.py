"""Places the scheduler's other pending pods while it waits for our answer about one.

The scheduler picks up no pod while a filter call is open, so only then can we bind pods without
racing it. And only the scheduler that holds the Lease calls, so a standby does nothing.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress

import structlog

from extender.actions.announcer import Announcer
from extender.actions.binder import BIND_ERRORS, Binder
from extender.actions.context import Context
from extender.engine.decision import Refusal
from extender.ledger.reservations import Reservation, Stage
from extender.model.gang import gang_of
from extender.model.pod import Pod
from extender.rules.contract import RuleError
from extender.webhook.ahead_queue import AheadQueue, may_go_ahead
from extender.webhook.placer import Placer
from extender.webhook.preemptor import Preemptor
from extender.webhook.waiters import Waiters

# All in seconds. The scheduler waits 5 for our answer.
PLACE_FOR = 1.0
ANSWER_WITHIN = 3.0
SHOWN_WITHIN = 0.25
SEND_WITHIN = 10.0  # Less than the Lease lasts, so nothing is sent once another replica has it.
WORK_SLICE = 0.005
POLL = 0.002

# Deciding many pods in a row is quicker than deciding one after each Binding that lands.
MOST_OUTSTANDING, REFILL_AT = 64, 32
MAX_FAILED_WRITES = 3  # After that a gang's member is left to the scheduler, which backs off.

log = structlog.get_logger()


class Ahead:
    def __init__(
        self,
        context: Context,
        waiters: Waiters,
        placer: Placer,
        preemptor: Preemptor,
        binder: Binder,
        announcer: Announcer,
    ) -> None:
        self._context = context
        self._ledger = context.ledger
        self._placer = placer
        self._preemptor = preemptor
        self._binder = binder
        self._announcer = announcer
        self._queues: dict[str, AheadQueue] = defaultdict(lambda: AheadQueue(context, waiters))
        self._binding: dict[Reservation, asyncio.Task[None]] = {}
        self._landed = asyncio.Event()

    async def run(self, caller: Pod, *, room_has_opened: bool) -> None:
        """Returns at once if no other pod is waiting.

        `room_has_opened` says that the caller had been refused before, and has now been placed.
        """
        context, name = self._context, caller.spec.scheduler_name
        queue, started = self._queues[name], context.clock()
        sent = self._send_awaited(name)
        queue.begin(caller, retry_refused=room_has_opened)
        has_left_one, yield_at = False, started + WORK_SLICE
        while context.clock() < started + PLACE_FOR and not context.feed.unready_reason():
            if len(self._binding) >= MOST_OUTSTANDING:
                await self._until_outstanding(REFILL_AT, started + PLACE_FOR)
                continue
            if not (pod := queue.pop()):
                if not self._binding:
                    break
                await self._until_outstanding(len(self._binding) - 1, started + PLACE_FOR)
                continue
            reservation = await self._place(pod, queue)
            if reservation and reservation.in_gang:
                sent += self._send_awaited(name)
            elif reservation and (has_left_one or pod.marked_unschedulable):
                sent.append(self._send(reservation))
            elif reservation:
                # The scheduler takes this one next, which gives its watch time to show the others.
                has_left_one = True
            if context.clock() > yield_at:
                await asyncio.sleep(0)
                yield_at = context.clock() + WORK_SLICE
        if sent:
            await self._until_shown(sent, started + ANSWER_WITHIN)

    async def _place(self, pod: Pod, queue: AheadQueue) -> Reservation | None:
        context, nodes = self._context, self._context.cluster.nodes.present
        try:
            outcome = self._placer.place(pod, nodes, context.engine)
            if not isinstance(outcome, Refusal):
                return outcome
            # Before pods of lower priority take more of the room.
            if await self._preemptor.make_room(pod, nodes) and not gang_of(pod):
                return None
        except RuleError:
            pass  # The scheduler brings the pod itself, and is told the error then.
        queue.skip_those_like(pod)
        return None

    def _send_awaited(self, scheduler_name: str) -> list[Reservation]:
        """Gangs' members, and a pod that was left to the scheduler which it did not bring."""
        return [
            self._send(reservation)
            for reservation in list(self._ledger.reservations.values())
            if reservation.stage is Stage.AWAITED
            and reservation.pod.spec.scheduler_name == scheduler_name
            and reservation not in self._binding
            and reservation.failed_writes < MAX_FAILED_WRITES
            and may_go_ahead(reservation.pod, self._context)
        ]

    def _send(self, reservation: Reservation) -> Reservation:
        self._binding[reservation] = self._context.writer.start(self._bind(reservation))
        return reservation

    async def _bind(self, reservation: Reservation) -> None:
        context, pod = self._context, reservation.pod
        try:
            if await self._binder.bind_ahead(reservation, context.clock() + SEND_WITHIN):
                context.metrics.placed_ahead.inc()
                self._announcer.scheduled(pod, reservation.node)
        except BIND_ERRORS as error:
            # The pod is still in the scheduler's queue, which brings it in its turn.
            log.warning("bind failed", pod=pod.full_name, node=reservation.node, error=str(error))
            context.history.failed(pod.full_name, pod.uid, str(error), reservation.node)
        finally:
            del self._binding[reservation]
            self._landed.set()

    async def _until_outstanding(self, at_most: int, deadline: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(max(POLL, deadline - self._context.clock())):
                while len(self._binding) > at_most:
                    self._landed.clear()
                    await self._landed.wait()

    async def _until_shown(self, sent: list[Reservation], deadline: float) -> None:
        """Once our watch has shown the Bindings, the scheduler's very likely has too."""
        clock = self._context.clock
        await self._until_outstanding(0, deadline)
        deadline = min(deadline, clock() + SHOWN_WITHIN)
        while sent and clock() < deadline:
            if self._ledger.is_current(sent[-1]) and sent[-1].stage is Stage.WRITTEN:
                await asyncio.sleep(POLL)
            else:
                sent.pop()
