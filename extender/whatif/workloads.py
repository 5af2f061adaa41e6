"""Makes from a manifest the pods and claims that its controller and the API server would."""

from copy import deepcopy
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
from extender.model.groups import Group
from extender.model.meta import parse_identity
from extender.model.pod import Pod, parse_pod
from extender.model.selector import NOTHING, Selector, equal_to, label_selector, matches
from extender.model.storage import Claim, parse_claim
from extender.whatif.admission import Admission, merge_label_keys, section_list
from extender.whatif.manifest_checks import check_object, check_pod_spec, check_selector
from extender.whatif.workload import MAX_PODS, TEMPLATE_HASH, Replica, Workload

KINDS = frozenset(
    ["Pod", "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job"]
)

_DAEMON_TOLERATIONS = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}


class Expansion:
    """One object of KINDS. Creating it raises FieldError for any mistake in the object."""

    def __init__(self, obj: Json, admission: Admission) -> None:
        check_object(obj)
        self._kind: str = obj["kind"]
        self._name, self._namespace, _ = parse_identity(obj)
        self._admission = admission
        self._spec = Json() if self._kind == "Pod" else section(obj, "spec")
        # Stands in for the hashes and UIDs that a cluster would make up.
        self._token = sha256(f"{self._kind} {self._namespace} {self._name}".encode()).hexdigest()[
            :5
        ]
        self.owner_kind = "ReplicaSet" if self._kind == "Deployment" else self._kind
        self._owner = f"{self._name}-{self._token}" if self._kind == "Deployment" else self._name
        if self._kind == "Pod":
            self._read_template(obj)
        else:
            nested(obj, "spec", nested, "template", self._read_template)
        replicas = nested({"spec": self._spec}, "spec", self._read_controller)
        self._first = self._build(0)
        ordered = (
            self._kind == "StatefulSet" and self._spec.get("podManagementPolicy") != "Parallel"
        )
        self.workload = Workload(
            self._kind, self._namespace, self._name, replicas, self._replica, ordered
        )

    def _read_template(self, template: Json) -> None:
        self._labels = nested(template, "metadata", text_map, "labels")
        self._annotations = nested(template, "metadata", text_map, "annotations")
        nested(template, "spec", check_pod_spec)
        spec = self._pod_spec = deepcopy(template["spec"])
        parse_pod({"metadata": {"name": self._name}, "spec": spec})  # for its checks of types
        if self._kind == "Pod" and nested(template, "metadata", text, "uid"):
            spec.pop("nodeName", None)  # It was saved from a cluster, whose scheduler wrote this.
        if self._kind == "DaemonSet":
            _add_daemon_tolerations(spec)
        nested({"spec": spec}, "spec", self._admission.admit_spec, self._namespace)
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
        self._admission.admit_claim(claim)
        return parse_claim(claim)

    def _read_controller(self, spec: Json) -> int:
        """Return the number of pods that would run at once."""
        self._claim_templates = each(spec, "volumeClaimTemplates", self._claim)
        self._first_ordinal = nested(spec, "ordinals", integer, "start")
        self._is_indexed = self._kind == "StatefulSet" or text(spec, "completionMode") == "Indexed"
        selector = self._selector(spec)
        if self._kind == "Deployment":
            selector += equal_to({TEMPLATE_HASH: self._token})
        self.group = Group(self._namespace, self._owner, selector)
        if self._kind != "Job":
            return _count(spec, "replicas", 1)
        at_once = 0 if flag(spec, "suspend") else _count(spec, "parallelism", 1)
        completions = spec.get("completions")
        return at_once if completions is None else min(at_once, integer(spec, "completions"))

    def _selector(self, spec: Json) -> Selector:
        if self._kind == "ReplicationController":
            selector = equal_to(text_map(spec, "selector") or self._labels)
        else:
            nested(spec, "selector", check_selector)
            selector = label_selector(spec, "selector")
        if selector == NOTHING:
            return equal_to(self._labels)
        if not matches(selector, self._labels):
            raise FieldError("does not match the labels of the template", "selector")
        return selector

    def _replica(self, number: int) -> Replica:
        if self._is_indexed or self._ephemeral_claims:
            return self._build(number)
        name = self._pod_name(number)
        return Replica(self._first.pod._replace(name=name, uid=self._uid(name)))

    def _pod_name(self, number: int) -> str:
        if self._kind == "StatefulSet":
            return f"{self._name}-{self._first_ordinal + number}"
        is_itself = self._kind == "Pod" and not number
        return self._name if is_itself else f"{self._name}-{self._token}-{number}"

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
        owner = {"kind": self.owner_kind, "name": self._owner, "uid": self._token}
        metadata = {
            "name": name,
            "namespace": self._namespace,
            "uid": self._uid(name),
            "labels": labels,
            "annotations": dict(self._annotations),
            "ownerReferences": [owner | {"controller": self._kind != "Pod"}],
        }
        return parse_pod({"metadata": metadata, "spec": spec})

    def _added_labels(self, pod_name: str, number: int) -> dict[str, str]:
        match self._kind:
            case "Deployment":
                return {TEMPLATE_HASH: self._token}
            case "DaemonSet":
                return {"controller-revision-hash": self._token, "pod-template-generation": "1"}
            case "StatefulSet":
                return {
                    "controller-revision-hash": f"{self._name}-{self._token}",
                    "statefulset.kubernetes.io/pod-name": pod_name,
                    "apps.kubernetes.io/pod-index": str(self._first_ordinal + number),
                }
            case "Job":
                labels = {"job-name": self._name, "controller-uid": self._token}
                index = {"job-completion-index": str(number)} if self._is_indexed else {}
                return labels | {f"batch.kubernetes.io/{k}": v for k, v in (labels | index).items()}
        return {}


def _count(spec: Json, key: str, default: int) -> int:
    count = default if spec.get(key) is None else integer(spec, key)
    if not 0 <= count <= MAX_PODS:
        raise FieldError(f"must be from 0 to {MAX_PODS:,}", key)
    return count


def _add_daemon_tolerations(spec: Json) -> None:
    network = {"network-unavailable": "NoSchedule"} if spec.get("hostNetwork") else {}
    spec["tolerations"] = [*section_list(spec, "tolerations")] + [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
        for key, effect in (_DAEMON_TOLERATIONS | network).items()
    ]
