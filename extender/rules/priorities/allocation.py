"""LeastRequestedPriority and MostRequestedPriority: the mean of a cpu and a memory score."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import (
    MAX_SCORE,
    Priority,
)

_Rate = Callable[[str, int, list[NodeState]], list[int]]


@dataclass
class Allocation(Priority):
    rate: _Rate

    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        total, with_both = ZERO, nodes
        for resource in ("cpu", "memory"):
            amount = pod.spec.demand.scored_incoming.get(resource, 0)
            rate = partial(self.rate, resource, amount)
            total += cluster.equivalence.numbers((self.rate, resource, amount), nodes, rate)
            has = partial(_has, resource)
            with_both &= cluster.equivalence.numbers((_has, resource), nodes, has).nonzero()
        # A resource that a node lacks drops out of its mean.
        return total.replace(with_both, total.halved().within(with_both))


def _has(resource: str, states: list[NodeState]) -> list[int]:
    return [state.allocatable.get(resource, 0) > 0 for state in states]


def _share_free(resource: str, amount: int, states: list[NodeState]) -> list[int]:
    return [
        free * MAX_SCORE // total
        if (free := (total := s.allocatable.get(resource, 0)) - s.scored.get(resource, 0) - amount)
        > 0
        else 0
        for s in states
    ]


def share_used(resource: str, amount: int, states: list[NodeState]) -> list[int]:
    return [
        min(s.scored.get(resource, 0) + amount, total) * MAX_SCORE // total
        if (total := s.allocatable.get(resource, 0))
        else 0
        for s in states
    ]


LEAST_REQUESTED = Allocation(_share_free)
MOST_REQUESTED = Allocation(share_used)
