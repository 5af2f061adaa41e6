"""Every kind that we read, declared once: its path, the fields kept, and its parser.

Watches, snapshots and the rights that doctor asks for all follow from these. Only the listed fields
are decoded, and a snapshot holds no others, so it holds no secrets.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from extender.engine.policy import Policy
from extender.feed.shapes import Shape, Some, keep
from extender.kube.resources import Resource
from extender.model import devices, gang, groups, storage
from extender.model.fields import Json
from extender.model.meta import Key, parse_identity
from extender.model.node import parse_node
from extender.model.pod import parse_pod


@dataclass(frozen=True)
class Kind:
    resource: Resource
    fields: Mapping[str, Shape]
    parse: Callable[[Json], object] | None = None
    """Makes the record that the cache holds. None for a kind that only simulate reads."""
    namespaced: bool = False

    @property
    def name(self) -> str:
        """Several projects have a PodGroup, so those are told apart by their API group."""
        resource = self.resource
        return f"{resource.kind}.{resource.group}" if resource.optional else resource.kind

    def key_of(self, raw: Json) -> Key:
        name, namespace, _ = parse_identity(raw)
        return namespace if self.namespaced else "", name


# Deployment tools keep a copy of the whole manifest, environment and all, under such names.
_MANIFEST_COPIES = ("last-applied", "/applied", "/original", "lastapplied")


def _annotations(annotations: Json) -> Json:
    """Users' rules may read any annotation of a pod or a node."""
    return {
        key: value
        for key, value in annotations.items()
        if not any(mark in key.lower() for mark in _MANIFEST_COPIES) and '"containers"' not in value
    }


def _meta(names: str = "", **shaped: Shape) -> Shape:
    return keep(f"name namespace {names}", **shaped)


_OWNERS = keep("apiVersion kind name uid controller")
_HOST_PORTS = Some(lambda port: "hostPort" in port, keep("hostPort hostIP protocol"))
_CONTAINER = keep(
    "name image resources restartPolicy",
    ports=_HOST_PORTS,
    restartPolicyRules=keep("action"),
    volumeMounts=Some(bool, keep("bindMountOptions")),
)
_CONTAINER_STATUS = keep("name allocatedResources", resources=keep("requests"))
_DISKS = dict.fromkeys(
    "awsElasticBlockStore gcePersistentDisk azureDisk cinder portworxVolume iscsi rbd".split(),  # noqa: SIM905
    keep("volumeID pdName diskName iqn image pool monitors readOnly"),
)
_VOLUME = keep(
    "name emptyDir",
    persistentVolumeClaim=keep("claimName"),
    ephemeral=keep(),
    image=keep("reference"),
    **_DISKS,
)
_OFFERING = "accessModes storageClassName volumeMode volumeAttributesClassName"
_STORAGE_NOTES = keep(f"{storage.BIND_COMPLETED} {storage.SELECTED_NODE} {storage.BETA_CLASS}")
_GROUP = keep(metadata=_meta("uid", ownerReferences=_OWNERS), spec=keep("selector"))
_CONTROLLER = _GROUP | {"spec": keep("selector replicas parallelism completions")}

_STORAGE = "storage.k8s.io"
_V1 = ("v1",)
_V1_OR_BETA = ("v1", "v1beta1")
_V1_OR_OLDER = ("v1", "v1beta1", "v1alpha1")

