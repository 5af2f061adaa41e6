"""ResourceLimitsPriority: a tie-breaker for nodes as large as the pod's cpu or memory limit."""

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import Priority


class ResourceLimits(Priority):
    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        large_enough = 0
        for resource in ("cpu", "memory"):
            if limit := pod.spec.demand.limits.get(resource):
                large_enough |= _allocatable(resource, nodes, cluster).at_least(limit, nodes)
        return NodeNumbers.constant(1, large_enough)


def _allocatable(resource: str, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
    return cluster.equivalence.numbers(
        (ResourceLimits, resource),
        nodes,
        lambda states: [state.allocatable.get(resource, 0) for state in states],
    )
