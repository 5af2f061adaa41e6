"""Finds a scheduler's pod, and the configuration that it mounts from a ConfigMap."""

import re
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from extender.documents.errors import InputError
from extender.documents.reading import parse_documents
from extender.feed.kinds import KINDS
from extender.install.doctor.access import Account
from extender.install.doctor.readiness import Unready
from extender.install.doctor.setup import Setup
from extender.kube.client import KubeClient
from extender.kube.errors import ApiError
from extender.kube.resources import Json
from extender.model.releases import Release
from extender.policy.configuration import DEFAULT_SCHEDULER, Configuration
from extender.policy.reading import find_scheduler_file

_RELEASE_TAG = re.compile(r"kube-scheduler[\w-]*:v1\.([0-9]{1,3})\b")
_GATE_ON = re.compile(r"(\w+)=true")


class Found(NamedTuple):
    setup: Setup
    extender_account: Account | None
    """The pod's service account, if the extender runs there too and uses it."""
    scheduler_account: Account | None
    release: Release | None
    """The scheduler's own, if its image's tag tells."""
    gates: list[str]
    lease: tuple[str, str] | None
    unready: Unready | None


async def find_scheduler(client: KubeClient, scheduler_name: str) -> Found | None:
    """During a rollout, the newest pod's. Raises ApiError if we may not look."""
    candidates: list[tuple[Json, Json]] = []

    def consider(pod: Json) -> None:
        for container in pod["spec"]["containers"]:
            if any("kube-scheduler" in word for word in _words(container)):
                candidates.append((pod, container))

    await client.list_each(KINDS["Pod"].resource, consider, candidates.clear)
    candidates.sort(key=lambda each: each[0]["metadata"]["creationTimestamp"], reverse=True)
    refusal = None
    for pod, container in candidates:
        try:
            setup = await _mounted_setup(client, pod, container)
        except ApiError as error:  # It may be some other scheduler's.
            refusal = error if error.status == 403 else refusal
            continue
        if setup and scheduler_name in _names(setup, container):
            return _found(setup, pod, container)
    if refusal:
        raise refusal
    return None


def _names(setup: Setup, container: Json) -> list[str]:
    if config := setup.configuration:
        return list(config.by_name)
    return [_flag(container, "--scheduler-name") or DEFAULT_SCHEDULER]


def _found(setup: Setup, pod: Json, container: Json) -> Found:
    spec, config = pod["spec"], setup.configuration
    account = Account(pod["metadata"]["namespace"], spec.get("serviceAccountName", "default"))
    containers = spec.get("initContainers", []) + spec["containers"]
    extender = next((each for each in containers if "serve" in _words(each)), None)
    serves_there = extender and not _flag(extender, "--kubeconfig")
    kubeconfig = config.client_connection.kubeconfig if config else _flag(container, "--kubeconfig")
    tag = _RELEASE_TAG.search(container.get("image", ""))
    return Found(
        setup,
        extender_account=account if serves_there else None,
        scheduler_account=None if kubeconfig else account,
        release=Release(int(tag[1])) if tag else None,
        gates=_GATE_ON.findall(" ".join(_words(container))),
        lease=_lease(config, container, account.namespace) if config else None,
        unready=_unready(pod, extender) if extender else None,
    )


def _unready(pod: Json, container: Json) -> Unready | None:
    status, name = pod.get("status", {}), container["name"]
    statuses = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    if not any(each["name"] == name and not each["ready"] for each in statuses):
        return None
    port = _flag(container, "--metrics-port") or ""
    metadata = pod["metadata"]
    return Unready(
        metadata["namespace"], metadata["name"], name, int(port) if port.isdecimal() else None
    )


def _lease(config: Configuration, container: Json, own_namespace: str) -> tuple[str, str] | None:
    election = config.leader_election
    if not election.leader_elect or _flag(container, "--leader-elect") == "false":
        return None
    namespace = _flag(container, "--leader-elect-resource-namespace") or election.resource_namespace
    name = _flag(container, "--leader-elect-resource-name") or election.resource_name
    if namespace.startswith("$("):  # A variable there is as good as always the pod's namespace.
        namespace = own_namespace
    return namespace or "kube-system", name or "kube-scheduler"


async def _mounted_setup(client: KubeClient, pod: Json, container: Json) -> Setup | None:
    path = _flag(container, "--policy-config-file") or _flag(container, "--config")
    if not path or not (place := _config_map_key(pod, container, PurePosixPath(path))):
        return None
    namespace, (name, key) = pod["metadata"]["namespace"], place
    config_map = await client.request(
        "GET", f"/api/v1/namespaces/{namespace}/configmaps/{quote(name, safe='')}"
    )
    source = f"ConfigMap {namespace}/{name}"
    with suppress(InputError):  # Not a scheduler's file, or not one that it could start with.
        text = config_map.get("data", {}).get(key, "")
        return Setup(find_scheduler_file(parse_documents(text.encode(), source), source))
    return None


def _config_map_key(pod: Json, container: Json, path: PurePosixPath) -> tuple[str, str] | None:
    volumes = {volume["name"]: volume.get("configMap") for volume in pod["spec"].get("volumes", [])}
    for mount in container.get("volumeMounts", []):
        if path.is_relative_to(mount["mountPath"]) and (source := volumes.get(mount["name"])):
            file = str(mount.get("subPath", "") / path.relative_to(mount["mountPath"]))
            keys = {item["path"]: item["key"] for item in source.get("items", [])}
            return source["name"], keys.get(file, file)
    return None


def _words(container: Json) -> list[str]:
    return [container.get("image", ""), *container.get("command", []), *container.get("args", [])]


def _flag(container: Json, name: str) -> str | None:
    words = [part for word in _words(container) for part in word.split("=", 1)]
    return words[words.index(name) + 1] if name in words[:-1] else None
