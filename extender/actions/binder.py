"""Writes Bindings, and keeps each pod's room reserved until its outcome is known."""

import asyncio
import time
from collections import OrderedDict
from typing import NamedTuple

from extender.actions.backend import Backend, Failure
from extender.cache.nodes import NodeState
from extender.engine.pipeline import Engine
from extender.feed.feed import Feed
from extender.kube.errors import ApiError, KubeError, Unreachable
from extender.ledger.ledger import Ledger, Reservation, Stage
from extender.model.meta import uid_or_name
from extender.model.pod import Pod
from extender.telemetry.metrics import Metrics

# All in seconds. The scheduler gives up on a call after 5, and then undoes its volume and device
# work, so a Binding must not leave later than that.
SEND_WITHIN = 4.0
WRITE_TIMEOUT = 10.0
# After this the API server has abandoned the write too, and a read of the pod is the last word.
DOUBT = WRITE_TIMEOUT + 2.0
READ_AGAIN = 2.0
CONFIRM_WITHIN = 30.0

MAX_REMEMBERED_PODS = 10_000


class BindCall(NamedTuple):
    namespace: str
    name: str
    uid: str
    """May be empty in a request written by hand."""
    node: str

    @property
    def key(self) -> str:
        return uid_or_name(self.uid, self.namespace, self.name)


class Binder:
    def __init__(
        self, ledger: Ledger, engine: Engine, feed: Feed, backend: Backend, metrics: Metrics
    ) -> None:
        self._ledger = ledger
        self._engine = engine
        self._feed = feed
        self._backend = backend
        self._metrics = metrics
        self._filtered: OrderedDict[str, Pod] = OrderedDict()
        self._writes: dict[str, asyncio.Event] = {}

    def remember(self, pod: Pod) -> None:
        """A bind request carries no pod, and our watch may not have seen it yet."""
        self._filtered[pod.uid] = pod
        if len(self._filtered) > MAX_REMEMBERED_PODS:
            self._filtered.popitem(last=False)

    def reserve(self, pod: Pod, node: NodeState, seconds: float) -> Reservation:
        """Hold room for a pod, with the annotations that the rules choose for it."""
        with self._metrics.reserve_seconds.time():
            annotations = self._engine.annotations(pod, node)
            self._engine.committed(pod.on(node.name, annotations))
            return self._ledger.reserve(pod, node.name, time.monotonic() + seconds, annotations)

    async def find_pod(self, call: BindCall) -> Pod:
        """Does not wait if the pod is known, so that its room is reserved as the bind arrives."""
        ledger = self._ledger
        reservation = ledger.reservations.get(call.key)
        filtered = self._filtered.pop(call.key, None)
        pod = reservation.pod if reservation else ledger.bound(call.key)
        pod = pod or filtered or ledger.pending.get(call.key)
        pod = pod or await self._backend.read_pod(call.namespace, call.name)
        if not pod or (pod.namespace, pod.name) != call[:2] or call.uid not in ("", pod.uid):
            raise Failure(f"pod {call.namespace}/{call.name} was not found with that UID")
        return pod

    async def bind(self, pod: Pod, node: str, arrived: float) -> None:
        """Raises Failure, KubeError or RuleError unless the pod ends up on that node."""
        if write := self._writes.get(pod.uid):
            await write.wait()
        reservation = self._ledger.reservations.get(pod.uid)
        if reservation and reservation.stage is Stage.IN_DOUBT:
            await self.settle(reservation, final=False)
            reservation = self._ledger.reservations.get(pod.uid)
        if bound_to := self._bound_to(pod):
            if bound_to != node:
                raise Failure(f"pod {pod.full_name} is already bound to another node")
        elif reservation and reservation.pinned:
            raise Failure(f"an earlier bind of pod {pod.full_name} is not settled yet")
        else:
            reservation = self._claim(pod, node, reservation)
            with self._metrics.bind_seconds.time():
                await self._write(reservation, arrived)

    async def settle(self, reservation: Reservation, *, final: bool) -> None:
        """Ask what became of a Binding. An unbound pod frees its room only if that is `final`."""
        uid = reservation.pod.uid
        if final:
            reservation.deadline = time.monotonic() + READ_AGAIN  # In case this read fails.
        try:
            pod = await self._backend.read_pod(reservation.pod.namespace, reservation.pod.name)
        except KubeError:
            return
        if self._ledger.reservations.get(uid) is not reservation:
            return
        if not pod or pod.uid != uid or pod.finished:
            self._ledger.release(uid)
        elif pod.node_name:
            # Still a reservation: only the watch, which will also report its deletion, may add it.
            moved = self._ledger.reserve(pod, pod.node_name, time.monotonic() + CONFIRM_WITHIN)
            moved.stage = Stage.WRITTEN
        elif final:
            self._ledger.release(uid)

    def _bound_to(self, pod: Pod) -> str:
        reservation = self._ledger.reservations.get(pod.uid)
        if reservation and reservation.stage is Stage.WRITTEN:
            return reservation.node
        return (self._ledger.bound(pod.uid) or pod).node_name

    def _claim(self, pod: Pod, node: str, held: Reservation | None) -> Reservation:
        objection = self._feed.unready_reason()
        if self._ledger.nominations.is_victim(pod.uid):
            objection = f"pod {pod.full_name} is being preempted"
        if held and held.node == node and not held.disturbed and not objection:
            return held
        self._ledger.release(pod.uid)
        if objection:
            raise Failure(objection)
        state = self._ledger.cluster.nodes.get(node)
        if not state:
            raise Failure(f"node {node} is not known to the extender")
        verdict = self._engine.filter(pod, state.bit)
        if not verdict.feasible:
            raise Failure(f"the pod no longer fits node {node}: {', '.join(verdict.by_reason())}")
        return self.reserve(pod, state, SEND_WITHIN)

    async def _write(self, reservation: Reservation, arrived: float) -> None:
        pod = reservation.pod
        reservation.stage, reservation.deadline = Stage.WRITING, float("inf")
        done = self._writes[pod.uid] = asyncio.Event()
        try:
            await self._backend.bind(
                reservation, send_by=arrived + SEND_WITHIN, timeout=WRITE_TIMEOUT
            )
            reservation.stage = Stage.WRITTEN
            reservation.deadline = time.monotonic() + CONFIRM_WITHIN
        except KubeError as error:
            await self._recover(reservation, error)
            if self._bound_to(pod) != reservation.node:
                raise
        finally:
            if reservation.stage is Stage.WRITING:  # Interrupted: it must not stay pinned for good.
                _doubt(reservation)
            del self._writes[pod.uid]
            done.set()

    async def _recover(self, reservation: Reservation, error: KubeError) -> None:
        _doubt(reservation)
        status = error.status if isinstance(error, ApiError) else None
        never_sent = isinstance(error, Unreachable) and not error.sent
        if never_sent or (status and status < 500 and status != 409):
            if self._ledger.reservations.get(reservation.pod.uid) is reservation:
                self._ledger.release(reservation.pod.uid)
            return
        # A gateway's error, like a timeout, leaves the write on its way. The server's own does not.
        await self.settle(reservation, final=status not in (None, 502, 504))


def _doubt(reservation: Reservation) -> None:
    reservation.stage, reservation.deadline = Stage.IN_DOUBT, time.monotonic() + DOUBT
