"""BalancedResourceAllocation: prefers nodes whose cpu and memory would be equally full."""

from collections.abc import Iterable
from math import floor

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import Priority
from extender.rules.priorities.brackets import bracket


class Balanced(Priority):
    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        cpu, memory = pod.requests.get("cpu", 0), pod.requests.get("memory", 0)
        if not cpu and not memory:
            return ZERO
        return cluster.equivalence.numbers(
            (Balanced, cpu, memory), nodes, lambda states: _rate(_gaps(cpu, memory, states))
        )

    def ceiling(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        cpu, memory = (bracket(name, pod.requests.get(name, 0)) for name in ("cpu", "memory"))

        def best_case(states: list[NodeState]) -> list[int]:
            lows, highs = (
                _gaps(cpu.least, memory.most, states),
                _gaps(cpu.most, memory.least, states),
            )
            return _rate(
                low if low > 0.0 else high if high < 0.0 else 0.0
                for low, high in zip(lows, highs, strict=True)
            )

        return cluster.equivalence.numbers((Balanced, cpu, memory), nodes, best_case)


# Floats, in kube-scheduler's order of operations, so that the rounding is the same.


def _gaps(cpu: int, memory: int, states: list[NodeState]) -> list[float]:
    """How much fuller each node's cpu would be than its memory."""
    gaps = []
    for state in states:
        cpu_total, cpu_used, _ = state.cpu
        memory_total, memory_used, _ = state.memory
        if not (cpu_total and memory_total):
            gaps.append(0.0)
            continue
        cpu_share = used / cpu_total if (used := cpu_used + cpu) < cpu_total else 1.0
        memory_share = used / memory_total if (used := memory_used + memory) < memory_total else 1.0
        gaps.append(cpu_share - memory_share)
    return gaps


def _rate(gaps: Iterable[float]) -> list[int]:
    return [floor((1.0 - abs(gap) / 2.0) * 100.0) for gap in gaps]
