"""EqualPriority: all nodes tie."""

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import Priority


class Equal(Priority):
    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        return NodeNumbers.constant(1, nodes)
