"""LeastRequestedPriority and MostRequestedPriority: the mean of a cpu and a memory score."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

from extender.cache.cluster import Cluster
from extender.cache.nodes import Load, NodeState
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import MAX_SCORE, Priority
from extender.rules.priorities.brackets import Bracket, bracket

_Rate = Callable[[int, Iterable[Load]], list[int]]
_Amounts = list[tuple[str, int]]


@dataclass
class Allocation(Priority):
    rate: _Rate
    best_case: Callable[[Bracket], int]
    """Picks the end of a bracket that rates highest."""

    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        return self._mean(_amounts(pod), nodes, cluster)

    def ceiling(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        amounts = [(name, self.best_case(bracket(name, n))) for name, n in _amounts(pod)]
        return self._mean(amounts, nodes, cluster)

    def _mean(self, amounts: _Amounts, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        scores = ZERO
        for resource, amount in amounts:
            rate = partial(self._rate, resource, amount)
            scores += cluster.equivalence.numbers((self.rate, resource, amount), nodes, rate)
        # A resource that a node lacks drops out of its mean.
        with_both = nodes & cluster.equivalence.numbers(_has_both, nodes, _has_both).nonzero()
        return scores.replace(with_both, scores.halved().within(with_both))

    def _rate(self, resource: str, amount: int, states: list[NodeState]) -> list[int]:
        return self.rate(amount, map(attrgetter(resource), states))


def _amounts(pod: Pod) -> _Amounts:
    return [(name, pod.spec.demand.scored_incoming.get(name, 0)) for name in ("cpu", "memory")]


def _has_both(states: list[NodeState]) -> list[int]:
    return [bool(state.cpu[0] and state.memory[0]) for state in states]


def _share_free(amount: int, loads: Iterable[Load]) -> list[int]:
    return [
        free * MAX_SCORE // total if (free := total - used - amount) > 0 else 0
        for total, _, used in loads
    ]


def share_used(amount: int, loads: Iterable[Load]) -> list[int]:
    return [
        min(used + amount, total) * MAX_SCORE // total if total else 0 for total, _, used in loads
    ]


LEAST_REQUESTED = Allocation(_share_free, best_case=min)
MOST_REQUESTED = Allocation(share_used, best_case=max)
