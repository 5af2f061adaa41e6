"""CheckNodeMemoryPressure, CheckNodeDiskPressure and CheckNodePIDPressure."""

from dataclasses import dataclass

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.model.pod import Pod
from extender.rules.contract import Predicate, Rejections


@dataclass
class NodePressure(Predicate):
    condition: str
    reason: str
    best_effort_only: bool = False

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        if self.best_effort_only and not pod.spec.demand.best_effort:
            return {}
        return {self.reason: nodes & cluster.nodes.by_condition.get((self.condition, "True"), 0)}


MEMORY = NodePressure("MemoryPressure", "node(s) had memory pressure", best_effort_only=True)
DISK = NodePressure("DiskPressure", "node(s) had disk pressure")
PID = NodePressure("PIDPressure", "node(s) had pid pressure")
