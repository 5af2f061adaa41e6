"""The four verbs. Nothing runs between two awaits, so a decision and its reservation are one."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from enum import StrEnum
from itertools import repeat
from typing import NamedTuple

import structlog

from extender.actions.backend import Backend, Failure
from extender.actions.binder import BindCall, Binder
from extender.actions.preemptor import Preemptor, Victims
from extender.cache.nodes import Offer
from extender.cache.nodeset import NodeSet, without
from extender.engine.builtin import VOLUME_BINDING
from extender.engine.pipeline import Engine
from extender.engine.policy import Policy
from extender.engine.verdict import Verdict
from extender.feed.feed import Feed
from extender.kube.errors import KubeError
from extender.ledger.ledger import Ledger
from extender.model.node import Node
from extender.model.pod import Pod
from extender.rules.claims import awaits_provisioning
from extender.rules.contract import RuleError
from extender.telemetry.history import History, Outcome
from extender.telemetry.metrics import MeasuredEngine, Metrics
from extender.webhook.bind_order import BindOrder
from extender.webhook.waker import Waker

REASON_UNKNOWN_NODE = "node(s) were not yet known to the extender"

# Seconds for which a reservation waits for its bind. The scheduler waits 600 for a volume.
HOLD = 30.0
HOLD_FOR_PROVISIONING = 630.0
SWEEP_EVERY = 0.5

log = structlog.get_logger()


class Mode(StrEnum):
    ADVISE = "advise"
    DECIDE = "decide"


class Call(NamedTuple):
    pod: Pod
    names: list[str]
    nodes: Sequence[Node] = ()
    """If the scheduler sent whole nodes, these are judged in place of the cache's."""


class Filtered(NamedTuple):
    names: list[str]
    failed: Mapping[str, str] = {}
    unresolvable: Mapping[str, str] = {}


