"""The four verbs, and the parts that work behind them."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress

import structlog

from extender.actions.announcer import Announcer
from extender.actions.backend import Backend, Failure
from extender.actions.binder import BIND_ERRORS, Binder
from extender.actions.callers import Mode
from extender.actions.context import Context
from extender.actions.evictor import Evictor
from extender.engine.policy import Policy
from extender.feed.feed import Feed
from extender.ledger.ledger import Ledger
from extender.model.pod import Pod
from extender.pacing import Clock
from extender.rules.contract import RuleError
from extender.rules.predicates import probe
from extender.webhook.ahead import Ahead
from extender.webhook.bind_order import BindOrder
from extender.webhook.calls import BindCall, Call, Filtered
from extender.webhook.filtering import Filtering
from extender.webhook.gang_turns import GangTurns
from extender.webhook.placer import Placer
from extender.webhook.preemptor import Preemptor
from extender.webhook.upkeep import Upkeep
from extender.webhook.victim_review import VictimReview, Victims
from extender.webhook.waiters import Waiters
from extender.webhook.waker import Waker

# In seconds. The scheduler gives up on a call after 5, and then undoes its volume and device work,
# so a Binding must not leave later than that.
SEND_WITHIN = 4.0
FINISH_WITHIN = 10.0

log = structlog.get_logger()


class Scheduler:
    """Each verb raises Failure when it cannot answer. That no node fits is an answer."""

    def __init__(
        self,
        ledger: Ledger,
        policy: Policy,
        feed: Feed,
        backend: Backend,
        scheduler_name: str = "default-scheduler",
        clock: Clock = time.monotonic,
    ) -> None:
        self.context = context = Context(ledger, policy, feed, backend, scheduler_name, clock)
        self.ledger, self.feed = ledger, feed
        self.history, self.metrics = context.history, context.metrics
        self.waiters = waiters = Waiters(context)
        self._binder, self._announcer = Binder(context), Announcer(context)
        evictor, placer = Evictor(context, self._announcer), Placer(context, waiters)
        preemptor = Preemptor(context, waiters, placer, evictor)
        self.upkeep = Upkeep(context, self._binder, evictor, self._announcer)
        self.waker = Waker(context, waiters, placer, preemptor)
        self._turns = GangTurns(context, waiters, placer)
        self._filtering = Filtering(context, waiters, placer, preemptor, evictor, self.upkeep)
        self._ahead = Ahead(context, waiters, placer, preemptor, self._binder, self._announcer)
        self._victim_review = VictimReview(context, waiters)
        self._bind_order = BindOrder()

    @property
    def policy(self) -> Policy:
        return self.context.engine.policy

    def use(self, policy: Policy) -> None:
        """Swap the rules. Reservations stay, and are checked by the new rules at bind."""
        self.context.use(policy)
        self.ledger.observe_outside_change()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Feed the cache, end holds and wake pods for the length of a block."""
        chores = (
            self.feed.run,
            self.waker.run,
            self.upkeep.keep_time,
            self.upkeep.keep_reviewing,
            self._turns.run,
        )
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(chore()) for chore in chores]
            try:
                yield
                self._announcer.hurry()
                with suppress(TimeoutError):
                    async with asyncio.timeout(FINISH_WITHIN):
                        await self.context.writer.finish()
            finally:
                for task in tasks:
                    task.cancel()

    async def filter(self, call: Call, mode: Mode, *, ahead: bool = False) -> Filtered:
        """With `ahead`, the scheduler's other pending pods are placed before the answer."""
        pod = call.pod
        self.context.callers.heard(pod.spec.scheduler_name, mode)
        if mode is Mode.ADVISE:
            await self._bind_order.wait(pod.uid)
        was_refused = pod.uid in self.waiters.by_uid
        self.waiters.came_back(pod.uid)
        try:
            with self._answering(pod):
                if mode is Mode.ADVISE:
                    filtered = self._filtering.advise(call)
                else:
                    filtered = await self._filtering.decide(call)
        except Failure as failure:
            self.history.failed(pod.full_name, pod.uid, str(failure))
            self.waiters.refused(pod, self.ledger.cluster.nodes.present, mode, str(failure))
            raise
        if pod.uid in self._filtering.advised:
            self._bind_order.expect(pod.uid)
        if probe.ANNOTATION in pod.annotations:
            # Anyone may create a probe pod, so it does not get the errors, which may quote others.
            failed = probe.with_failures(filtered.failed, list(self.metrics.failures()))
            filtered = Filtered(filtered.names, failed, failed if filtered.unresolvable else {})
        if ahead:
            await self._ahead.run(pod, room_has_opened=was_refused and bool(filtered.names))
        return filtered

    def prioritize(self, call: Call) -> list[int]:
        """A grade from 0 to 10 for each name, in order."""
        cluster = self.ledger.cluster
        with self._answering(call.pod), cluster.supposing(nodes=call.nodes, removed=[call.pod]):
            offer = cluster.nodes.offer(call.names)
            grades = self.context.engine.grades(call.pod, offer.nodes)
            by_index = grades.to_bytes(len(cluster.nodes.slots) + 1)  # Unknown names get the last.
            return [by_index[index] for index in offer.indexes]

    async def preempt(self, pod: Pod, proposed: Mapping[str, list[str]]) -> dict[str, Victims]:
        nominations, accepted = self.ledger.nominations, dict[str, Victims]()
        self.context.callers.heard(pod.spec.scheduler_name, Mode.ADVISE)
        try:
            with self._answering(pod):
                nominations.notice(pod)
                if nomination := nominations.of(pod.uid):
                    self.upkeep.review(nomination)
                accepted = await self._victim_review.review(pod, proposed)
        finally:
            if not accepted:
                self.waiters.refused_victims(pod, list(proposed))
        return accepted

    async def bind(self, call: BindCall, mode: Mode) -> None:
        send_by = self.context.clock() + SEND_WITHIN
        self._bind_order.arrived(call.key)
        name, pod = f"{call.namespace}/{call.name}", None
        advised = self._filtering.advised.pop(call.key, None)
        try:
            pod = await self._find_pod(call, advised.pod if advised else None)
            await self._binder.bind(pod, call.node, advised.verdict if advised else None, send_by)
        except BIND_ERRORS as error:
            log.warning("bind failed", pod=name, node=call.node, error=str(error))
            self.history.failed(name, call.key, str(error), call.node)
            if pod:
                self.waiters.refused(pod, self.ledger.cluster.nodes.present, mode, str(error))
            raise Failure(str(error)) from error
        self._announcer.left_to_scheduler(pod.uid)

    async def _find_pod(self, call: BindCall, advised: Pod | None) -> Pod:
        """Does not wait if the pod is known, so that its room is reserved as the bind arrives."""
        reservation = self.ledger.reservations.get(call.key)
        pod = reservation.pod if reservation else self.ledger.bound(call.key)
        pod = pod or advised or self.ledger.pending.get(call.key)
        pod = pod or await self.context.backend.read_pod(call.namespace, call.name)
        if not pod or (pod.namespace, pod.name) != call[:2] or call.uid not in ("", pod.uid):
            raise Failure(f"pod {call.namespace}/{call.name} was not found with that UID")
        return pod

    @contextmanager
    def _answering(self, pod: Pod) -> Iterator[None]:
        if reason := self.feed.unready_reason():
            raise Failure(reason)
        if pod.uid in self.ledger.departed:
            raise Failure(f"pod {pod.full_name} has been deleted")
        try:
            yield
        except RuleError as error:  # The rule's statistics have counted and logged it.
            raise Failure(str(error)) from error
