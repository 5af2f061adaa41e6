"""Writes Bindings, and keeps each pod's room reserved until its outcome is known."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial

from extender.actions.backend import Failure
from extender.actions.context import Context
from extender.actions.writer import Lane, Turns
from extender.cache.nodes import NodeState
from extender.engine.nominees import nominations_lifted
from extender.engine.verdict import Verdict
from extender.kube.errors import ApiError, KubeError, Unreachable
from extender.ledger.reservations import WRITE_TIMEOUT, Reservation, Stage
from extender.model.frozen import FrozenMap
from extender.model.pod import Pod
from extender.rules.contract import RuleError

BIND_ERRORS = (Failure, KubeError, RuleError)
DOUBT_POLL = 0.02


class Binder:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._ledger = context.ledger
        self._pods = Turns()
        self._nodes = Turns()

    async def bind(self, pod: Pod, node: str, offered: Verdict | None, send_by: float) -> None:
        """Do as the scheduler asks. Raises one of BIND_ERRORS unless the pod ends up on that node.

        `offered` is what filter answered, if the scheduler chose among several nodes.
        """
        async with self._pods.take(pod.uid):
            reservation = self._ledger.reservations.get(pod.uid)
            if reservation and reservation.stage is Stage.IN_DOUBT:
                await self.settle(reservation, final=False)
                reservation = self._ledger.reservations.get(pod.uid)
            if bound_to := self._bound_to(pod):
                if bound_to != node:
                    raise Failure(f"pod {pod.full_name} is already bound to another node")
                return
            if reservation and reservation.pinned:
                raise Failure(f"an earlier bind of pod {pod.full_name} is not settled yet")
            if not reservation or reservation.node != node:
                reservation = self._reserve(pod, node, offered)
            await self._write(reservation, send_by, ahead=False)

    async def bind_ahead(self, reservation: Reservation, send_by: float) -> bool:
        """Bind a pod that the scheduler has not asked about. False if it has meanwhile."""
        async with self._pods.take(reservation.pod.uid):
            if not self._ledger.is_current(reservation) or reservation.stage is not Stage.AWAITED:
                return False
            await self._write(reservation, send_by, ahead=True)
            return True

    async def settle(self, reservation: Reservation, *, final: bool) -> None:
        """Ask what became of a Binding. An unbound pod frees its room only if that is `final`."""
        ledger, sent, stage = self._ledger, reservation.pod, reservation.stage
        try:
            pod = await self._context.backend.read_pod(sent.namespace, sent.name)
        except KubeError:
            return
        if not ledger.is_current(reservation) or reservation.stage is not stage:
            return
        if not pod or pod.uid != sent.uid or pod.finished:
            ledger.release(sent.uid)
        elif pod.node_name:
            # Still a reservation: only the watch, which will also report its deletion, may add it.
            ledger.revise(reservation, reservation.placement._replace(pod=pod, node=pod.node_name))
            ledger.advance(reservation, Stage.WRITTEN, self._context.clock())
        elif final:
            ledger.write_failed(reservation, self._context.clock())

    def _bound_to(self, pod: Pod) -> str:
        reservation = self._ledger.reservations.get(pod.uid)
        if reservation and reservation.stage is Stage.WRITTEN:
            return reservation.node
        return (self._ledger.bound(pod.uid) or pod).node_name

    def _reserve(self, pod: Pod, node: str, offered: Verdict | None) -> Reservation:
        context = self._context
        self._ledger.release(pod.uid)
        with context.metrics.reserve_seconds.time():
            state = self._checked_node(pod, node)
            feasible = (offered.feasible if offered else 0) & context.cluster.nodes.present
            verdict = Verdict(feasible | state.bit, offered.rejections if offered else [])
            placement = context.engine.choose(pod, verdict, state)
            return self._ledger.commit([placement], Stage.HELD, context.clock())[0]

    def _checked_node(self, pod: Pod, node: str) -> NodeState:
        self._refuse_if_unsafe(pod)
        state = self._ledger.cluster.nodes.get(node)
        if not state:
            raise Failure(f"node {node} is not known to the extender")
        verdict = self._context.engine_for_offered(pod).filter(pod, state.bit)
        verdict.raise_failures()
        if not verdict.feasible:
            raise Failure(f"the pod no longer fits node {node}: {', '.join(verdict.by_reason())}")
        return state

    def _refuse_if_unsafe(self, pod: Pod) -> None:
        if self._ledger.nominations.is_victim(pod.uid):
            raise Failure(f"pod {pod.full_name} is being preempted")
        if reason := self._context.feed.unready_reason():
            raise Failure(reason)

    async def _write(self, reservation: Reservation, send_by: float, *, ahead: bool) -> None:
        # A read may move the reservation, to the node where someone else has bound the pod.
        context, ledger, node = self._context, self._ledger, reservation.node
        ledger.advance(reservation, Stage.WRITING, context.clock())
        is_annotated = bool(reservation.placement.annotations)
        try:
            async with self._turn_at(node, send_by) if is_annotated else nullcontext():
                send = partial(self._send, reservation, send_by)
                await context.writer.write(Lane.BIND, send, send_by)
            ledger.advance(reservation, Stage.WRITTEN, context.clock())
        except (Failure, RuleError):
            if ledger.is_current(reservation):
                ledger.release(reservation.pod.uid)
            raise
        except KubeError as error:
            await self._recover(reservation, error)
            if self._bound_to(reservation.pod) != node:
                raise
        finally:
            if reservation.stage is Stage.WRITING:  # Interrupted: it must not stay pinned for good.
                ledger.advance(reservation, Stage.IN_DOUBT, context.clock())
        context.history.placed(reservation.placement, ahead=ahead)

    @asynccontextmanager
    async def _turn_at(self, node: str, send_by: float) -> AsyncIterator[None]:
        """A device plugin may match annotations to pods by their order of arrival at the node."""
        async with self._nodes.take(node):
            while self._may_still_arrive_at(node):
                if self._context.clock() >= send_by:
                    raise Unreachable(f"an earlier bind to {node} is not settled yet", sent=False)
                await asyncio.sleep(DOUBT_POLL)
            yield

    def _may_still_arrive_at(self, node: str) -> bool:
        state = self._ledger.cluster.nodes.get(node)
        held = filter(None, map(self._ledger.reservations.get, state.pods if state else ()))
        return any(each.stage is Stage.IN_DOUBT and each.placement.annotations for each in held)

    async def _send(self, reservation: Reservation, send_by: float) -> None:
        """The last checks are made here, since a Binding may have waited long for its turn."""
        context, pod = self._context, reservation.pod
        if not self._ledger.is_current(reservation):
            raise Failure(f"pod {pod.full_name} is no longer pending")
        self._refuse_if_unsafe(pod)
        # Annotations may hold the time, so they are made afresh too.
        if self._ledger.needs_checking(reservation) or reservation.placement.annotations:
            with context.cluster.supposing(removed=[pod]):
                annotations = self._check_again(pod, reservation.node)
            self._ledger.revise(
                reservation, reservation.placement._replace(annotations=annotations)
            )
        with context.metrics.bind_seconds.time():
            await context.backend.bind(
                reservation.placement, send_by=send_by, timeout=WRITE_TIMEOUT
            )

    def _check_again(self, pod: Pod, node: str) -> FrozenMap[str]:
        """Gives the annotations for a reserved pod, or raises Failure if it no longer fits."""
        cluster, engine = self._context.cluster, self._context.engine
        with suppress(Failure):
            return engine.annotations(pod, self._checked_node(pod, node))
        # A later nominee chose its victims with this pod in place. While they are still there,
        # the node only looks too full.
        with nominations_lifted(cluster, list(cluster.nominees.values())):
            return engine.annotations(pod, self._checked_node(pod, node))

    async def _recover(self, reservation: Reservation, error: KubeError) -> None:
        now = self._context.clock()
        status = error.status if isinstance(error, ApiError) else None
        never_sent = isinstance(error, Unreachable) and not error.sent
        if never_sent or (status and status < 500 and status != 409):
            self._ledger.write_failed(reservation, now)
            return
        self._ledger.advance(reservation, Stage.IN_DOUBT, now)
        # A gateway's error, like a timeout, leaves the write on its way. The server's own does not.
        await self.settle(reservation, final=status not in (None, 502, 504))
