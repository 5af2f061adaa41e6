"""Objects that gather pods by label: Services, controllers and disruption budgets."""

from typing import NamedTuple

from extender.model.fields import Json, integer, nested, section, text_map
from extender.model.frozen import FrozenMap
from extender.model.meta import Owner, parse_identity, parse_meta
from extender.model.selector import NOTHING, Selector, equal_to, label_selector

CONTROLLER_KINDS = {
    "ReplicationController": "",
    "ReplicaSet": "apps",
    "Deployment": "apps",
    "StatefulSet": "apps",
    "DaemonSet": "apps",
    "Job": "batch",
}
"""The kinds through which a pod's owner is traced, each with its API group."""


class Group(NamedTuple):
    namespace: str
    name: str
    selector: Selector
    uid: str = ""
    controller: Owner | None = None
    replicas: int = 1
    """For a controller: how many pods it wants at once."""


class Budget(NamedTuple):
    namespace: str
    name: str
    selector: Selector
    disruptions_allowed: int
    disrupted_pods: frozenset[str]


def parse_map_group(raw: Json) -> Group:
    """Read a Service or a ReplicationController, whose selector is a plain map."""
    return _group(raw, equal_to(nested(raw, "spec", text_map, "selector")) or NOTHING)


def parse_selector_group(raw: Json) -> Group:
    """Read a Deployment, a ReplicaSet or a StatefulSet."""
    return _group(raw, nested(raw, "spec", label_selector, "selector"))


def parse_daemon_set(raw: Json) -> Group:
    wanted = nested(raw, "status", integer, "desiredNumberScheduled")
    return parse_selector_group(raw)._replace(replicas=wanted)


def parse_job(raw: Json) -> Group:
    at_once = nested(raw, "spec", _number, "parallelism", 1)
    wanted = min(at_once, nested(raw, "spec", _number, "completions", at_once))
    return parse_selector_group(raw)._replace(replicas=wanted)


def _group(raw: Json, selector: Selector) -> Group:
    meta = parse_meta(raw)
    replicas = nested(raw, "spec", _number, "replicas", 1)
    return Group(meta.namespace, meta.name, selector, meta.uid, meta.controller, replicas)


def _number(spec: Json, key: str, default: int) -> int:
    return default if spec.get(key) is None else integer(spec, key)


def parse_budget(raw: Json) -> Budget:
    name, namespace, _ = parse_identity(raw)
    selector = nested(raw, "spec", label_selector, "selector")
    return Budget(
        namespace,
        name,
        selector or NOTHING,  # Preemption, unlike eviction, ignores a budget that selects all pods.
        nested(raw, "status", integer, "disruptionsAllowed"),
        frozenset(nested(raw, "status", section, "disruptedPods")),
    )


def parse_namespace_labels(raw: Json) -> FrozenMap[str]:
    return parse_meta(raw).labels
