"""The pod affinity terms of placed pods, which bear on the pods that come after them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from extender.cache.nodeset import NodeSet
from extender.cache.numbers import NodeNumbers, tally
from extender.cache.selector_index import SelectorIndex
from extender.model.affinity import PodTerm
from extender.model.pod import Pod
from extender.model.selector import NOTHING


class PlacedTerm(NamedTuple):
    term: PodTerm
    weight: int
    """For preferences only; negative for anti-affinity."""
    owner_priority: int


class PlacedTerms:
    """Distinct terms, each with the number of its owners on each node."""

    def __init__(self) -> None:
        self._owners: dict[PlacedTerm, NodeNumbers] = {}
        self._index: SelectorIndex[PlacedTerm] = SelectorIndex()

    def charge(self, placed: PlacedTerm, node: NodeSet, sign: int) -> None:
        distinct = len(self._owners)
        tally(self._owners, placed, node, sign)
        if len(self._owners) > distinct:
            term = placed.term
            namespaces = term.namespaces if term.namespace_selector == NOTHING else None
            self._index.add(placed, namespaces, term.selector)
        elif len(self._owners) < distinct:
            self._index.remove(placed)

    def selecting(
        self, pod: Pod, namespace_labels: Mapping[str, str]
    ) -> Iterator[tuple[PlacedTerm, NodeNumbers]]:
        for placed in self._index.candidates(pod.namespace, pod.labels):
            if placed.term.selects(pod.namespace, namespace_labels, pod.labels):
                yield placed, self._owners[placed]
