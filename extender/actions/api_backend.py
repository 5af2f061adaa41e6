"""A real cluster, behind its API server."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from hashlib import sha256

from extender.engine.decision import Placement
from extender.kube.client import KubeClient
from extender.kube.errors import ApiError, KubeError
from extender.ledger import nominations
from extender.model.fields import FieldError, Json
from extender.model.pod import PREEMPTION_REASON, Pod, parse_pod
from extender.model.receipt import with_receipt

WAKE_ANNOTATION = "kube-extender.io/woken-at"


class ApiBackend:
    def __init__(self, client: KubeClient) -> None:
        self._client = client

    async def read_pod(self, namespace: str, name: str) -> Pod | None:
        raw = await self._client.get_pod(namespace, name)
        try:
            return parse_pod(raw) if raw else None
        except FieldError as error:
            raise KubeError(f"cannot read pod {namespace}/{name}: {error}") from None

    async def bind(self, placement: Placement, *, send_by: float, timeout: float) -> None:
        pod = placement.pod
        await self._client.bind(
            pod.namespace,
            pod.name,
            pod.uid,
            placement.node,
            with_receipt(pod.uid, placement.annotations),
            send_by=send_by,
            timeout=timeout,
        )

    async def nominate(self, pod: Pod, node: str, annotation: str | None) -> None:
        await self._patch(
            pod, {nominations.ANNOTATION: annotation}, {"nominatedNodeName": node or None}
        )

    async def evict(self, victim: Pod, preemptor: Pod) -> None:
        scheduler = preemptor.spec.scheduler_name
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": PREEMPTION_REASON,
            "message": f"{scheduler}: preempting to accommodate a higher priority pod",
            "lastTransitionTime": _timestamp("seconds"),
        }
        await self._patch(victim, {}, {"conditions": [condition]})
        with _unless_gone():
            await self._client.delete_pod(victim.namespace, victim.name, victim.uid)

    async def wake(self, pod: Pod) -> None:
        await self._patch(pod, {WAKE_ANNOTATION: _timestamp("milliseconds")}, {})

    async def mark_scheduled(self, pod: Pod) -> None:
        condition = {"type": "PodScheduled", "status": "True", "reason": None, "message": None}
        await self._patch(pod, {}, {"conditions": [condition]})

    async def announce(
        self, pod: Pod, reason: str, message: str, related: Pod | None, age: float
    ) -> None:
        # The name is the same at each try, so a lost reply cannot make a second event.
        suffix = sha256(f"{pod.uid} {reason}".encode()).hexdigest()[:16]
        scheduler, then = (related or pod).spec.scheduler_name, _timestamp("seconds", age)
        event = {
            "metadata": {"name": f"{pod.name[:200].rstrip('.-')}.{suffix}"},
            "involvedObject": _reference(pod),
            "related": related and _reference(related),
            "type": "Normal",
            "action": "Preempting" if related else "Binding",
            "reason": reason,
            "message": message,
            "source": {"component": scheduler},
            "reportingComponent": scheduler,
            "firstTimestamp": then,
            "lastTimestamp": then,
            "count": 1,
        }
        try:
            await self._client.create_event(pod.namespace, event)
        except ApiError as error:
            if error.status != 409:
                raise

    async def _patch(self, pod: Pod, annotations: Json, status: Json) -> None:
        # The status subresource takes annotations too, so we need no right to change a pod's spec.
        patch = {"metadata": {"annotations": annotations}, "status": status}
        with _unless_gone():
            await self._client.patch_pod(pod.namespace, pod.name, pod.uid, patch, status=True)


@contextmanager
def _unless_gone() -> Iterator[None]:
    """It is no failure that the pod was deleted, or that another now has its name."""
    try:
        yield
    except ApiError as error:
        is_replaced = error.status in (409, 422) and "uid" in str(error).lower()
        if error.status != 404 and not is_replaced:
            raise


def _timestamp(precision: str, seconds_ago: float = 0) -> str:
    moment = datetime.now(UTC) - timedelta(seconds=seconds_ago)
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


def _reference(pod: Pod) -> Json:
    names = {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
    return {"apiVersion": "v1", "kind": "Pod", **names}
