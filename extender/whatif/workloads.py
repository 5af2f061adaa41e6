"""Makes from a manifest the pods and claims that its controller and the API server would."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from hashlib import sha256

import orjson

from extender.model.fields import (
    FieldError,
    Json,
    each,
    flag,
    integer,
    nested,
    section,
    text,
    text_map,
)
from extender.model.frozen import EMPTY
from extender.model.meta import Owner, parse_identity
from extender.model.pod import Pod, parse_pod
from extender.model.selector import equal_to, label_selector, matches
from extender.model.storage import Claim, parse_claim
from extender.whatif.admission import Admission, merge_label_keys, section_list
from extender.whatif.manifest_checks import check_object, check_pod_spec, check_selector
from extender.whatif.workload import (
    MAX_PODS,
    REVISION_HASH,
    TEMPLATE_HASH,
    Replica,
    Share,
    Update,
    Workload,
)

_API_VERSIONS = {
    **dict.fromkeys(["Pod", "ReplicationController"], "v1"),
    **dict.fromkeys(["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"], "apps/v1"),
    **dict.fromkeys(["Job", "CronJob"], "batch/v1"),
}
KINDS = frozenset(_API_VERSIONS)

_DAEMON_TOLERATIONS = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}


class Expansion:
    """One object of KINDS. Creating it raises FieldError for any mistake in the object.

    Given a `sibling`, an existing pod of the same template, new pods join that pod's revision.
    """

    def __init__(self, obj: Json, admission: Admission, sibling: Pod | None = None) -> None:
        check_object(obj)
        self._kind: str = obj["kind"]
        self._name, self._namespace, _ = parse_identity(obj)
        self._admission = admission
        # Stands in for the hashes and UIDs that a cluster would make up.
        identity = f"{self._kind} {self._namespace} {self._name}"
        self._token = sha256(identity.encode()).hexdigest()[:10]
        self._own_uid = nested(obj, "metadata", text, "uid") or f"new-{self._token}"
        labels = sibling.labels if sibling else EMPTY
        self._revision = labels.get(TEMPLATE_HASH) or labels.get(REVISION_HASH) or self._token[:5]
        self._owner = sibling.controller if sibling else self._new_owner()
        self._replicas, self._ordered = 1, False
        self._update: Update | None = Update()
        self._claim_templates: tuple[Claim, ...] = ()
        self._first_ordinal, self._is_indexed = 0, False
        if self._kind == "Pod":
            self._read_template(obj)
        elif self._kind == "CronJob":
            nested(obj, "spec", nested, "jobTemplate", nested, "spec", self._read_controller)
            self._replicas *= not nested(obj, "spec", flag, "suspend")
        else:
            nested(obj, "spec", self._read_controller)
        self._first = self._build(0)
        self.workload = Workload(
            self._kind,
            self._namespace,
            self._name,
            self._replicas,
            self._replica,
            self._ordered,
            self._update,
        )

    def controllers(self, replicas: int) -> Iterator[Json]:
        """The objects through which rules find a pod's siblings and its owner."""
        if not self._owner or self._kind == "Pod":
            return
        name, uid = self._name, self._own_uid
        metadata: Json = {"name": name, "namespace": self._namespace, "uid": uid}
        spec: Json = self._spec | {"replicas": replicas}
        status = {"desiredNumberScheduled": replicas}
        yield {"kind": self._kind, "metadata": metadata, "spec": spec, "status": status}
        if self._owner.kind != self._kind:
            parent = Owner(_API_VERSIONS[self._kind], self._kind, name, uid)
            metadata = metadata | {"name": self._owner.name, "uid": self._owner.uid}
            metadata["ownerReferences"] = _references(parent)
            if self._kind == "Deployment":
                selector = spec["selector"]
                labels = section(selector, "matchLabels") | {TEMPLATE_HASH: self._revision}
                spec = spec | {"selector": selector | {"matchLabels": labels}}
            yield {"kind": self._owner.kind, "metadata": metadata, "spec": spec}

    def _new_owner(self) -> Owner | None:
        if self._kind == "Pod":
            return None
        if kind := {"Deployment": "ReplicaSet", "CronJob": "Job"}.get(self._kind):
            name = f"{self._name}-{self._revision}"
            return Owner(_API_VERSIONS[kind], kind, name, f"new-{self._token}/{kind}")
        return Owner(_API_VERSIONS[self._kind], self._kind, self._name, self._own_uid)

    def _read_template(self, template: Json) -> None:
        self._labels = nested(template, "metadata", text_map, "labels")
        self._annotations = nested(template, "metadata", text_map, "annotations")
        nested(template, "spec", check_pod_spec)
        spec = self._pod_spec = deepcopy(template["spec"])
        parse_pod({"metadata": {"name": self._name}, "spec": spec})  # for its checks of types
        was_saved = self._kind == "Pod" and bool(nested(template, "metadata", text, "uid"))
        if was_saved:
            spec.pop("nodeName", None)  # It was saved from a cluster, whose scheduler wrote this.
        if self._kind == "DaemonSet":
            _add_daemon_tolerations(spec)
        admit = partial(self._admission.admit_spec, was_admitted=was_saved)
        nested({"spec": spec}, "spec", admit, self._namespace)
        ephemeral = nested({"spec": spec}, "spec", each, "volumes", self._ephemeral_claim)
        self._ephemeral_claims = list(filter(None, ephemeral))

    def _ephemeral_claim(self, volume: Json) -> Claim | None:
        if volume.get("ephemeral") is None:
            return None
        name = text(volume, "name")
        claim: Claim = nested(volume, "ephemeral", nested, "volumeClaimTemplate", self._claim, name)
        return claim

    def _claim(self, template: Json, name: str = "") -> Claim:
        metadata = section(template, "metadata") | ({"name": name} if name else {})
        claim = template | {"metadata": metadata}
        self._admission.admit_claim(claim, self._namespace)
        return parse_claim(claim)

    def _read_controller(self, spec: Json) -> None:
        nested(spec, "template", self._read_template)
        self._spec = spec | {"selector": self._selector(spec)}
        self._claim_templates = each(spec, "volumeClaimTemplates", self._claim)
        self._first_ordinal = nested(spec, "ordinals", integer, "start")
        is_stateful = self._kind == "StatefulSet"
        self._is_indexed = is_stateful or text(spec, "completionMode") == "Indexed"
        self._ordered = is_stateful and text(spec, "podManagementPolicy") != "Parallel"
        self._update = _read_update(self._kind, spec)
        if self._kind in ("Job", "CronJob"):
            at_once = 0 if flag(spec, "suspend") else _count(spec, "parallelism", 1)
            self._replicas = min(at_once, _count(spec, "completions", at_once, most=2**31))
        else:
            self._replicas = _count(spec, "replicas", 1)

    def _selector(self, spec: Json) -> Json:
        if self._kind == "ReplicationController":
            written: Json = dict(text_map(spec, "selector") or self._labels)
            selector = equal_to(written)
        else:
            nested(spec, "selector", check_selector)
            written = section(spec, "selector") or {"matchLabels": dict(self._labels)}
            selector = label_selector({"selector": written}, "selector")
        if not matches(selector, self._labels):
            raise FieldError("does not match the labels of the template", "selector")
        return written

    def _replica(self, number: int) -> Replica:
        if self._is_indexed or self._ephemeral_claims:
            return self._build(number)
        name = self._pod_name(number)
        return Replica(self._first.pod._replace(name=name, uid=self._uid(name)))

    def _pod_name(self, number: int) -> str:
        if self._kind == "StatefulSet":
            return f"{self._name}-{self._first_ordinal + number}"
        is_itself = self._kind == "Pod" and not number
        return self._name if is_itself else f"{self._name}-{self._token[:5]}-{number}"

    def _uid(self, name: str) -> str:
        return f"new-{self._token}/{self._namespace}/{name}"

    def _build(self, number: int) -> Replica:
        name = self._pod_name(number)
        pod = self._pod(name, self._labels | self._added_labels(name, number))

        def named(claim: Claim, claim_name: str, owner: str) -> Claim:
            key = (self._namespace, claim_name)
            return claim._replace(key=key, uid=self._uid(claim_name), controller_uid=owner)

        claims = [named(c, f"{c.key[1]}-{name}", "") for c in self._claim_templates]
        claims += [named(c, f"{name}-{c.key[1]}", pod.uid) for c in self._ephemeral_claims]
        return Replica(pod, tuple(claims))

    def _pod(self, name: str, labels: Json) -> Pod:
        spec = dict(self._pod_spec)
        spec["affinity"] = orjson.loads(orjson.dumps(spec.get("affinity")))  # a quick deep copy
        merge_label_keys(spec, labels)
        templated = [claim.key[1] for claim in self._claim_templates]
        spec["volumes"] = [
            *({"persistentVolumeClaim": {"claimName": f"{one}-{name}"}} for one in templated),
            *(one for one in section_list(spec, "volumes") if one.get("name") not in templated),
        ]
        metadata = {
            "name": name,
            "namespace": self._namespace,
            "uid": self._uid(name),
            "labels": labels,
            "annotations": dict(self._annotations),
            "ownerReferences": _references(self._owner) if self._owner else [],
        }
        return parse_pod({"metadata": metadata, "spec": spec})

    def _added_labels(self, pod_name: str, number: int) -> dict[str, str]:
        match self._kind:
            case "Deployment":
                return {TEMPLATE_HASH: self._revision}
            case "DaemonSet":
                return {REVISION_HASH: self._revision, "pod-template-generation": "1"}
            case "StatefulSet":
                return {
                    REVISION_HASH: self._revision,
                    "statefulset.kubernetes.io/pod-name": pod_name,
                    "apps.kubernetes.io/pod-index": str(self._first_ordinal + number),
                }
            case "Job" | "CronJob" if self._owner:
                labels = {"job-name": self._owner.name, "controller-uid": self._owner.uid}
                index = {"job-completion-index": str(number)} if self._is_indexed else {}
                return labels | {f"batch.kubernetes.io/{k}": v for k, v in (labels | index).items()}
        return {}


