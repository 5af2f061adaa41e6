"""NodeAffinityPriority: preferred node affinity."""

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.affinity import added_node_affinity
from extender.model.fields import Json
from extender.model.pod import Pod
from extender.rules.contract import MAX_SCORE, Priority


class NodeAffinity(Priority):
    def __init__(self, added_affinity: Json | None = None) -> None:
        self._added = added_node_affinity(added_affinity).preferred_nodes

    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        weights = ZERO
        for weight, term in self._added + pod.spec.affinity.preferred_nodes:
            weights += NodeNumbers.constant(weight, cluster.nodes.matching_term(term))
        most, _ = weights.highest(nodes)
        return weights.map(nodes, lambda weight: MAX_SCORE * weight // most) if most else ZERO
