"""Objects that gather pods by label: Services, controllers and disruption budgets."""

from typing import NamedTuple

from extender.model.fields import Json, integer, nested, section, text_map
from extender.model.frozen import FrozenMap
from extender.model.meta import parse_identity, parse_meta
from extender.model.selector import NOTHING, Selector, equal_to, label_selector


class Group(NamedTuple):
    namespace: str
    name: str
    selector: Selector


class Budget(NamedTuple):
    namespace: str
    name: str
    selector: Selector
    disruptions_allowed: int
    disrupted_pods: frozenset[str]


def parse_map_group(raw: Json) -> Group:
    """Read a Service or a ReplicationController, whose selector is a plain map."""
    name, namespace, _ = parse_identity(raw)
    return Group(namespace, name, equal_to(nested(raw, "spec", text_map, "selector")) or NOTHING)


def parse_selector_group(raw: Json) -> Group:
    """Read a ReplicaSet or a StatefulSet."""
    name, namespace, _ = parse_identity(raw)
    return Group(namespace, name, nested(raw, "spec", label_selector, "selector"))


def parse_budget(raw: Json) -> Budget:
    namespace, name, selector = parse_selector_group(raw)
    return Budget(
        namespace,
        name,
        selector or NOTHING,  # Preemption, unlike eviction, ignores a budget that selects all pods.
        nested(raw, "status", integer, "disruptionsAllowed"),
        frozenset(nested(raw, "status", section, "disruptedPods")),
    )


def parse_namespace_labels(raw: Json) -> FrozenMap[str]:
    return parse_meta(raw).labels
