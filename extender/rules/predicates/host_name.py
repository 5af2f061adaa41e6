"""HostName: a pod that names its node."""

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, without
from extender.model.pod import Pod
from extender.rules.contract import Predicate, Rejections

REASON = "node(s) didn't match the requested node name"


class HostName(Predicate):
    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        return {REASON: without(nodes, cluster.nodes.bit(pod.node_name))} if pod.node_name else {}
