"""What the API server does to a new pod or claim, as far as that bears on scheduling."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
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
from extender.model.frozen import EMPTY
from extender.model.meta import parse_meta
from extender.model.quantity import amounts
from extender.model.storage import BETA_CLASS, DEFAULT_CLASS_MARKS
from extender.whatif.limit_ranges import Limits, parse_limit_range
from extender.whatif.pod_resources import (
    CONTAINER_LISTS,
    admit_resources,
    containers_of,
    is_extended,
)
from extender.whatif.quotas import Quota, parse_quota

# Two plugins that are off unless the API server's flags say otherwise, as those of some clouds do.
EXTENDED_TOLERATION = "ExtendedResourceToleration"
NODE_SELECTOR = "PodNodeSelector"
NAMESPACE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"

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
    """Learns from classes, ranges and quotas. Raises FieldError where the server would refuse."""

    def __init__(self, plugins: Mapping[str, bool] = EMPTY) -> None:
        self.plugins = dict(plugins)
        """Whether each optional plugin is on, where that is known."""
        self.node_selectors: dict[str, Json] = {}
        """By namespace."""
        self._priorities = {
            "system-cluster-critical": _Priority(2_000_000_000),
            "system-node-critical": _Priority(2_000_001_000),
        }
        self._runtimes: dict[str, _Runtime] = {}
        self._limits: defaultdict[str, dict[str, tuple[Limits, ...]]] = defaultdict(dict)
        self._quotas: defaultdict[str, dict[str, Quota]] = defaultdict(dict)
        self._default_classes: dict[str, str] = {}
        """Creation times by name."""

    @property
    def quotas(self) -> list[Quota]:
        return [quota for by_name in self._quotas.values() for quota in by_name.values()]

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
                self._limits[meta.namespace][meta.name] = parse_limit_range(obj)
            case "ResourceQuota":
                self._quotas[meta.namespace][meta.name] = parse_quota(obj)
            case "Namespace" if NAMESPACE_SELECTOR in meta.annotations:
                self.node_selectors[meta.name] = _label_pairs(meta.annotations[NAMESPACE_SELECTOR])
            case "StorageClass":
                self._default_classes.pop(meta.name, None)
                if "true" in map(meta.annotations.get, DEFAULT_CLASS_MARKS):
                    created = nested(obj, "metadata", text, "creationTimestamp")
                    self._default_classes[meta.name] = created or "yet to come"  # after any date

    def admit_claim(self, claim: Json, namespace: str) -> None:
        spec = claim["spec"] = dict(section(claim, "spec"))
        for bounds in self._ranges(namespace):
            if bounds.applies_to == "PersistentVolumeClaim":
                nested(claim, "spec", nested, "resources", _check_size, bounds)
        has_class = spec.get("storageClassName") is not None
        if self._default_classes and not has_class:
            newest = max(sorted(self._default_classes), key=self._default_classes.__getitem__)
            if BETA_CLASS not in nested(claim, "metadata", section, "annotations"):
                spec["storageClassName"] = newest

    def admit_spec(self, spec: Json, namespace: str, *, was_admitted: bool = False) -> None:
        """Fill in a pod's spec, whose fields are known to be of the right types.

        A pod that was saved from a cluster `was_admitted`, and may hold what only the server sets.
        """
        for key in CONTAINER_LISTS if flag(spec, "hostNetwork") else ():
            each(spec, key, each, "ports", _use_host_port)
        quotas = self._quotas[namespace].values()
        admit_resources(spec, self._ranges(namespace), quotas)
        if not was_admitted or spec.get("priority") is None:
            self._set_priority(spec)
        _add_default_tolerations(spec)
        if self.plugins.get(EXTENDED_TOLERATION):
            _tolerate_extended_resources(spec)
        if self.plugins.get(NODE_SELECTOR, True):
            _add_node_selector(
                spec, self.node_selectors.get(namespace, {}), f"namespace {namespace}"
            )
        if not was_admitted or not spec.get("overhead"):
            self._apply_runtime(spec)

    def _ranges(self, namespace: str) -> list[Limits]:
        ranges = self._limits[namespace]
        return [limits for name in sorted(ranges) for limits in ranges[name]]

    def _set_priority(self, spec: Json) -> None:
        name = text(spec, "priorityClassName")
        if name and name not in self._priorities:
            raise _missing("PriorityClass", name, "priorityClassName")
        defaults = [priority for priority in self._priorities.values() if priority.is_default]
        chosen = self._priorities[name] if name else min(defaults, default=_Priority())
        policy = chosen.preemption_policy or "PreemptLowerPriority"
        for key, value in (("priority", chosen.value), ("preemptionPolicy", policy)):
            if spec.get(key) not in (None, value):
                raise FieldError(f"comes from the PriorityClass, which makes it {value}", key)
            spec[key] = value

    def _apply_runtime(self, spec: Json) -> None:
        name = text(spec, "runtimeClassName")
        if name and name not in self._runtimes:
            raise _missing("RuntimeClass", name, "runtimeClassName")
        overhead, selector, tolerations = self._runtimes[name] if name else _Runtime({}, {}, ())
        own = dict(amounts(spec, "overhead"))
        if own and own != dict(amounts({"overhead": overhead}, "overhead")):
            raise FieldError("comes from the RuntimeClass, and may not differ from it", "overhead")
        _add_node_selector(spec, selector, f"RuntimeClass {name}")
        spec["overhead"] = overhead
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


def _check_size(resources: Json, bounds: Limits) -> None:
    requests = dict(amounts(resources, "requests"))
    bounds.check(requests, requests)


def _use_host_port(port: Json) -> None:
    port["hostPort"] = port.get("hostPort") or port.get("containerPort")
    if port["hostPort"] != port.get("containerPort"):
        raise FieldError("must equal containerPort, as the pod has hostNetwork", "hostPort")


def _add_node_selector(spec: Json, selector: Json, source: str) -> None:
    own = section(spec, "nodeSelector")
    for key, value in selector.items():
        if own.get(key, value) != value:
            raise FieldError(f"{source} needs {value!r} here", "nodeSelector", key)
    spec["nodeSelector"] = {**own, **selector}


def _tolerate_extended_resources(spec: Json) -> None:
    names = {name for one in containers_of(spec) for name in one["resources"]["requests"]}
    for name in sorted(filter(is_extended, names)):
        toleration = {"key": name, "operator": "Exists", "effect": "NoSchedule"}
        spec["tolerations"] += [] if toleration in spec["tolerations"] else [toleration]


def _label_pairs(written: str) -> Json:
    pairs = (pair.partition("=") for pair in written.split(",") if pair.strip())
    return {key.strip(): value.strip() for key, _, value in pairs}


def _add_default_tolerations(spec: Json) -> None:
    own = section_list(spec, "tolerations")
    covered = {text(one, "key") for one in own if text(one, "effect") in ("", "NoExecute")}
    spec["tolerations"] = [*own] + [
        {"key": key, "operator": "Exists", "effect": "NoExecute"}
        for key in _TOLERATED_FOR_A_WHILE
        if covered.isdisjoint(["", key])
    ]
