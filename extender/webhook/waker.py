"""Brings back a refused pod once it would fit, if the scheduler does not by itself.

The scheduler retries on its own watch, which can be ahead of ours, and it cannot see a reservation
end or a rule change. Either would leave the pod to its five-minute sweep.
"""

import asyncio
from enum import Enum, auto
from functools import partial

import structlog

from extender.actions.callers import Mode
from extender.actions.context import Context
from extender.actions.writer import Lane
from extender.cache.nodeset import NodeSet, union
from extender.kube.errors import KubeError
from extender.ledger.reservations import Stage
from extender.model.gang import gang_of, has_our_marks
from extender.model.pod import Pod
from extender.pacing import paced
from extender.rules.claims import needs_scheduler
from extender.rules.contract import RuleError
from extender.rules.user.runner import UserRule
from extender.webhook.placer import Placer
from extender.webhook.preemptor import Preemptor
from extender.webhook.waiters import Waiter, Waiters

# All in seconds.
ROUND = 0.25
GRACE = 1.0  # For the scheduler to retry by itself. It doubles with each wake-up of the same pod.
MAX_GRACE = 16.0
STANDBY_GRACE = 10.0  # If no scheduler calls us, the working replica may be about to wake it.
BETWEEN_WAKES = 0.02
# Re-checking many pods takes at most a tenth of the event loop.
WORK_SLICE, REST = 0.002, 0.018
REST_IN_A_SEARCH = 0.045
# How long a pod that our watch has never shown is kept in mind.
UNSEEN_FOR = 60.0

# Advise mode: after this many, the scheduler must have reasons of its own not to preempt.
WAKES_TO_PREEMPT = 8

log = structlog.get_logger()


class Prospect(Enum):
    """Whether a retry would get the pod somewhere."""

    YES = auto()
    NO = auto()
    ASK_AGAIN = auto()


class Waker:
    def __init__(
        self, context: Context, waiters: Waiters, placer: Placer, preemptor: Preemptor
    ) -> None:
        self._context = context
        self._ledger = context.ledger
        self._waiters = waiters
        self._placer = placer
        self._preemptor = preemptor
        self._next_wake_at = 0.0

    async def run(self) -> None:
        while True:
            await asyncio.sleep(ROUND)
            await self.make_round()

    async def make_round(self) -> None:
        context, waiters = self._context, self._waiters.by_uid
        uids = [*self._ledger.pending, *(waiters.keys() - self._ledger.pending.keys())]
        async for uid in paced(uids, work=WORK_SLICE, rest=REST, clock=context.clock):
            pod, waiter = self._ledger.pending.get(uid), waiters.get(uid)
            if pod and waiter:
                await self._check(pod, waiter)
            elif pod and pod.marked_unschedulable:
                if context.callers.serves(pod.spec.scheduler_name):
                    self._waiters.inherit(pod)
            elif waiter and (
                self._ledger.bound(uid) or context.clock() > waiter.refused_at + UNSEEN_FOR
            ):
                del waiters[uid]
        self._placer.forget_gangs_that_left()

    async def _check(self, pod: Pod, waiter: Waiter) -> None:
        """A pod is woken if it has prospects both before and after its grace."""
        context, version = self._context, self._ledger.version
        if waiter.wake_at is None:
            is_due = waiter.checked_version != version and (waiter.open or waiter.inherited)
        else:
            is_due = context.clock() >= waiter.wake_at
        if not is_due or context.feed.unready_reason():
            return
        prospect = await self._prospect(pod, waiter)
        waiter.checked_version = -1 if prospect is Prospect.ASK_AGAIN else version
        has_waited, waiter.wake_at = waiter.wake_at is not None, None
        if prospect is Prospect.NO and waiter.inherited:
            # Its attempts may go to another replica, so it is woken each time that it fits anew.
            waiter.open = True
        elif prospect is Prospect.YES and waiter.open:
            if has_waited:
                self._wake(pod, waiter)
            else:
                waiter.wake_at = context.clock() + self._grace(pod, waiter)

    def _grace(self, pod: Pod, waiter: Waiter) -> float:
        if waiter.inherited and not self._context.callers.active_mode(pod.spec.scheduler_name):
            return STANDBY_GRACE
        return min(GRACE * 2.0 ** min(waiter.wakes, 8), MAX_GRACE)

    async def _prospect(self, pod: Pod, waiter: Waiter) -> Prospect:
        context = self._context
        if pod.terminating or pod.spec.gated or not context.callers.serves(pod.spec.scheduler_name):
            return Prospect.NO
        if reservation := self._ledger.reservations.get(pod.uid):
            return Prospect.YES if reservation.stage is Stage.AWAITED else Prospect.ASK_AGAIN
        nodes = self._waiters.nodes_for(pod.uid)
        try:
            if waiter.mode is Mode.ADVISE:
                fits = not has_our_marks(pod) and context.engine.fits(pod, nodes)
            elif waiter.inherited and gang_of(pod) and needs_scheduler(pod, context.cluster):
                fits = True  # Its gang needs the scheduler to tell us which nodes would do.
            elif waiter.by_filter and self._placer.has_another_reason(pod, nodes, waiter.message):
                return Prospect.YES  # So that it says why it waits, now that the others have come.
            else:
                fits = self._placer.could_place(pod, nodes)
            if waiter.mode is Mode.ADVISE and not fits:
                nodes = self._where_the_scheduler_preempts(pod, waiter)
            if fits or not nodes:
                return Prospect.YES if fits else Prospect.NO
            if self._placer.is_resting(pod) or self._preemptor.is_resting(pod):
                return Prospect.ASK_AGAIN
            if self._ledger.nominations.is_waiting(pod.uid):
                return Prospect.NO
            victims = await self._preemptor.find_victims(pod, nodes, REST_IN_A_SEARCH)
            return Prospect.YES if victims else Prospect.NO
        except RuleError:
            return Prospect.NO

    def _where_the_scheduler_preempts(self, pod: Pod, waiter: Waiter) -> NodeSet:
        """On the nodes that its own filters reject, and it has none of the users' rules."""
        engine = self._context.engine
        nodes = engine.cluster.holding_pods_below(pod.priority) & engine.cluster.nodes.present
        if not nodes or waiter.wakes >= WAKES_TO_PREEMPT:
            return 0
        shared = {name for name, rule in engine.policy.predicates if not isinstance(rule, UserRule)}
        return union(r.nodes for r in engine.filter(pod, nodes).rejections if r.rule in shared)

    def _wake(self, pod: Pod, waiter: Waiter) -> None:
        waiter.wakes += 1
        waiter.open = False
        self._next_wake_at = max(self._next_wake_at + BETWEEN_WAKES, self._context.clock())
        self._context.writer.start(self._write(pod, waiter, self._next_wake_at))

    async def _write(self, pod: Pod, waiter: Waiter, at: float) -> None:
        context = self._context
        await asyncio.sleep(max(0, at - context.clock()))
        if self._waiters.by_uid.get(pod.uid) is not waiter or pod.uid not in self._ledger.pending:
            return  # It came back while it waited for its turn.
        try:
            await context.writer.write(Lane.WAKE, partial(context.backend.wake, pod))
            context.metrics.wakeups.inc()
        except KubeError as error:
            waiter.open, waiter.checked_version = True, -1
            log.warning("cannot wake a pod", pod=pod.full_name, error=str(error))
