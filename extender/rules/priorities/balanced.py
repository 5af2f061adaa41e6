"""BalancedResourceAllocation: prefers nodes whose cpu and memory would be equally full."""

from math import floor

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import MAX_SCORE, Priority


class Balanced(Priority):
    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        cpu, memory = pod.requests.get("cpu", 0), pod.requests.get("memory", 0)
        if not cpu and not memory:
            return ZERO
        return cluster.equivalence.numbers(
            (Balanced, cpu, memory), nodes, lambda states: _balance(cpu, memory, states)
        )


def _balance(cpu: int, memory: int, states: list[NodeState]) -> list[int]:
    scores = []
    for state in states:
        cpu_total, cpu_used, _ = state.cpu
        memory_total, memory_used, _ = state.memory
        if not (cpu_total and memory_total):
            scores.append(MAX_SCORE)
            continue
        # Floats, in kube-scheduler's order of operations, so that the rounding is the same.
        cpu_share = used / cpu_total if (used := cpu_used + cpu) < cpu_total else 1.0
        memory_share = used / memory_total if (used := memory_used + memory) < memory_total else 1.0
        scores.append(floor((1.0 - abs(cpu_share - memory_share) / 2.0) * 100.0))
    return scores
