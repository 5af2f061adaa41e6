"""The fields that scheduling reads. Only these are decoded from a list or a watch, and objects are
cut down to them so that a snapshot holds no secrets.

Fields are listed to be kept, never to be dropped: one that Kubernetes adds later stays out.
"""

from collections.abc import Callable, Mapping
from typing import Any

from extender.model import storage
from extender.model.fields import Json

# What to keep of a value, or of each item of a list: some of its fields, or what a function makes.
Shape = Mapping[str, "Shape"] | Callable[[Any], Any]

# Deployment tools keep a copy of the whole manifest, environment and all, under such names.
_MANIFEST_COPIES = ("last-applied", "/applied", "/original", "lastapplied")


class _Some(dict[str, Shape]):
    """The shape of a list's items, of which only those that are `wanted` once cut are kept."""

    def __init__(self, wanted: Callable[[Json], bool], shape: Mapping[str, Shape]) -> None:
        super().__init__(shape)
        self.wanted = wanted


def _whole(value: Any) -> Any:
    return value


def _keep(names: str = "", **shaped: Shape) -> dict[str, Shape]:
    return dict.fromkeys(names.split(), _whole) | shaped


def _annotations(annotations: Json) -> Json:
    """Users' rules may read any annotation of a pod or a node."""
    return {
        key: value
        for key, value in annotations.items()
        if not any(mark in key.lower() for mark in _MANIFEST_COPIES) and '"containers"' not in value
    }


def _meta(names: str = "", **shaped: Shape) -> Shape:
    return _keep(f"name namespace {names}", **shaped)


_OWNERS = _keep("apiVersion kind name uid controller")
_HOST_PORTS = _Some(lambda port: "hostPort" in port, _keep("hostPort hostIP protocol"))
_CONTAINER = _keep("name image resources restartPolicy", ports=_HOST_PORTS)
_CONTAINER_STATUS = _keep("name allocatedResources", resources=_keep("requests"))
_DISKS = dict.fromkeys(
    "awsElasticBlockStore gcePersistentDisk azureDisk cinder portworxVolume iscsi rbd".split(),  # noqa: SIM905
    _keep("volumeID pdName diskName iqn image pool monitors readOnly"),
)
_VOLUME = _keep(
    "name emptyDir", persistentVolumeClaim=_keep("claimName"), ephemeral=_keep(), **_DISKS
)
_OFFERING = "accessModes storageClassName volumeMode volumeAttributesClassName"
_STORAGE_NOTES = _keep(f"{storage.BIND_COMPLETED} {storage.SELECTED_NODE} {storage.BETA_CLASS}")
_GROUP = _keep(metadata=_meta(), spec=_keep("selector"))

SHAPES: Mapping[str, Mapping[str, Shape]] = {
    "Node": _keep(
        metadata=_meta("labels", annotations=_annotations),
        spec=_keep("taints unschedulable"),
        status=_keep("allocatable capacity images", conditions=_keep("type status")),
    ),
    "Pod": _keep(
        metadata=_meta(
            "uid labels deletionTimestamp", annotations=_annotations, ownerReferences=_OWNERS
        ),
        spec=_keep(
            """nodeName nodeSelector affinity topologySpreadConstraints priority preemptionPolicy
            resources overhead schedulerName schedulingGates""",
            containers=_CONTAINER,
            initContainers=_CONTAINER,
            tolerations=_keep("key operator value effect"),
            resourceClaims=_keep("name"),
            volumes=_Some(lambda volume: len(volume) > 1, _VOLUME),
        ),
        status=_keep(
            "phase startTime nominatedNodeName",
            conditions=_Some(lambda one: "reason" in one, _keep("type status reason")),
            containerStatuses=_CONTAINER_STATUS,
            initContainerStatuses=_CONTAINER_STATUS,
        ),
    ),
    "Namespace": _keep(metadata=_meta("labels")),
    "Service": _GROUP,
    "ReplicationController": _GROUP,
    "ReplicaSet": _GROUP,
    "StatefulSet": _GROUP,
    "PodDisruptionBudget": _GROUP | {"status": _keep("disruptionsAllowed disruptedPods")},
    "PersistentVolumeClaim": _keep(
        metadata=_meta(
            "uid deletionTimestamp", annotations=_STORAGE_NOTES, ownerReferences=_OWNERS
        ),
        spec=_keep(f"{_OFFERING} volumeName selector resources"),
        status=_keep("phase"),
    ),
    "PersistentVolume": _keep(
        metadata=_meta("labels deletionTimestamp", annotations=_STORAGE_NOTES),
        spec=_keep(
            f"{_OFFERING} capacity nodeAffinity",
            claimRef=_keep("namespace name uid"),
            csi=_keep("driver volumeHandle"),
            **_DISKS,
        ),
        status=_keep("phase"),
    ),
    "StorageClass": _keep(
        "provisioner volumeBindingMode allowedTopologies",
        metadata=_meta(
            "creationTimestamp", annotations=_keep(" ".join(storage.DEFAULT_CLASS_MARKS))
        ),
    ),
    "CSINode": _keep(
        metadata=_meta(annotations=_keep(storage.MIGRATED_PLUGINS)),
        spec=_keep(drivers=_keep("name allocatable")),
    ),
    "CSIDriver": _keep(metadata=_meta(), spec=_keep("storageCapacity")),
    "CSIStorageCapacity": _keep(
        "storageClassName nodeTopology capacity maximumVolumeSize", metadata=_meta()
    ),
    "VolumeAttachment": _keep(
        metadata=_meta(), spec=_keep("nodeName attacher", source=_keep("persistentVolumeName"))
    ),
    "PriorityClass": _keep("value globalDefault preemptionPolicy", metadata=_meta()),
    "LimitRange": _keep("spec", metadata=_meta()),
    "RuntimeClass": _keep("overhead scheduling", metadata=_meta()),
}


def trim(obj: Json) -> Json:
    kept: Json = _cut(obj, SHAPES[obj["kind"]])
    if obj["kind"] == "Pod":
        _drop_settled_statuses(kept["spec"], kept.get("status", {}))
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **kept}


def _drop_settled_statuses(spec: Json, status: Json) -> None:
    """A container's status matters only while a resize makes it differ from the spec."""
    wanted = {
        container["name"]: container.get("resources", {}).get("requests")
        for container in (*spec["containers"], *spec.get("initContainers", ()))
    }

    def differs(one: Json) -> bool:
        held = (one.get("resources", {}).get("requests"), one.get("allocatedResources"))
        return "resources" in one and held != (wanted.get(one["name"]),) * 2

    for key in ("containerStatuses", "initContainerStatuses"):
        if resizing := list(filter(differs, status.pop(key, ()))):
            status[key] = resizing


def _cut(value: Any, shape: Shape) -> Any:
    if callable(shape):
        return shape(value)
    if isinstance(value, list):
        items = [_cut(item, shape) for item in value]
        return list(filter(shape.wanted, items)) if isinstance(shape, _Some) else items
    return {key: _cut(value[key], shape[key]) for key in shape if value.get(key) is not None}
