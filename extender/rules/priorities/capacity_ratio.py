"""RequestedToCapacityRatioPriority: a score drawn from utilisation along a broken line."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from extender.cache.cluster import Cluster
from extender.cache.nodes import Load, NodeState
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import Priority
from extender.rules.priorities import utilisation

_DEFAULT_SHAPE = ({"utilization": 0, "score": 10}, {"utilization": 100, "score": 0})


class CapacityRatio(Priority):
    def __init__(
        self,
        shape: Sequence[Mapping[str, int]] = _DEFAULT_SHAPE,
        resources: utilisation.Resources = (),
    ) -> None:
        points = [(point["utilization"], point["score"] * 10) for point in shape]
        # A resource that scores 0 drops out of the mean.
        self._by_share_used = tuple(_along(points, share) or None for share in range(101))
        self._weights = utilisation.weights_of(resources)
        self._key = repr((points, self._weights))

    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        amounts = utilisation.scored_amounts(self._weights, pod.spec.demand.scored_incoming)

        def means(states: list[NodeState]) -> list[int]:
            sums = utilisation.weighted_sums(self._rate, amounts, self._weights, states)
            # Rounded half up.
            return [(2 * total + weight) // (2 * weight) if weight else 0 for total, weight in sums]

        return cluster.equivalence.numbers((CapacityRatio, self._key, amounts), nodes, means)

    def _rate(self, amount: int, loads: Iterable[Load]) -> list[int | None]:
        return [self._by_share_used[share] for share in utilisation.share_used(amount, loads)]


def _along(points: list[tuple[int, int]], x: int) -> int:
    if x <= points[0][0]:
        return points[0][1]
    for (x0, y0), (x1, y1) in pairwise(points):
        if x <= x1:
            return y0 + int((y1 - y0) * (x - x0) / (x1 - x0))  # Toward zero, as Go divides.
    return points[-1][1]
