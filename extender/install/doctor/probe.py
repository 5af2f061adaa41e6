"""Proves that a scheduler calls us, with a pod that only the extender refuses."""

import asyncio
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from extender.feed.kinds import KINDS
from extender.install.doctor.result import Result, finding, ok
from extender.kube.client import KubeClient
from extender.kube.errors import ApiError, KubeError
from extender.kube.resources import Json
from extender.rules.predicates.probe import ANNOTATION, REASON, read_failures, read_report

CLASSES = KINDS["PriorityClass"].resource.path("v1")
LOWEST_PRIORITY = -(2**31)
POLL_SECONDS = 0.1
ATTEMPTS, RETRY_SECONDS = 5, 0.5


class Outcome(NamedTuple):
    result: Result
    scheduler_preempts: bool = False
    """Its own preemption is on, as in advise mode."""
    report: Mapping[str, str] | None = None
    """The extender's account of its rules, if it was reached."""
    failures: Sequence[str] = ()
    """A line for each of its rules that has failed lately."""


def probe_pod(name: str, scheduler_name: str) -> Json:
    """It fits any node with a free pod slot. Bound, it lacks both its volume and its image."""
    container = {
        "name": "never",
        "image": "kube-extender.invalid/never:0",
        "imagePullPolicy": "Never",
        "resources": {"requests": {"cpu": "0", "memory": "0"}},  # or a LimitRange adds some
        "volumeMounts": [{"name": "absent", "mountPath": "/absent"}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "schedulerName": scheduler_name,
        "priorityClassName": name,
        "tolerations": [{"operator": "Exists"}],
        "containers": [container],
        # A missing volume also holds back any container that a webhook injects.
        "volumes": [{"name": "absent", "configMap": {"name": name}}],
        "automountServiceAccountToken": False,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    metadata = {"name": name, "annotations": {ANNOTATION: "true"}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


async def run_probe(
    client: KubeClient, scheduler_name: str, namespace: str, timeout: float
) -> Outcome:
    """Removes what it made, also when cancelled. If that fails, raises KubeError naming it."""
    name = f"kube-extender-probe-{secrets.token_hex(4)}"
    pods = f"/api/v1/namespaces/{quote(namespace, safe='')}/pods"
    made: list[str] = []
    # Shielded: a removal must not overtake a creation that is on its way.
    creating = asyncio.create_task(_create(client, pods, probe_pod(name, scheduler_name), made))
    try:
        if refusal := await asyncio.shield(creating):
            fix = "doctor must create and delete a pod and a PriorityClass: use other credentials"
            return Outcome(finding(f"cannot probe: {refusal}", f"{fix}, or another --namespace"))
        return await _await_verdict(client, f"{pods}/{name}", scheduler_name, timeout)
    finally:
        removing = asyncio.create_task(_remove(client, creating, made))
        try:
            await asyncio.shield(removing)
        finally:
            await removing


async def _create(client: KubeClient, pods: str, pod: Json, made: list[str]) -> ApiError | None:
    """Adds to `made` the path of each object that may now exist."""
    name = pod["metadata"]["name"]

    async def post(collection: str, obj: Json) -> None:
        path = f"{collection}/{name}"
        await _delete(client, path)  # Refused now if we could not remove it later.
        made.append(path)
        try:
            await client.request("POST", collection, body=obj)
        except ApiError as error:
            if error.status < 500:
                made.pop()
            raise

    try:
        try:
            # No pod ranks lower, so it preempts none. cluster-autoscaler adds no node for it.
            await post(CLASSES, {"metadata": {"name": name}, "value": LOWEST_PRIORITY})
        except ApiError as error:
            if error.status != 404:
                raise
            del pod["spec"]["priorityClassName"]  # before 1.14
        for _ in range(ATTEMPTS - 1):
            try:
                await post(pods, pod)
                return None
            except ApiError as error:
                if "no PriorityClass" not in str(error):  # admission has yet to see it
                    raise
            await asyncio.sleep(RETRY_SECONDS)
        await post(pods, pod)
    except ApiError as error:
        return error
    return None


async def _remove(
    client: KubeClient, creating: "asyncio.Task[ApiError | None]", made: list[str]
) -> None:
    await asyncio.wait([creating])
    for _ in range(ATTEMPTS):
        for path in made[::-1]:
            with suppress(KubeError):
                await _delete(client, path)
                made.remove(path)
        if not made:
            return
        await asyncio.sleep(RETRY_SECONDS)
    raise KubeError(f"cannot remove the probe; delete it yourself: {' and '.join(made)}")


async def _delete(client: KubeClient, path: str) -> None:
    try:
        await client.request("DELETE", path, body={"gracePeriodSeconds": 0})
    except ApiError as error:
        if error.status != 404:
            raise


async def _await_verdict(client: KubeClient, path: str, scheduler: str, timeout: float) -> Outcome:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        pod = await client.request("GET", path)
        if pod["spec"].get("nodeName"):
            return Outcome(_bound(scheduler))
        for condition in pod["status"].get("conditions", []):
            if condition["type"] == "PodScheduled":
                message = condition.get("message", "")
                result, preempts = _refused(scheduler, message), "preemption:" in message
                return Outcome(result, preempts, read_report(message), read_failures(message))
        await asyncio.sleep(POLL_SECONDS)
    return Outcome(_ignored(scheduler, timeout))


def _bound(scheduler: str) -> Result:
    return finding(
        f"{scheduler} bound the probe pod: it does not call the extender, or ignores its failure",
        "restart it with what `extender scheduler-config` prints. On EKS, GKE and AKS, apply "
        "manifests/ instead and pass --scheduler-name kube-extender",
    )


def _refused(scheduler: str, message: str) -> Result:
    if REASON in message:
        return ok(f"{scheduler} calls the extender")
    if message.startswith(("0/", "no nodes available")):
        return finding(
            f"{scheduler} refused the probe pod before asking the extender: {message}",
            "run doctor again when some node has room for one more pod",
        )
    return finding(
        f"{scheduler} failed on the probe pod: {message}",
        "check that the extender runs at the configured urlPrefix, and read its /readyz and log",
    )


def _ignored(scheduler: str, timeout: float) -> Result:
    return finding(
        f"no scheduler named {scheduler} looked at the probe pod within {timeout:g} s",
        "check --scheduler-name, and that the scheduler runs, passes its /readyz and holds its "
        "Lease. If it has a long queue, raise --timeout",
    )
