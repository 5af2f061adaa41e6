"""LeastRequestedPriority and MostRequestedPriority: the weighted mean of resources' scores."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import partial
from operator import attrgetter

from extender.cache.cluster import Cluster
from extender.cache.nodes import Load, NodeState
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import Priority
from extender.rules.priorities import utilisation
from extender.rules.priorities.brackets import Bracket, bracket
from extender.rules.priorities.utilisation import CPU_AND_MEMORY, Amounts, Resources


class _Allocation(Priority, ABC):
    def __init__(self, resources: Resources = ()) -> None:
        self._weights = utilisation.weights_of(resources)
        self._is_plain = self._weights == CPU_AND_MEMORY

    @staticmethod
    @abstractmethod
    def _rate(amount: int, loads: Iterable[Load]) -> list[int]: ...

    @staticmethod
    @abstractmethod
    def _best_case(bracket: Bracket) -> int:
        """The end of a bracket that rates highest."""

    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        return self._mean(self._amounts(pod), nodes, cluster)

    def ceiling(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        amounts = tuple(
            (name, self._best_case(bracket(name, amount)) if name in CPU_AND_MEMORY else amount)
            for name, amount in self._amounts(pod)
        )
        return self._mean(amounts, nodes, cluster)

    def _amounts(self, pod: Pod) -> Amounts:
        return utilisation.scored_amounts(self._weights, pod.spec.demand.scored_incoming)

    def _mean(self, amounts: Amounts, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        if self._is_plain:
            return self._mean_of_cpu_and_memory(amounts, nodes, cluster)

        def compute(states: list[NodeState]) -> list[int]:
            sums = utilisation.weighted_sums(self._rate, amounts, self._weights, states)
            return [total // weight if weight else 0 for total, weight in sums]

        key = (type(self), amounts, *self._weights.items())
        return cluster.equivalence.numbers(key, nodes, compute)

    def _mean_of_cpu_and_memory(
        self, amounts: Amounts, nodes: NodeSet, cluster: Cluster
    ) -> NodeNumbers:
        """Cached by resource, so that pods which share one of the two amounts share its scores."""
        scores = ZERO
        for resource, amount in amounts:
            rate = partial(self._rate_nodes, resource, amount)
            scores += cluster.equivalence.numbers((type(self), resource, amount), nodes, rate)
        # A resource that a node lacks drops out of its mean.
        with_both = nodes & cluster.equivalence.numbers(_has_both, nodes, _has_both).nonzero()
        return scores.replace(with_both, scores.halved().within(with_both))

    def _rate_nodes(self, resource: str, amount: int, states: list[NodeState]) -> list[int]:
        return self._rate(amount, map(attrgetter(resource), states))


class LeastRequested(_Allocation):
    _rate = staticmethod(utilisation.share_free)

    @staticmethod
    def _best_case(bracket: Bracket) -> int:
        return bracket.least


class MostRequested(_Allocation):
    _rate = staticmethod(utilisation.share_used)

    @staticmethod
    def _best_case(bracket: Bracket) -> int:
        return bracket.most


def _has_both(states: list[NodeState]) -> list[int]:
    return [bool(state.cpu[0] and state.memory[0]) for state in states]
