"""How many pods of some description are on each node."""

from collections import Counter, OrderedDict
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from extender.cache.multimap import file_under
from extender.cache.nodes import Nodes
from extender.cache.nodeset import NodeSet, from_indexes
from extender.cache.numbers import NodeNumbers
from extender.cache.selector_index import SelectorIndex
from extender.model.frozen import EMPTY
from extender.model.pod import Pod
from extender.model.selector import EVERYTHING, Selector, matches

MAX_QUERIES = 4096


class PodQuery(NamedTuple):
    namespaces: frozenset[str] | None
    """None means all."""
    selector: Selector
    terminating_too: bool = True
    below_priority: int | None = None
    controllers: frozenset[str] | None = None
    """By UID. None means any, or none."""
    resource: str = ""
    """If set, each pod counts as much as it requests of this."""

    def selects(self, pod: Pod) -> bool:
        return (
            (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.terminating_too or not pod.terminating)
            and (self.below_priority is None or pod.spec.priority < self.below_priority)
            and (self.controllers is None or _controller_uid(pod) in self.controllers)
            and matches(self.selector, pod.labels)
        )


class PodCounts:
    """Counts are built on first use from inverted indexes, then kept current."""

    def __init__(self, nodes: Nodes, pods: Mapping[str, Pod]) -> None:
        self._nodes = nodes
        self._pods = pods
        self._by_namespace: dict[str, set[str]] = {}
        self._by_controller: dict[str, set[str]] = {}
        self._by_label: dict[str, dict[str, set[str]]] = {}
        self._counts: OrderedDict[PodQuery, NodeNumbers] = OrderedDict()
        self._queries: SelectorIndex[PodQuery] = SelectorIndex()
        self._controller_queries: SelectorIndex[PodQuery] = SelectorIndex()
        """Those that name controllers, with the UIDs in place of namespaces."""

    def per_node(self, query: PodQuery) -> NodeNumbers:
        counts = self._counts.get(query)
        if counts is not None:
            self._counts.move_to_end(query)
            return counts
        if len(self._counts) >= MAX_QUERIES:
            oldest, _ = self._counts.popitem(last=False)
            is_plain = oldest.controllers is None
            (self._queries if is_plain else self._controller_queries).remove(oldest)
        counts = self._counts[query] = self._count(query)
        if query.controllers is None:
            self._queries.add(query, query.namespaces, query.selector)
        else:
            self._controller_queries.add(query, query.controllers, EVERYTHING)
        return counts

    def matching(self, query: PodQuery, nodes: NodeSet | None = None) -> Iterable[Pod]:
        """In no set order."""
        if nodes is None:
            return filter(query.selects, map(self._pods.__getitem__, self._shortlist(query)))
        holding = self._nodes.states(nodes & self.per_node(query).nonzero())
        return filter(query.selects, chain.from_iterable(state.pods.values() for state in holding))

    def charge(self, pod: Pod, node: NodeSet, sign: int) -> None:
        file_under(self._by_namespace, pod.namespace, pod.uid, sign)
        for key, value in pod.labels.items():
            by_value = self._by_label.setdefault(key, {})
            file_under(by_value, value, pod.uid, sign)
            if not by_value:
                del self._by_label[key]
        queries = self._queries.candidates(pod.namespace, pod.labels)
        if pod.controller:
            file_under(self._by_controller, pod.controller.uid, pod.uid, sign)
            queries = chain(queries, self._controller_queries.candidates(pod.controller.uid, EMPTY))
        for query in queries:
            if not query.selects(pod):
                continue
            counts = self._counts[query]
            if query.resource:
                amount = NodeNumbers.constant(pod.requests.get(query.resource, 0), node)
                self._counts[query] = counts + amount if sign > 0 else counts - amount
            else:
                self._counts[query] = counts.step(node, sign)

    def _count(self, query: PodQuery) -> NodeNumbers:
        pods = self.matching(query)
        by_name = Counter([] if query.resource else [pod.node_name for pod in pods])
        if query.resource:
            for pod in pods:
                by_name[pod.node_name] += pod.requests.get(query.resource, 0)
        by_index = {self._nodes.slot(name).index: count for name, count in by_name.items()}
        indexes = sorted(by_index)
        return NodeNumbers.from_values([by_index[i] for i in indexes], from_indexes(indexes))

    def _shortlist(self, query: PodQuery) -> Iterable[str]:
        """The UIDs under whichever of the query's conditions has the fewest."""
        options: list[Collection[Collection[str]]] = [[self._pods]]
        if query.namespaces is not None:
            options.append([self._by_namespace.get(name, ()) for name in query.namespaces])
        if query.controllers is not None:
            options.append([self._by_controller.get(uid, ()) for uid in query.controllers])
        for key, operator, values in query.selector:
            by_value = self._by_label.get(key, {})
            if operator == "In":
                options.append([by_value.get(value, ()) for value in values])
            elif operator == "Exists":
                options.append(by_value.values())
        return chain.from_iterable(min(options, key=lambda sets: sum(map(len, sets))))


def _controller_uid(pod: Pod) -> str | None:
    return pod.controller.uid if pod.controller else None
