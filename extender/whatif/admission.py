"""What the API server does to a new pod or claim, as far as that bears on scheduling."""

from collections.abc import Iterator
from typing import NamedTuple

from extender.model.affinity import PREFERRED, REQUIRED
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
from extender.model.meta import parse_meta
from extender.model.quantity import amounts
from extender.model.storage import BETA_CLASS, DEFAULT_CLASS_MARKS
from extender.whatif.limit_ranges import Limits, parse_limit_range

ADMISSION_KINDS = frozenset(["PriorityClass", "LimitRange", "RuntimeClass", "StorageClass"])

_TOLERATED_FOR_A_WHILE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class _Priority(NamedTuple):
    value: int = 0
    preemption_policy: str = ""
    is_default: bool = False


class _Runtime(NamedTuple):
    overhead: Json
    node_selector: Json
    tolerations: tuple[Json, ...]


class Admission:
    """Learns from the ADMISSION_KINDS. Methods raise FieldError where the server would refuse."""

    def __init__(self) -> None:
        self._priorities = {
            "system-cluster-critical": _Priority(2_000_000_000),
            "system-node-critical": _Priority(2_000_001_000),
        }
        self._runtimes: dict[str, _Runtime] = {}
        self._limits: dict[str, dict[str, tuple[Limits, ...]]] = {}
        self._default_classes: dict[str, str] = {}
        """Creation times by name."""

    def learn(self, obj: Json) -> None:
        meta = parse_meta(obj)
        match obj["kind"]:
            case "PriorityClass":
                self._priorities[meta.name] = _Priority(
                    integer(obj, "value"), text(obj, "preemptionPolicy"), flag(obj, "globalDefault")
                )
            case "RuntimeClass":
                nested(obj, "overhead", amounts, "podFixed")
                self._runtimes[meta.name] = _Runtime(
                    nested(obj, "overhead", section, "podFixed"),
                    nested(obj, "scheduling", text_map, "nodeSelector"),
                    nested(obj, "scheduling", each, "tolerations", dict),
                )
            case "LimitRange":
                self._limits.setdefault(meta.namespace, {})[meta.name] = parse_limit_range(obj)
            case "StorageClass":
                self._default_classes.pop(meta.name, None)
                if "true" in map(meta.annotations.get, DEFAULT_CLASS_MARKS):
                    created = nested(obj, "metadata", text, "creationTimestamp")
                    self._default_classes[meta.name] = created or "yet to come"  # after any date

    def admit_claim(self, claim: Json) -> None:
        spec = claim["spec"] = dict(section(claim, "spec"))
        has_class = spec.get("storageClassName") is not None
        if self._default_classes and not has_class:
            newest = max(sorted(self._default_classes), key=self._default_classes.__getitem__)
            if BETA_CLASS not in nested(claim, "metadata", section, "annotations"):
                spec["storageClassName"] = newest

    def admit_spec(self, spec: Json, namespace: str) -> None:
        """Fill in a pod's spec, whose fields are known to be of the right types."""
        containers = [*(spec.get("initContainers") or ()), *spec["containers"]]
        for container in containers:
            resources = container["resources"] = dict(section(container, "resources"))
            resources["limits"] = dict(section(resources, "limits"))
            resources["requests"] = resources["limits"] | section(resources, "requests")
            for port in section_list(container, "ports") if flag(spec, "hostNetwork") else ():
                port["hostPort"] = port.get("hostPort") or port.get("containerPort")
        _default_pod_level_requests(spec, containers)
        ranges = self._limits.get(namespace, {})
        limits = [limit for name in sorted(ranges) for limit in ranges[name]]
        for key in ("initContainers", "containers"):
            each(spec, key, nested, "resources", _apply_limits, limits)
        self._set_priority(spec)
        _add_default_tolerations(spec)
        self._apply_runtime(spec)

    def _set_priority(self, spec: Json) -> None:
        name = text(spec, "priorityClassName")
        if name not in self._priorities and spec.get("priority") is not None:
            return  # A pod that was saved from a cluster has been through this.
        if name and name not in self._priorities:
            raise _missing("PriorityClass", name, "priorityClassName")
        defaults = [priority for priority in self._priorities.values() if priority.is_default]
        chosen = self._priorities[name] if name else min(defaults, default=_Priority())
        spec["priority"] = chosen.value
        spec["preemptionPolicy"] = spec.get("preemptionPolicy") or chosen.preemption_policy

    def _apply_runtime(self, spec: Json) -> None:
        name = text(spec, "runtimeClassName")
        if not name or (name not in self._runtimes and spec.get("overhead")):
            return
        if name not in self._runtimes:
            raise _missing("RuntimeClass", name, "runtimeClassName")
        overhead, selector, tolerations = self._runtimes[name]
        own = section(spec, "nodeSelector")
        for key, value in selector.items():
            if own.get(key, value) != value:
                raise FieldError(f"RuntimeClass {name} needs {value!r} here", "nodeSelector", key)
        spec["overhead"], spec["nodeSelector"] = overhead, {**own, **selector}
        spec["tolerations"] += [one for one in tolerations if one not in spec["tolerations"]]


def merge_label_keys(spec: Json, labels: Json) -> None:
    """Turn matchLabelKeys and mismatchLabelKeys of pod affinity terms into requirements."""
    for term in pod_affinity_terms(spec):
        if (selector := term.get("labelSelector")) is None:
            continue
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in term.get(field) or ():
                if key in labels:
                    added = {"key": key, "operator": operator, "values": [labels[key]]}
                    selector["matchExpressions"] = [
                        *(selector.get("matchExpressions") or ()),
                        added,
                    ]


def pod_affinity_terms(spec: Json) -> Iterator[Json]:
    for side in ("podAffinity", "podAntiAffinity"):
        terms = nested(spec, "affinity", section, side)
        yield from section_list(terms, REQUIRED)
        yield from (section(one, "podAffinityTerm") for one in section_list(terms, PREFERRED))


def section_list(parent: Json, key: str) -> tuple[Json, ...]:
    return each(parent, key, lambda item: item)


def _missing(kind: str, name: str, field: str) -> FieldError:
    return FieldError(f"no {kind} {name!r} is in the cluster, the snapshot or these files", field)


def _default_pod_level_requests(spec: Json, containers: list[Json]) -> None:
    # Where containers request a resource the default is their sum, which counts in any case.
    resources = section(spec, "resources")
    for name, limit in section(resources, "limits").items():
        if not any(name in container["resources"]["requests"] for container in containers):
            resources["requests"] = {name: limit} | section(resources, "requests")


def _apply_limits(resources: Json, limits: list[Limits]) -> None:
    for limit in limits:
        limit.fill_in(resources)
    ceilings = dict(amounts(resources, "limits"))
    for name, request in amounts(resources, "requests"):
        if request > ceilings.get(name, request):
            raise FieldError(f"is above the limit of {resources['limits'][name]}", "requests", name)
    for limit in limits:
        limit.check(resources)


def _add_default_tolerations(spec: Json) -> None:
    own = section_list(spec, "tolerations")
    covered = {text(one, "key") for one in own if text(one, "effect") in ("", "NoExecute")}
    spec["tolerations"] = [*own] + [
        {"key": key, "operator": "Exists", "effect": "NoExecute"}
        for key in _TOLERATED_FOR_A_WHILE
        if covered.isdisjoint(["", key])
    ]
