"""BalancedResourceAllocation: prefers nodes whose cpu and memory would be equally full."""

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import (
    MAX_SCORE,
    Priority,
)


class Balanced(Priority):
    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        cpu, memory = pod.requests.get("cpu", 0), pod.requests.get("memory", 0)
        if not cpu and not memory:
            return ZERO
        return cluster.equivalence.numbers(
            (Balanced, cpu, memory), nodes, lambda states: _balance(cpu, memory, states)
        )


def _balance(cpu: int, memory: int, states: list[NodeState]) -> list[int]:
    # Floats, in kube-scheduler's order of operations, so that the rounding is the same.
    pairs = zip(_fullness("cpu", cpu, states), _fullness("memory", memory, states), strict=True)
    return [
        MAX_SCORE if a is None or b is None else int((1 - abs((a - b) / 2)) * MAX_SCORE)
        for a, b in pairs
    ]


def _fullness(resource: str, amount: int, states: list[NodeState]) -> list[float | None]:
    return [
        (used / total if (used := s.requested.get(resource, 0) + amount) < total else 1.0)
        if (total := s.allocatable.get(resource, 0))
        else None
        for s in states
    ]
