"""Ends each hold whose time is up or whose reason is gone."""

import asyncio

from extender.actions.announcer import Announcer
from extender.actions.binder import Binder
from extender.actions.context import Context
from extender.actions.evictor import Evictor
from extender.engine.nominees import can_still_land
from extender.ledger.nominations import Nomination, Phase
from extender.ledger.reservations import Reservation
from extender.pacing import paced
from extender.rules.contract import RuleError

# All in seconds.
ROUND = 0.5
WORK_SLICE, REST = 0.002, 0.038  # A twentieth of the event loop.


class Upkeep:
    def __init__(
        self, context: Context, binder: Binder, evictor: Evictor, announcer: Announcer
    ) -> None:
        self._context = context
        self._ledger = context.ledger
        self._binder = binder
        self._evictor = evictor
        self._announcer = announcer
        self._being_read: set[Reservation] = set()

    async def keep_time(self) -> None:
        while True:
            await asyncio.sleep(ROUND)
            self.sweep()

    async def keep_reviewing(self) -> None:
        context, reviewed_version = self._context, -1
        while True:
            await asyncio.sleep(ROUND)
            if reviewed_version != self._ledger.version and not context.feed.unready_reason():
                reviewed_version, every = self._ledger.version, self._ledger.nominations
                async for nomination in paced(
                    every, work=WORK_SLICE, rest=REST, clock=context.clock
                ):
                    self.review(nomination)

    def sweep(self) -> None:
        """It waits for nothing, so a slow API server cannot delay an expiry."""
        context, held = self._context, len(self._ledger.reservations)
        for reservation in self._ledger.expire(context.clock()):
            if reservation not in self._being_read:
                self._being_read.add(reservation)
                context.writer.start(self._read(reservation))
        context.metrics.expired.inc(held - len(self._ledger.reservations))
        self._evictor.withdraw_ended()
        self._announcer.repair_conditions()

    def review(self, nomination: Nomination) -> None:
        """End a nomination that can no longer lead to its node."""
        context, nominations = self._context, self._ledger.nominations
        nominees = [nominee for nominee in nomination.nominees.values() if nominee.node_name]
        if not nominations.is_current(nomination) or nomination.phase is Phase.CHOSEN:
            return
        try:
            is_useful = can_still_land(context.engine, nominees, nominations.staying(nomination))
        except RuleError:
            is_useful = False
        if not is_useful:
            nominations.end(nomination, context.clock())

    async def _read(self, reservation: Reservation) -> None:
        try:
            await self._binder.settle(reservation, final=True)
        finally:
            self._being_read.discard(reservation)
