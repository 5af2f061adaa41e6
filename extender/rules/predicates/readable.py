"""CheckNodeReadable: keeps pods off a node whose free room is unknown."""

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.model.pod import Pod
from extender.rules.contract import Predicate, Rejections

REASON_NODE = "node(s) could not be read by the extender"
REASON_POD = "node(s) had a pod that the extender could not read"


class Readable(Predicate):
    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        return {
            REASON_NODE: nodes & cluster.nodes.unreadable,
            REASON_POD: nodes & cluster.unreadable_pods.nonzero(),
        }
