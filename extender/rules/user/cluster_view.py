"""The `cluster` that a rule is given. It asks the indexes that pod affinity uses.

So it counts reservations and follows what preemption supposes. Each run of a rule gets a new one,
which answers equal questions once.
"""

from collections.abc import Hashable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from extender.cache.nodeset import NodeSet, without
from extender.cache.numbers import NodeNumbers
from extender.cache.pod_counts import PodQuery
from extender.model.selector import EVERYTHING, Requirement, Selector
from extender.rules.user.node_views import POD_FIELDS, NodeView, views_of
from extender.rules.user.owners import controllers_under
from extender.rules.user.pod_view import PodView, view_of_pod
from extender.rules.user.selector_text import parse_selector
from extender.rules.user.sight import Sight
from extender.rules.user.views import Labels, Owner

# Every bit is set. It takes in the pods of a node that has gone, which may still be running.
_ANYWHERE: NodeSet = -1
_ALL_PODS = PodQuery(None, EVERYTHING)


class _Counts(NamedTuple):
    per_node: NodeNumbers
    holding: NodeSet
    everywhere: int


class ClusterView:
    def __init__(self, sight: Sight) -> None:
        self._sight = sight
        self._nodes = sight.cluster.nodes
        self._counts: dict[Hashable, _Counts] = {}
        self._pods: dict[Hashable, tuple[PodView, ...]] = {}
        self._selected: dict[str, NodeSet] = {}
        self._listed: dict[NodeSet, tuple[_OtherNode, ...]] = {}
        self._named: dict[str, _OtherNode | None] = {}

    def count(
        self,
        labels: Labels | None = None,
        namespace: str | None = None,
        owner: Owner | None = None,
        nodes: Labels | None = None,
    ) -> int:
        return self.total("", labels, namespace, owner, nodes)

    def total(
        self,
        resource: str,
        labels: Labels | None = None,
        namespace: str | None = None,
        owner: Owner | None = None,
        nodes: Labels | None = None,
    ) -> int:
        question = resource, labels and _hashable(labels), namespace, owner
        counts = self._counts.get(question)
        if counts is None:
            query = self._query(labels, namespace, owner)._replace(resource=resource)
            per_node = self._sight.cluster.pod_counts.per_node(query)
            counts = _Counts(per_node, per_node.nonzero(), per_node.total(_ANYWHERE))
            self._counts[question] = counts
        if nodes is None:
            return counts.everywhere
        holding = counts.holding & self._select(nodes)
        return counts.per_node.total(holding) if holding else 0

    def pods(
        self,
        labels: Labels | None = None,
        namespace: str | None = None,
        owner: Owner | None = None,
        nodes: Labels | None = None,
    ) -> Sequence[PodView]:
        question = labels and _hashable(labels), namespace, owner, nodes and _hashable(nodes)
        found = self._pods.get(question)
        if found is None:
            query = self._query(labels, namespace, owner)
            within = None if nodes is None else self._select(nodes)
            pods = self._sight.cluster.pod_counts.matching(query, within)
            in_order = sorted(pods, key=attrgetter("namespace", "name"))
            found = self._pods[question] = tuple(map(view_of_pod, in_order))
        return found

    def nodes(self, labels: Labels | None = None) -> Sequence["_OtherNode"]:
        self._sight.rests_on(self._sight.cluster.journal)
        selected = self._select(labels or "")
        if selected not in self._listed:
            names = sorted(self._nodes.names(selected))
            self._listed[selected] = tuple(filter(None, map(self.node, names)))
        return self._listed[selected]

    def node(self, name: str) -> "_OtherNode | None":
        try:
            return self._named[name]
        except KeyError:
            cluster, state = self._sight.cluster, self._nodes.get(name)
        self._sight.rests_on(cluster.journal)
        found = _OtherNode(views_of([state], cluster)[0], self._sight) if state else None
        self._named[name] = found
        return found

    def _query(self, labels: Labels | None, namespace: str | None, owner: Owner | None) -> PodQuery:
        if not isinstance(owner, Owner | None):
            raise TypeError(f"owner must be a pod's owner, not {owner!r}")
        if not isinstance(namespace, str | None):
            raise TypeError(f"namespace must be a name, not {namespace!r}")
        query = PodQuery(
            None if namespace is None else frozenset([namespace]),
            parse_selector(labels) if isinstance(labels, str) else _equal_to(labels or {}),
            controllers=controllers_under(owner, self._sight) if owner else None,
        )
        self._sight.rests_on(self._sight.cluster.journal)
        self._sight.queries.add(query)
        return query

    def _select(self, labels: Labels) -> NodeSet:
        if isinstance(labels, str):
            if labels not in self._selected:
                self._selected[labels] = self._nodes.matching(parse_selector(labels))
            return self._selected[labels]
        # Not through a Selector: a rule may ask this for each of hundreds of racks.
        selected = self._nodes.present
        for key, value in labels.items():
            topology = self._nodes.topology(key)
            if _checked(key, value) is None:
                selected = without(selected, topology.nodes)
            else:
                selected &= topology.domains.get(value or "", 0)
        return selected


class _OtherNode:
    """A node that the rule looked up. Its pods matter to the answer only if the rule reads them."""

    def __init__(self, view: NodeView, sight: Sight) -> None:
        vars(self).update(_view=view, _sight=sight, name=view.name, labels=view.labels)

    def __getattr__(self, field: str) -> Any:
        if field in POD_FIELDS:
            self._sight.queries.add(_ALL_PODS)
        return getattr(self._view, field)

    __setattr__ = NodeView.__setattr__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NodeView | _OtherNode) and self.name == other.name

    def __hash__(self) -> int:
        self._sight.queries.add(_ALL_PODS)  # It may be the key to a memo of its pods.
        return hash(self._view)


def _hashable(labels: Labels) -> Hashable:
    if isinstance(labels, str):
        return labels
    if type(labels) is not dict and not isinstance(labels, Mapping):
        raise TypeError(f'labels are selected by a mapping or by text such as "a=b": {labels!r}')
    return tuple(labels.items())


def _equal_to(labels: Mapping[str, str | None]) -> Selector:
    return tuple(
        Requirement(key, "DoesNotExist")
        if _checked(key, value) is None
        else Requirement(key, "In", frozenset([value or ""]))
        for key, value in sorted(labels.items())
    )


def _checked(key: str, value: str | None) -> str | None:
    if value is None or isinstance(value, str):
        return value
    raise TypeError(f"the value of the label {key} must be text, not {value!r}")
