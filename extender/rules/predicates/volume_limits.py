"""MaxCSIVolumeCountPred, and the older limits on EBS, GCE PD, Azure and Cinder disks."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet, from_indexes, union, without
from extender.model.pod import Pod
from extender.model.storage import Claim
from extender.model.volumes import AZURE_DISK, CINDER, EBS, GCE_PD, Disk
from extender.rules.claims import STORAGE_KINDS, VolumePredicate, claims_of
from extender.rules.contract import Rejections, first_reasons
from extender.rules.in_tree import DRIVER_OF_PROVISIONER, PLUGINS

REASON = "node(s) exceed max volume count"
REASON_NO_DRIVER = "{} CSI driver is not installed on the node"

_NITRO_INSTANCE = re.compile(r"^[cmr]5|t3|z1d")
_INSTANCE_TYPE_LABELS = ("beta.kubernetes.io/instance-type", "node.kubernetes.io/instance-type")
_UNLIMITED = 255  # As headroom: more volumes than one pod has. Larger limits are checked exactly.

_Attached = tuple[str, object]
"""The driver or kind of disk that a volume counts under, and what identifies it there."""


class _VolumeLimit(VolumePredicate, ABC):
    _spares_mounted = True
    """Whether a node that is over its limit still takes a pod whose volumes it already holds."""

    @abstractmethod
    def _of_disk(self, disk: Disk) -> _Attached | None: ...

    @abstractmethod
    def _of_claim(self, claim: Claim, cluster: Cluster) -> _Attached | None: ...

    @abstractmethod
    def _limit(self, pool: str, node: NodeState, cluster: Cluster) -> int | None: ...

    def _attached(self, node: NodeState, cluster: Cluster) -> Iterator[_Attached]:
        return iter(())

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        if not pod.volumes.claims and not pod.volumes.disks:
            return {}
        wanted = self._of_pod(pod, cluster)
        full = []
        for pool in {pool for pool, _ in wanted}:
            new = {volume for volume in wanted if volume[0] == pool}
            # Which volumes a node holds depends on other objects, so it cannot be cached. A bound
            # on their number can, and that clears most nodes.
            compute = partial(self._least_headroom, pool, cluster)
            headroom = cluster.equivalence.numbers((type(self), pool), nodes, compute)
            for node in cluster.nodes.states(nodes ^ headroom.at_least(len(new), nodes)):
                limit = self._limit(pool, node, cluster)
                held = {volume for volume in self._of_node(node, cluster) if volume[0] == pool}
                if limit is None or (self._spares_mounted and new <= held):
                    continue
                # As in kube-scheduler, an attachment that no pod uses counts again if wanted.
                idle = {v for v in self._attached(node, cluster) if v[0] == pool} - held
                if len(held | new) + len(idle) > limit:
                    full.append(node.index)
        return {REASON: from_indexes(full)}

    def curable(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeSet:
        return nodes

    def _least_headroom(self, pool: str, cluster: Cluster, nodes: list[NodeState]) -> list[int]:
        def headroom(node: NodeState) -> int:
            limit = self._limit(pool, node, cluster)
            if limit is None:
                return _UNLIMITED
            uses = sum(len(p.volumes.claims) + len(p.volumes.disks) for p in node.pods.values())
            return max(0, limit - uses - len(cluster.attachments.group(node.name)))

        return list(map(headroom, nodes))

    def _of_pod(self, pod: Pod, cluster: Cluster) -> set[_Attached]:
        claimed = (self._of_claim(claim, cluster) for claim in claims_of(pod, cluster))
        return set(filter(None, [*map(self._of_disk, pod.volumes.disks), *claimed]))

    def _of_node(self, node: NodeState, cluster: Cluster) -> set[_Attached]:
        mounting = (pod for pod in node.pods.values() if pod.volumes.claims or pod.volumes.disks)
        return set().union(*(self._of_pod(pod, cluster) for pod in mounting))


class CsiVolumeLimit(_VolumeLimit):
    kinds = STORAGE_KINDS | {"CSINode", "CSIDriver", "VolumeAttachment"}

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        if not pod.volumes.claims and not pod.volumes.disks:
            return {}
        checks = (
            (REASON_NO_DRIVER.format(name), _lacking_driver(name, nodes, cluster))
            for name in sorted({pool for pool, _ in self._of_pod(pod, cluster)})
            if (driver := cluster.csi_drivers.get(name)) and driver.must_be_installed
        )
        lacking = first_reasons(nodes, checks)
        return lacking | super().reject(pod, without(nodes, union(lacking.values())), cluster)

    def _of_disk(self, disk: Disk) -> _Attached | None:
        return (PLUGINS[disk.kind].driver, disk.id) if disk.kind in PLUGINS else None

    def _of_claim(self, claim: Claim, cluster: Cluster) -> _Attached | None:
        if volume := cluster.volumes.get(claim.volume_name):
            return volume.csi or next(map(self._of_disk, volume.disks), None)
        provisioner = _provisioner(claim, cluster)
        return (DRIVER_OF_PROVISIONER.get(provisioner, provisioner), claim.key)

    def _limit(self, pool: str, node: NodeState, cluster: Cluster) -> int | None:
        csi_node = cluster.csi_nodes.get(node.name)
        return csi_node.limits.get(pool) if csi_node else None

    def _attached(self, node: NodeState, cluster: Cluster) -> Iterator[_Attached]:
        for attachment in cluster.attachments.group(node.name):
            volume = cluster.volumes.get(attachment.volume_name)
            if volume and volume.csi:
                yield attachment.driver, volume.csi[1]


@dataclass
class DiskLimit(_VolumeLimit):
    kind: str
    allocatable_name: str
    default: int
    _spares_mounted = False

    def _of_disk(self, disk: Disk) -> _Attached | None:
        return (self.kind, disk.id) if disk.kind == self.kind else None

    def _of_claim(self, claim: Claim, cluster: Cluster) -> _Attached | None:
        if volume := cluster.volumes.get(claim.volume_name):
            return next(map(self._of_disk, volume.disks), None)
        is_ours = _provisioner(claim, cluster) == PLUGINS[self.kind].provisioner
        return (self.kind, claim.key) if is_ours else None

    def _limit(self, pool: str, node: NodeState, cluster: Cluster) -> int | None:
        types = (node.node.labels.get(label, "") for label in _INSTANCE_TYPE_LABELS)
        is_nitro = self.kind == EBS and any(map(_NITRO_INSTANCE.search, types))
        return node.allocatable.get(self.allocatable_name, 25 if is_nitro else self.default)


def _lacking_driver(name: str, nodes: NodeSet, cluster: Cluster) -> NodeSet:
    def lacks(states: list[NodeState]) -> list[int]:
        csi_nodes = (cluster.csi_nodes.get(state.name) for state in states)
        return [not (csi_node and name in csi_node.drivers) for csi_node in csi_nodes]

    return nodes & cluster.equivalence.numbers((_lacking_driver, name), nodes, lacks).nonzero()


def _provisioner(claim: Claim, cluster: Cluster) -> str:
    storage_class = cluster.storage_classes.get(claim.offering.storage_class)
    return storage_class.provisioner if storage_class else ""


EBS_LIMIT = DiskLimit(EBS, "attachable-volumes-aws-ebs", 39)
GCE_PD_LIMIT = DiskLimit(GCE_PD, "attachable-volumes-gce-pd", 16)
AZURE_DISK_LIMIT = DiskLimit(AZURE_DISK, "attachable-volumes-azure-disk", 16)
CINDER_LIMIT = DiskLimit(CINDER, "attachable-volumes-cinder", 256)
