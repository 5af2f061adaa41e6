"""Nodes by label. The nodes that share a label's value are a topology domain."""

from collections.abc import Iterator

from extender.cache.nodeset import NodeSet, toggle, union, without
from extender.cache.numbers import NodeNumbers
from extender.model.selector import Requirement


class Topology:
    """The nodes that carry one label key, by value."""

    __slots__ = ("_alone", "_value_at", "domains", "nodes")

    def __init__(self) -> None:
        self.nodes: NodeSet = 0
        self.domains: dict[str, NodeSet] = {}
        self._value_at: dict[int, str] = {}
        # Nodes that are a domain by themselves, as all are for the hostname label. They need no
        # summing, which keeps the methods below from looping over thousands of domains.
        self._alone: NodeSet = 0

    def toggle(self, index: int, value: str) -> None:
        """Add a node, or take it out again."""
        bit = 1 << index
        before = self.domains.get(value, 0)
        toggle(self.domains, value, bit)
        self.nodes ^= bit
        for domain in (before, before ^ bit):
            if domain.bit_count() == 1:
                self._alone ^= domain
        if self._value_at.pop(index, None) is None:
            self._value_at[index] = value

    def matching(self, requirement: Requirement, everyone: NodeSet) -> NodeSet:
        if requirement.operator in ("Gt", "Lt"):
            return union(n for value, n in self.domains.items() if requirement.accepts(value))
        named = self.nodes
        if requirement.operator in ("In", "NotIn"):
            named = union([self.domains.get(value, 0) for value in requirement.values])
        return without(everyone, named) if requirement.accepts(None) else named

    def around(self, nodes: NodeSet) -> NodeSet:
        """Every node that shares a domain with one of these."""
        return nodes & self._alone | union(self._shared_domains(nodes))

    def count_domains(self, nodes: NodeSet) -> int:
        return (nodes & self._alone).bit_count() + sum(1 for _ in self._shared_domains(nodes))

    def totals(self, per_node: NodeNumbers) -> NodeNumbers:
        """For each node, the sum over its domain."""
        domains = self._shared_domains(per_node.nonzero())
        shared = NodeNumbers.from_groups([(per_node.total(domain), domain) for domain in domains])
        return per_node.within(self._alone) + shared

    def _shared_domains(self, nodes: NodeSet) -> Iterator[NodeSet]:
        left = without(nodes & self.nodes, self._alone)
        while left:
            domain = self.domains[self._value_at[left.bit_length() - 1]]
            yield domain
            left = without(left, domain)
