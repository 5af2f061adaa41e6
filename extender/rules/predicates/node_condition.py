"""CheckNodeCondition: nodes that are not ready, out of disk, off the network or cordoned."""

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, union
from extender.model.pod import Pod
from extender.rules.contract import Predicate, Rejections
from extender.rules.predicates import unschedulable

_HEALTHY = {
    "Ready": ("True", "node(s) were not ready"),
    "OutOfDisk": ("False", "node(s) were out of disk space"),
    "NetworkUnavailable": ("False", "node(s) had unavailable network"),
}


class NodeCondition(Predicate):
    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        rejections = {}
        for condition, (healthy, reason) in _HEALTHY.items():
            rejections[reason] = nodes & union(
                members
                for (listed, status), members in cluster.nodes.by_condition.items()
                if listed == condition and status != healthy
            )
        return rejections | {unschedulable.REASON: nodes & cluster.nodes.cordoned}