class Scheduler:
    """Each verb raises Failure when it cannot answer. That no node fits is an answer."""

    def __init__(self, ledger: Ledger, policy: Policy, feed: Feed, backend: Backend) -> None:
        self.ledger = ledger
        self.feed = feed
        self.history = History()
        self.metrics = metrics = Metrics()
        # Where the scheduler has checked volumes, its view counts: it knows what it has promised.
        trusting = MeasuredEngine(ledger.cluster, policy.without_predicate(VOLUME_BINDING), metrics)
        self.engines: dict[Mode, Engine] = {
            Mode.ADVISE: MeasuredEngine(ledger.cluster, policy, metrics),
            Mode.DECIDE: trusting,
        }
        self.binder = Binder(ledger, trusting, feed, backend, metrics)
        self.preemptor = Preemptor(ledger, trusting, backend, self.history, metrics)
        self.waker = Waker(ledger, feed, backend, metrics)
        self._bind_order = BindOrder()
        self._last_reasons: tuple[Offer, Verdict, dict[str, str]] | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Feed the cache, end reservations and wake pods for the length of a block."""
        async with asyncio.TaskGroup() as group:
            chores = (self.feed.run(), self.waker.run(), self._sweep())
            tasks = [group.create_task(chore) for chore in chores]
            try:
                yield
                await self.preemptor.finish()
            finally:
                for task in tasks:
                    task.cancel()

    async def filter(self, call: Call, mode: Mode) -> Filtered:
        pod = call.pod
        if mode is Mode.ADVISE:
            await self._bind_order.wait(pod.uid)
        self.waker.came_back(pod.uid)
        try:
            with self._answering(pod), self.ledger.cluster.supposing(nodes=call.nodes):
                return self._filter(call, mode)
        except Failure as failure:
            self.history.add(pod.full_name, Outcome.FAILED, message=str(failure))
            self._refused(pod, self.ledger.cluster.nodes.present, mode)
            raise

    def prioritize(self, call: Call, mode: Mode) -> list[int]:
        """A grade from 0 to 10 for each name, in order."""
        cluster = self.ledger.cluster
        with self._answering(call.pod), cluster.supposing(nodes=call.nodes, removed=[call.pod]):
            offer = cluster.nodes.offer(call.names)
            grades = self.engines[mode].grades(call.pod, offer.nodes)
            by_index = grades.to_bytes(len(cluster.nodes.slots) + 1)  # Unknown names get the last.
            return [by_index[index] for index in offer.indexes]

    def preempt(self, pod: Pod, proposed: Mapping[str, list[str]]) -> dict[str, Victims]:
        cluster = self.ledger.cluster
        accepted: dict[str, Victims] = {}
        try:
            with self._answering(pod), cluster.supposing(removed=[pod]):
                accepted = self.preemptor.review(pod, proposed)
        finally:
            refusal = self.waker.refusals.get(pod.uid)
            if not accepted and not (refusal and refusal.open):
                offered = cluster.nodes.offer(list(proposed)).nodes
                self.waker.refused(pod, without(cluster.nodes.present, offered), self._may_preempt)
        return accepted

    async def bind(self, call: BindCall, mode: Mode) -> None:
        arrived = time.monotonic()
        self._bind_order.arrived(call.key)
        name, pod = f"{call.namespace}/{call.name}", None
        try:
            pod = await self.binder.find_pod(call)
            await self.binder.bind(pod, call.node, arrived)
        except (Failure, KubeError, RuleError) as error:
            log.warning(
                "bind failed",
                pod=name,
                node=call.node,
                error=str(error),
                exc_info=isinstance(error, RuleError),
            )
            self.history.add(name, Outcome.FAILED, node=call.node, message=str(error))
            if pod:
                self._refused(pod, self.ledger.cluster.nodes.present, mode)
            raise Failure(str(error)) from error
        log.debug("bound", pod=name, node=call.node)
        self.history.add(name, Outcome.BOUND, node=call.node)

    @contextmanager
    def _answering(self, pod: Pod) -> Iterator[None]:
        if reason := self.feed.unready_reason():
            raise Failure(reason)
        try:
            yield
        except RuleError as error:
            log.exception("a rule failed", pod=pod.full_name, error=str(error))
            raise Failure(str(error)) from error

    def _filter(self, call: Call, mode: Mode) -> Filtered:
        pod, ledger, engine = call.pod, self.ledger, self.engines[mode]
        if bound := ledger.bound(pod.uid):
            # The scheduler gave up on a bind that went through. Repeating that one succeeds.
            if bound.node_name not in call.names:
                raise Failure(f"pod {pod.full_name} is already bound")
            return Filtered([bound.node_name])
        self._start_afresh(pod)
        offer = ledger.cluster.nodes.offer(call.names)
        # A volume is tied to its node before bind, so a refusal then would strand the pod.
        is_slow = awaits_provisioning(pod, ledger.cluster)
        with self.metrics.schedule_seconds.time():
            verdict = engine.filter(pod, offer.nodes)
            verdict.raise_failures()
            node = None
            if verdict.feasible and (mode is Mode.DECIDE or is_slow):
                node = ledger.cluster.nodes.get(engine.choose(pod, verdict).node)
        if node:
            self.binder.reserve(pod, node, HOLD_FOR_PROVISIONING if is_slow else HOLD)
            if mode is Mode.DECIDE:
                return Filtered([node.name])
            return self._report(call, offer, verdict, mode)._replace(names=[node.name])
        if verdict.feasible:
            self.binder.remember(pod)
            self._bind_order.expect(pod.uid)
        else:
            self._no_node_fits(pod, offer, verdict, mode)
        return self._report(call, offer, verdict, mode)

    def _no_node_fits(self, pod: Pod, offer: Offer, verdict: Verdict, mode: Mode) -> None:
        self._refused(pod, offer.nodes, mode)
        message = verdict.message(offer.nodes.bit_count() + len(offer.unknown))
        self.history.add(pod.full_name, Outcome.UNSCHEDULABLE, message=message)
        for rule in {rejection.rule for rejection in verdict.rejections}:
            self.metrics.rule_refusals.labels(rule).inc()
        if mode is Mode.DECIDE and not offer.unknown:  # A node that we lack may have room.
            self.preemptor.make_room(pod, offer.nodes)

    def _start_afresh(self, pod: Pod) -> None:
        reservation = self.ledger.reservations.get(pod.uid)
        if reservation and reservation.pinned:
            raise Failure(f"an earlier bind of pod {pod.full_name} is not settled yet")
        self.ledger.release(pod.uid)
        if self.ledger.nominations.is_victim(pod.uid):
            raise Failure(f"pod {pod.full_name} is being preempted")
        self.ledger.nominations.notice(pod)

    def _report(self, call: Call, offer: Offer, verdict: Verdict, mode: Mode) -> Filtered:
        failed = self._reasons(offer, verdict)
        if mode is Mode.DECIDE:
            return Filtered([], failed)
        names = [name for name in call.names if name not in failed] if failed else call.names
        # The scheduler's preemption cannot cure what only we reject, and spins if asked to try.
        unresolvable = failed
        if self.ledger.nominations.is_waiting(call.pod, time.monotonic()):
            # But calling the nominated node unresolvable would start a second preemption.
            unresolvable = failed.copy()
            unresolvable.pop(self.ledger.nominations.node_of(call.pod), None)
        return Filtered(names, failed, unresolvable)

    def _reasons(self, offer: Offer, verdict: Verdict) -> dict[str, str]:
        """Stuck replicas come one after another, and get the same thousands of entries."""
        # The same Offer object means that no node has come or gone, so sets name the same nodes.
        if (
            self._last_reasons
            and self._last_reasons[0] is offer
            and self._last_reasons[1] == verdict
        ):
            return self._last_reasons[2]
        failed = dict.fromkeys(offer.unknown, verdict.refusal or REASON_UNKNOWN_NODE)
        for message, nodes in verdict.by_message().items():
            failed.update(zip(self.ledger.cluster.nodes.names(nodes), repeat(message)))
        self._last_reasons = (offer, verdict, failed)
        return failed

    def _refused(self, pod: Pod, offered: NodeSet, mode: Mode) -> None:
        prospect = self._may_fit_or_preempt if mode is Mode.DECIDE else self.engines[mode].fits
        self.waker.refused(pod, without(self.ledger.cluster.nodes.present, offered), prospect)

    def _may_fit_or_preempt(self, pod: Pod, nodes: NodeSet) -> bool | None:
        return self.engines[Mode.DECIDE].fits(pod, nodes) or self._may_preempt(pod, nodes)

    def _may_preempt(self, pod: Pod, nodes: NodeSet) -> bool | None:
        if self.ledger.nominations.is_waiting(pod, time.monotonic()):
            return False
        return None if self.preemptor.is_resting(pod) else bool(self.preemptor.search(pod, nodes))

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_EVERY)
            held = len(self.ledger.reservations)
            overdue = self.ledger.expire(time.monotonic())
            self.metrics.expired.inc(held - len(self.ledger.reservations))
            await asyncio.gather(*(self.binder.settle(r, final=True) for r in overdue))