def _references(owner: Owner) -> list[Json]:
    names = ("apiVersion", "kind", "name", "uid")
    return [{**dict(zip(names, owner, strict=True)), "controller": True}]


def _read_update(kind: str, spec: Json) -> Update | None:
    key = "strategy" if kind == "Deployment" else "updateStrategy"
    style = nested(spec, key, text, "type")
    if (
        kind in ("ReplicaSet", "ReplicationController")
        or style == "OnDelete"
        or flag(spec, "paused")
    ):
        return None
    if kind in ("Job", "CronJob") or style == "Recreate":
        return Update()

    def rolling(raw: Json) -> Update:
        surge, unavailable = ("25%", "25%") if kind == "Deployment" else (0, 1)
        return Update(
            Share.read(raw, "maxSurge", surge),
            Share.read(raw, "maxUnavailable", unavailable),
            _count(raw, "partition", 0, most=2**31),
        )

    update: Update = nested(spec, key, nested, "rollingUpdate", rolling)
    return update


def _count(spec: Json, key: str, default: int, most: int = MAX_PODS) -> int:
    count = default if spec.get(key) is None else integer(spec, key)
    if not 0 <= count <= most:
        raise FieldError(f"must be from 0 to {most:,}", key)
    return count


def _add_daemon_tolerations(spec: Json) -> None:
    network = {"network-unavailable": "NoSchedule"} if spec.get("hostNetwork") else {}
    spec["tolerations"] = [*section_list(spec, "tolerations")] + [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
        for key, effect in (_DAEMON_TOLERATIONS | network).items()
    ]
