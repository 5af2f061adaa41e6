"""CheckNodeUnschedulable: cordoned nodes."""

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.model.pod import Pod
from extender.model.taints import CORDON, tolerates
from extender.rules.contract import Predicate, Rejections
from extender.rules.reasons import Cause, Reason

REASON = Reason("node(s) were unschedulable", Cause.CORDON)


class Unschedulable(Predicate):
    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        cordoned = nodes & cluster.nodes.cordoned
        return (
            {REASON: cordoned} if cordoned and not tolerates(pod.spec.tolerations, CORDON) else {}
        )
