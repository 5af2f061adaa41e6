"""What planning reads of a cluster and scheduling does not: workloads, quotas, pods' readiness."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from extender.documents.reading import is_built_in
from extender.feed.kinds import GANG_KINDS, KINDS, Kind, name_of_kind
from extender.feed.shapes import Some, cut, keep
from extender.feed.trimming import trim
from extender.kube.resources import Resource
from extender.model.fields import Json, each, integer, nested, section, text
from extender.model.groups import CONTROLLER_KINDS
from extender.model.meta import LAST_APPLIED, Key, parse_identity, parse_meta
from extender.model.quantity import size
from extender.whatif.admission import NAMESPACE_SELECTOR, Admission
from extender.whatif.budgets import EvictionBudget, parse_eviction_budget
from extender.whatif.live_workloads import LiveWorkload, redact

REVISION = "deployment.kubernetes.io/revision"

_NAMED = keep("name namespace")
_OWNERS = keep("apiVersion kind name uid controller")
_WORKLOAD = keep(
    "spec status",
    metadata=keep(
        "name namespace uid",
        ownerReferences=_OWNERS,
        annotations=keep(f"{LAST_APPLIED} {REVISION}"),
    ),
)
_FAILED_CONDITIONS = Some(
    lambda one: "reason" in one or one.get("status") == "False", keep("type status reason")
)


def _namespaced(name: str, group: str, fields: Mapping[str, Any]) -> Kind:
    return Kind(Resource(name, group, ("v1",), f"{name.lower()}s"), fields, namespaced=True)


def _more_of(name: str, fields: Mapping[str, Any]) -> Kind:
    return Kind(KINDS[name].resource, fields, namespaced=KINDS[name].namespaced)


# Each with the fields that planning reads on top of those that scheduling does.
PLANNING_KINDS: Mapping[str, Kind] = {
    kind.name: kind
    for kind in (
        *(_more_of(name, _WORKLOAD) for name in CONTROLLER_KINDS),
        _namespaced("ResourceQuota", "", keep("spec", metadata=_NAMED, status=keep("used"))),
        _namespaced(
            "HorizontalPodAutoscaler",
            "autoscaling",
            keep(metadata=_NAMED, spec=keep("scaleTargetRef minReplicas maxReplicas")),
        ),
        _more_of(
            "PodDisruptionBudget",
            keep(
                "spec",
                metadata=keep("generation"),
                status=keep("currentHealthy desiredHealthy observedGeneration"),
            ),
        ),
        _more_of("Pod", keep(status=keep(conditions=_FAILED_CONDITIONS))),
        _more_of("Namespace", keep(metadata=keep(annotations=keep(NAMESPACE_SELECTOR)))),
        *(
            _more_of(name, {})
            for name in (
                "CSIStorageCapacity",
                "LimitRange",
                "PriorityClass",
                "RuntimeClass",
                "StorageClass",
            )
        ),
    )
}


def overlay(base: Any, more: Any) -> Any:
    """Join two objects, or two shapes. Where they cannot be joined, `more` counts."""
    if isinstance(base, Mapping) and isinstance(more, Mapping):
        return {**base, **{key: overlay(base.get(key), value) for key, value in more.items()}}
    return base if callable(base) else more  # A function may read any field.


def for_snapshot(obj: Json) -> Json:
    """The object without what neither scheduling nor planning reads, and so without secrets."""
    kind = obj["kind"]
    kept = trim(obj) if kind in KINDS else {"apiVersion": obj["apiVersion"], "kind": kind}
    if group_kind := GANG_KINDS.get(name_of_kind(obj)):
        kept |= cut(obj, group_kind.fields)
    elif kind in CONTROLLER_KINDS:
        kept = overlay(kept, redact(obj, keep_annotation=REVISION))
    elif kind in PLANNING_KINDS:
        kept = overlay(kept, cut(obj, PLANNING_KINDS[kind].fields))
    return kept


class Inventory:
    """Learns from a cluster's objects. Methods raise FieldError for one that cannot be read."""

    def __init__(self, admission: Admission) -> None:
        self.admission = admission
        self.workloads: defaultdict[str, dict[Key, Json]] = defaultdict(dict)
        """By kind, as they were read. Few are looked at."""
        self.budgets: dict[Key, EvictionBudget] = {}
        self.free_storage: dict[Key, int] = {}
        """Bytes, by CSIStorageCapacity."""
        self.autoscaled: dict[str, tuple[int, int]] = {}
        """By workload's title: the fewest and the most replicas that its autoscaler allows."""
        self.unready: set[str] = set()
        """The UIDs of the pods that run, and are not ready."""
        self.unstarted: set[str] = set()
        """Of those that have a node, and are still in the phase Pending."""
        self._newest_sets: dict[Key, tuple[int, str]] = {}

    def learn(self, obj: Json) -> None:
        kind = obj["kind"]
        if kind not in PLANNING_KINDS or not is_built_in(obj):
            return
        if kind == "Pod":
            self._learn_readiness(obj)
            return
        key = PLANNING_KINDS[kind].key_of(obj)
        if kind in CONTROLLER_KINDS:
            self.workloads[kind][key] = obj
        match kind:
            case "ReplicaSet":
                self._learn_revision(obj)
            case "PodDisruptionBudget":
                self.budgets[key] = parse_eviction_budget(obj)
            case "CSIStorageCapacity" if obj.get("capacity") is not None:
                self.free_storage[key] = size(obj, "capacity")
            case "HorizontalPodAutoscaler":
                nested(obj, "spec", self._learn_autoscaler, key[0])
            case _:
                self.admission.learn(obj)

    def workload(self, kind: str, key: Key) -> LiveWorkload | None:
        if not (obj := self.workloads[kind].get(key)):
            return None
        revision = nested(obj, "status", text, "updateRevision")
        if kind == "Deployment" and key in self._newest_sets:
            revision = self._newest_sets[key][1]
        return LiveWorkload.of(obj, revision)

    def _learn_readiness(self, pod: Json) -> None:
        if is_unready(pod):
            uid = parse_identity(pod).uid
            is_unstarted = section(pod, "status").get("phase") == "Pending"
            (self.unstarted if is_unstarted else self.unready).add(uid)

    def _learn_autoscaler(self, spec: Json, namespace: str) -> None:
        kind, name = (nested(spec, "scaleTargetRef", text, key) for key in ("kind", "name"))
        fewest = integer(spec, "minReplicas") or 1
        self.autoscaled[f"{kind} {namespace}/{name}"] = (fewest, integer(spec, "maxReplicas"))

    def _learn_revision(self, replica_set: Json) -> None:
        meta = parse_meta(replica_set)
        number = meta.annotations.get(REVISION, "")
        if meta.controller and number.isdecimal():
            key = (meta.namespace, meta.controller.name)
            revision = (int(number), meta.name.rpartition("-")[2])
            self._newest_sets[key] = max(self._newest_sets.get(key, revision), revision)


def is_unready(pod: Json) -> bool:
    """Whether it has a node, and is not ready. Of other pods there is nothing to learn."""
    status = section(pod, "status")
    is_down = status.get("phase") == "Pending" or any(each(status, "conditions", _says_unready))
    return is_down and bool(nested(pod, "spec", text, "nodeName"))


def _says_unready(condition: Json) -> bool:
    return condition.get("type") == "Ready" and condition.get("status") != "True"
