"""NoDiskConflict: inline disks that cannot be shared, and ReadWriteOncePod claims."""

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import ZERO
from extender.model.pod import Pod
from extender.model.volumes import EBS, GCE_PD, ISCSI, RBD
from extender.rules.claims import VolumePredicate
from extender.rules.contract import Rejections, first_reasons
from extender.rules.reasons import Cause, Reason

REASON = "node(s) had no available disk"
REASON_CLAIM_IN_USE = Reason(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode"
    " already in-use by another pod",
    Cause.CLAIM_IN_USE,
)


class DiskConflict(VolumePredicate):
    kinds = frozenset(["PersistentVolumeClaim"])

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        if not pod.volumes.disks and not pod.volumes.claims:
            return {}
        in_use = nodes if _rivals(pod, cluster) else 0
        return first_reasons(
            nodes, [(REASON, _clashes(pod, cluster)), (REASON_CLAIM_IN_USE, in_use)]
        )

    def curable(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeSet:
        for rival in _rivals(pod, cluster):
            nodes &= cluster.nodes.bit(rival.node_name)
        return nodes


def _clashes(pod: Pod, cluster: Cluster) -> NodeSet:
    nodes = 0
    for disk in pod.volumes.disks:
        if disk.kind in (EBS, GCE_PD, ISCSI, RBD):
            shareable = disk.read_only and disk.kind != EBS
            for read_only in [False] if shareable else [False, True]:
                nodes |= cluster.by_disk.get(disk._replace(read_only=read_only), ZERO).nonzero()
    return nodes


def _rivals(pod: Pod, cluster: Cluster) -> list[Pod]:
    """The pods on existing nodes that use one of this pod's ReadWriteOncePod claims."""
    claims = (
        cluster.claims.get(u.name, pod.namespace) for u in pod.volumes.claims if not u.ephemeral
    )
    return [
        cluster.pods[uid]
        for claim in claims
        if claim and "ReadWriteOncePod" in claim.access_modes
        for uid in cluster.claim_users.get(claim.key, ())
        if cluster.nodes.get(cluster.pods[uid].node_name)
    ]