_KINDS = (
    Kind(
        Resource("Node", "", _V1, "nodes"),
        keep(
            metadata=_meta("labels", annotations=_annotations),
            spec=keep("taints unschedulable"),
            status=keep(
                "allocatable capacity images declaredFeatures", conditions=keep("type status")
            ),
        ),
        parse_node,
    ),
    Kind(
        # Pods that succeeded still count toward their gang's minimum.
        Resource("Pod", "", _V1, "pods", "status.phase!=Failed"),
        keep(
            metadata=_meta(
                "uid labels creationTimestamp deletionTimestamp",
                annotations=_annotations,
                ownerReferences=_OWNERS,
            ),
            spec=keep(
                """nodeName nodeSelector affinity topologySpreadConstraints priority
                preemptionPolicy resources overhead schedulerName schedulingGates
                serviceAccountName schedulingGroup hostNetwork hostUsers""",
                containers=_CONTAINER,
                initContainers=_CONTAINER,
                tolerations=keep("key operator value effect"),
                resourceClaims=keep("name"),
                volumes=Some(lambda volume: len(volume) > 1, _VOLUME),
            ),
            status=keep(
                "phase startTime nominatedNodeName allocatedResources",
                resources=keep("requests"),
                conditions=Some(lambda one: "reason" in one, keep("type status reason")),
                containerStatuses=_CONTAINER_STATUS,
                initContainerStatuses=_CONTAINER_STATUS,
            ),
        ),
        parse_pod,
        namespaced=True,
    ),
    Kind(
        Resource("Namespace", "", _V1, "namespaces"),
        keep(metadata=_meta("labels")),
        groups.parse_namespace_labels,
    ),
    Kind(Resource("Service", "", _V1, "services"), _GROUP, groups.parse_map_group, namespaced=True),
    Kind(
        Resource("ReplicationController", "", _V1, "replicationcontrollers"),
        _CONTROLLER,
        groups.parse_map_group,
        namespaced=True,
    ),
    Kind(
        Resource("ReplicaSet", "apps", _V1, "replicasets"),
        _CONTROLLER,
        groups.parse_selector_group,
        namespaced=True,
    ),
    Kind(
        Resource("StatefulSet", "apps", _V1, "statefulsets"),
        _CONTROLLER,
        groups.parse_selector_group,
        namespaced=True,
    ),
    Kind(
        Resource("Deployment", "apps", _V1, "deployments"),
        _CONTROLLER,
        groups.parse_selector_group,
        namespaced=True,
    ),
    Kind(
        Resource("DaemonSet", "apps", _V1, "daemonsets"),
        _CONTROLLER | {"status": keep("desiredNumberScheduled")},
        groups.parse_daemon_set,
        namespaced=True,
    ),
    Kind(Resource("Job", "batch", _V1, "jobs"), _CONTROLLER, groups.parse_job, namespaced=True),
    Kind(
        Resource("PodDisruptionBudget", "policy", _V1_OR_BETA, "poddisruptionbudgets"),
        _GROUP | {"status": keep("disruptionsAllowed disruptedPods")},
        groups.parse_budget,
        namespaced=True,
    ),
    Kind(
        Resource("PersistentVolumeClaim", "", _V1, "persistentvolumeclaims"),
        keep(
            metadata=_meta(
                "uid deletionTimestamp", annotations=_STORAGE_NOTES, ownerReferences=_OWNERS
            ),
            spec=keep(f"{_OFFERING} volumeName selector resources"),
            status=keep("phase"),
        ),
        storage.parse_claim,
        namespaced=True,
    ),
    Kind(
        Resource("PersistentVolume", "", _V1, "persistentvolumes"),
        keep(
            metadata=_meta("labels deletionTimestamp", annotations=_STORAGE_NOTES),
            spec=keep(
                f"{_OFFERING} capacity nodeAffinity",
                claimRef=keep("namespace name uid"),
                csi=keep("driver volumeHandle"),
                **_DISKS,
            ),
            status=keep("phase"),
        ),
        storage.parse_volume,
    ),
    Kind(
        Resource("StorageClass", _STORAGE, _V1, "storageclasses"),
        keep(
            "provisioner volumeBindingMode allowedTopologies",
            metadata=_meta(
                "creationTimestamp", annotations=keep(" ".join(storage.DEFAULT_CLASS_MARKS))
            ),
        ),
        storage.parse_storage_class,
    ),
    Kind(
        Resource("CSINode", _STORAGE, _V1_OR_BETA, "csinodes"),
        keep(
            metadata=_meta(annotations=keep(storage.MIGRATED_PLUGINS)),
            spec=keep(drivers=keep("name allocatable")),
        ),
        storage.parse_csi_node,
    ),
    Kind(
        Resource("CSIDriver", _STORAGE, _V1_OR_BETA, "csidrivers"),
        keep(metadata=_meta(), spec=keep("storageCapacity preventPodSchedulingIfMissing")),
        storage.parse_csi_driver,
    ),
    Kind(
        Resource("CSIStorageCapacity", _STORAGE, _V1_OR_BETA, "csistoragecapacities"),
        keep("storageClassName nodeTopology capacity maximumVolumeSize", metadata=_meta()),
        storage.parse_storage_capacity,
        namespaced=True,
    ),
    Kind(
        Resource("VolumeAttachment", _STORAGE, _V1_OR_OLDER, "volumeattachments"),
        keep(metadata=_meta(), spec=keep("nodeName attacher", source=keep("persistentVolumeName"))),
        storage.parse_attachment,
    ),
    Kind(
        Resource("DeviceClass", "resource.k8s.io", _V1, "deviceclasses"),
        keep(metadata=_meta(), spec=keep("extendedResourceName")),
        devices.parse_device_class,
    ),
    Kind(
        Resource("PriorityClass", "scheduling.k8s.io", _V1_OR_OLDER, "priorityclasses"),
        keep("value globalDefault preemptionPolicy", metadata=_meta()),
    ),
    Kind(
        Resource("LimitRange", "", _V1, "limitranges"),
        keep("spec", metadata=_meta()),
        namespaced=True,
    ),
    Kind(
        Resource("RuntimeClass", "node.k8s.io", _V1_OR_BETA, "runtimeclasses"),
        keep("overhead scheduling", metadata=_meta()),
    ),
)
KINDS: Mapping[str, Kind] = {kind.name: kind for kind in _KINDS}


def _pod_group(
    group: str, versions: tuple[str, ...], fields: str, parse: Callable[[Json], object]
) -> Kind:
    resource = Resource("PodGroup", group, versions, "podgroups", optional=True)
    return Kind(resource, keep(metadata=_meta(), spec=keep(fields)), parse, namespaced=True)


_GANG_KINDS = (
    _pod_group("scheduling.x-k8s.io", ("v1alpha1",), "minMember", gang.parse_pod_group),
    _pod_group("scheduling.volcano.sh", ("v1beta1",), "minMember", gang.parse_pod_group),
    _pod_group(
        "scheduling.k8s.io",
        ("v1", "v1beta1", "v1alpha3", "v1alpha2"),
        "schedulingPolicy schedulingConstraints",
        gang.parse_native_pod_group,
    ),
)
GANG_KINDS: Mapping[str, Kind] = {kind.name: kind for kind in _GANG_KINDS}
"""A cluster may have any of them, or none."""


def name_of_kind(obj: Json) -> str:
    """The object's key in KINDS or GANG_KINDS, if it has one."""
    qualified = f"{obj['kind']}.{str(obj.get('apiVersion', '')).rpartition('/')[0]}"
    return qualified if qualified in GANG_KINDS else str(obj["kind"])


# Whatever the rules are, preemption reads budgets, and reservations read claims and device classes.
_ALWAYS_READ = frozenset(
    ["Node", "Pod", "PodDisruptionBudget", "PersistentVolumeClaim", "DeviceClass"]
)


def kinds_for(policy: Policy) -> list[Kind]:
    """The kinds to list and watch for these rules."""
    return [*(KINDS[name] for name in sorted(_ALWAYS_READ | policy.kinds)), *_GANG_KINDS]
