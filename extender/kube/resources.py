"""The kinds of object that we read, and where API servers old and new serve them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Resource:
    kind: str
    group: str  # empty for the core group
    versions: tuple[str, ...]  # in order of preference
    plural: str
    field_selector: str | None = None

    def api_version(self, version: str) -> str:
        return f"{self.group}/{version}" if self.group else version

    def path(self, version: str) -> str:
        """The collection, across all namespaces."""
        return f"/{'apis' if self.group else 'api'}/{self.api_version(version)}/{self.plural}"

    def selector(self) -> dict[str, str]:
        return {"fieldSelector": self.field_selector} if self.field_selector else {}


_STORAGE = "storage.k8s.io"
_V1 = ("v1",)
_V1_OR_BETA = ("v1", "v1beta1")
_V1_OR_OLDER = ("v1", "v1beta1", "v1alpha1")

RESOURCES: Mapping[str, Resource] = {
    resource.kind: resource
    for resource in (
        Resource("Node", "", _V1, "nodes"),
        Resource("Pod", "", _V1, "pods", "status.phase!=Succeeded,status.phase!=Failed"),
        Resource("Namespace", "", _V1, "namespaces"),
        Resource("Service", "", _V1, "services"),
        Resource("ReplicationController", "", _V1, "replicationcontrollers"),
        Resource("ReplicaSet", "apps", _V1, "replicasets"),
        Resource("StatefulSet", "apps", _V1, "statefulsets"),
        Resource("PersistentVolume", "", _V1, "persistentvolumes"),
        Resource("PersistentVolumeClaim", "", _V1, "persistentvolumeclaims"),
        Resource("StorageClass", _STORAGE, _V1, "storageclasses"),
        Resource("CSINode", _STORAGE, _V1_OR_BETA, "csinodes"),
        Resource("CSIDriver", _STORAGE, _V1_OR_BETA, "csidrivers"),
        Resource("CSIStorageCapacity", _STORAGE, _V1_OR_BETA, "csistoragecapacities"),
        Resource("VolumeAttachment", _STORAGE, _V1_OR_OLDER, "volumeattachments"),
        Resource("PodDisruptionBudget", "policy", _V1_OR_BETA, "poddisruptionbudgets"),
        Resource("PriorityClass", "scheduling.k8s.io", _V1_OR_OLDER, "priorityclasses"),
        Resource("LimitRange", "", _V1, "limitranges"),
        Resource("RuntimeClass", "node.k8s.io", _V1_OR_BETA, "runtimeclasses"),
    )
}
