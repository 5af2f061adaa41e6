"""A real cluster, behind its API server."""

from contextlib import suppress
from datetime import UTC, datetime

from extender.kube.client import KubeClient
from extender.kube.errors import ApiError, KubeError
from extender.ledger import nominations
from extender.ledger.ledger import Reservation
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

    async def bind(self, reservation: Reservation, *, send_by: float, timeout: float) -> None:
        pod = reservation.pod
        await self._client.bind(
            pod.namespace,
            pod.name,
            pod.uid,
            reservation.node,
            with_receipt(pod.uid, reservation.annotations),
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
            "lastTransitionTime": _now("seconds"),
        }
        try:
            await self._patch(victim, {}, {"conditions": [condition]})
            await self._client.delete_pod(victim.namespace, victim.name, victim.uid)
        except ApiError as error:
            if not is_gone(error):
                raise
            return
        with suppress(KubeError):  # The room is being freed, with or without the event.
            await self._client.create_event(victim.namespace, _preempted_event(victim, preemptor))

    async def wake(self, pod: Pod) -> None:
        await self._patch(pod, {WAKE_ANNOTATION: _now("milliseconds")}, {})

    async def _patch(self, pod: Pod, annotations: Json, status: Json) -> None:
        # The status subresource takes annotations too, so we need no right to change a pod's spec.
        patch = {"metadata": {"annotations": annotations}, "status": status}
        await self._client.patch_pod(pod.namespace, pod.name, pod.uid, patch, status=True)


def is_gone(error: KubeError) -> bool:
    """Whether a write failed because the pod was deleted, or another now has its name."""
    if not isinstance(error, ApiError):
        return False
    return error.status == 404 or (error.status in (409, 422) and "uid" in str(error).lower())


def _now(precision: str) -> str:
    return datetime.now(UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def _preempted_event(victim: Pod, preemptor: Pod) -> Json:
    def reference(pod: Pod) -> Json:
        names = {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
        return {"apiVersion": "v1", "kind": "Pod", **names}

    return {
        "metadata": {"generateName": f"{victim.name[:200].rstrip('.-')}-"},
        "involvedObject": reference(victim),
        "related": reference(preemptor),
        "type": "Normal",
        "action": "Preempting",
        "reason": "Preempted",
        "message": f"Preempted by pod {preemptor.uid} on node {victim.node_name}",
        "source": {"component": preemptor.spec.scheduler_name},
        "firstTimestamp": _now("seconds"),
        "lastTimestamp": _now("seconds"),
        "count": 1,
    }
