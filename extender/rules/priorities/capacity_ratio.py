"""RequestedToCapacityRatioPriority: a score drawn from utilisation along a broken line."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import Priority
from extender.rules.priorities.allocation import share_used

_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")
_DEFAULT_SHAPE = ({"utilization": 0, "score": 10}, {"utilization": 100, "score": 0})


class CapacityRatio(Priority):
    def __init__(
        self,
        shape: Sequence[Mapping[str, int]] = _DEFAULT_SHAPE,
        resources: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        points = [(point["utilization"], point["score"] * 10) for point in shape]
        self._by_utilisation = [_along(points, utilisation) for utilisation in range(101)]
        self._weights: dict[str, int] = {r["name"]: r["weight"] for r in resources} or {
            "cpu": 1,
            "memory": 1,
        }

    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        requests = pod.spec.demand.scored_incoming
        amounts = tuple(
            (name, requests.get(name, 0))
            for name in self._weights
            if name in _ALWAYS_SCORED or requests.get(name)
        )
        return cluster.equivalence.numbers(
            (self, amounts), nodes, lambda states: self._mean_scores(amounts, states)
        )

    def _mean_scores(
        self, amounts: Sequence[tuple[str, int]], states: list[NodeState]
    ) -> list[int]:
        totals, weights = [0] * len(states), [0] * len(states)
        for name, amount in amounts:
            loads = [state.load(name) for state in states]
            for position, utilisation in enumerate(share_used(amount, loads)):
                score = self._by_utilisation[utilisation]
                if score and states[position].allocatable.get(name):
                    totals[position] += score * self._weights[name]
                    weights[position] += self._weights[name]
        # The weighted mean, rounded half up.
        return [(2 * t + w) // (2 * w) if w else 0 for t, w in zip(totals, weights, strict=True)]


def _along(points: list[tuple[int, int]], x: int) -> int:
    if x <= points[0][0]:
        return points[0][1]
    for (x0, y0), (x1, y1) in pairwise(points):
        if x <= x1:
            return y0 + int((y1 - y0) * (x - x0) / (x1 - x0))  # Toward zero, as Go divides.
    return points[-1][1]
