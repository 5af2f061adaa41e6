"""NoVolumeZoneConflict: a volume's zone and region labels must match the node's."""

from collections.abc import Iterator

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, union, without
from extender.model.affinity import BETA_REGION, BETA_ZONE, REGION, ZONE
from extender.model.pod import Pod
from extender.model.selector import Requirement
from extender.model.storage import Volume
from extender.rules.claims import VolumePredicate
from extender.rules.contract import Rejections
from extender.rules.reasons import Cause, Reason

REASON = Reason("node(s) had no available volume zone", Cause.VOLUME_LOCATION)
# Each label, and the one that stands in for it on a node that lacks it.
_LABELS = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}


class VolumeZone(VolumePredicate):
    def refuse(self, pod: Pod, cluster: Cluster) -> str | None:
        missing = (name for name, volume in _volumes(pod, cluster) if not volume)
        return super().refuse(pod, cluster) or next(
            (f'persistentvolume "{name}" not found' for name in missing), None
        )

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        conflicting = 0
        for _, volume in _volumes(pod, cluster):
            for key, joined in volume.labels.items() if volume else ():
                values = frozenset(value.strip() for value in joined.split("__"))
                if key in _LABELS and "" not in values:
                    conflicting |= without(nodes, _nodes_in(key, values, cluster))
        if not conflicting:
            return {}
        # A node with none of the labels is taken to be in a cluster without zones.
        return {REASON: conflicting & union(cluster.nodes.topology(key).nodes for key in _LABELS)}


def _volumes(pod: Pod, cluster: Cluster) -> Iterator[tuple[str, Volume | None]]:
    for use in pod.volumes.claims:
        claim = cluster.claims.get(use.name, pod.namespace)
        if claim and claim.volume_name and not use.ephemeral:
            yield claim.volume_name, cluster.volumes.get(claim.volume_name)


def _nodes_in(key: str, values: frozenset[str], cluster: Cluster) -> NodeSet:
    by_stand_in = (Requirement(key, "DoesNotExist"), Requirement(_LABELS[key], "In", values))
    by_key = (Requirement(key, "In", values),)
    return cluster.nodes.matching(by_key) | cluster.nodes.matching(by_stand_in)
