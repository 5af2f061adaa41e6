"""The built-in rules by their Policy names, the order in which they run, and the default sets."""

from collections.abc import Callable, Mapping
from functools import partial

from extender.rules.contract import Predicate, Priority
from extender.rules.predicates import node_pressure, volume_limits
from extender.rules.predicates.declared_features import DeclaredFeatures
from extender.rules.predicates.disk_conflict import DiskConflict
from extender.rules.predicates.empty_dirs import EmptyDirs
from extender.rules.predicates.host_name import HostName
from extender.rules.predicates.host_ports import HostPorts
from extender.rules.predicates.labels_presence import LabelsPresence
from extender.rules.predicates.node_condition import NodeCondition
from extender.rules.predicates.node_selector import NamedNodes, NodeSelector
from extender.rules.predicates.pod_affinity import PodAffinity
from extender.rules.predicates.probe import Probe
from extender.rules.predicates.readable import Readable
from extender.rules.predicates.resources import Resources
from extender.rules.predicates.service_affinity import ServiceAffinity
from extender.rules.predicates.spread import EvenSpread
from extender.rules.predicates.taints import Taints
from extender.rules.predicates.unschedulable import Unschedulable
from extender.rules.predicates.volume_binding import VolumeBinding
from extender.rules.predicates.volume_zone import VolumeZone
from extender.rules.priorities import allocation, pod_affinity, spread
from extender.rules.priorities.balanced import Balanced
from extender.rules.priorities.capacity_ratio import CapacityRatio
from extender.rules.priorities.equal import Equal
from extender.rules.priorities.image_locality import ImageLocality
from extender.rules.priorities.label_preference import LabelPreference
from extender.rules.priorities.node_affinity import NodeAffinity
from extender.rules.priorities.prefer_avoid_pods import PreferAvoidPods
from extender.rules.priorities.resource_limits import ResourceLimits
from extender.rules.priorities.selector_spread import SelectorSpread
from extender.rules.priorities.service_anti_affinity import ServiceAntiAffinity
from extender.rules.priorities.taint_toleration import TaintToleration

VOLUME_BINDING = "CheckVolumeBinding"
READABLE = "CheckNodeReadable"
PROBE = "RefuseDoctorProbe"
DECLARED_FEATURES = "NodeDeclaredFeatures"

# A node reports only the first rule that it fails, so this order is kube-scheduler 1.34's. Rules
# that it has dropped stand where they used to. Rules that an argument defines come after these.
PREDICATES: list[tuple[str, Predicate]] = [
    (PROBE, Probe()),
    ("MatchNodeSelector", NamedNodes()),
    (READABLE, Readable()),
    ("CheckNodeCondition", NodeCondition()),
    ("CheckNodeUnschedulable", Unschedulable()),
    ("HostName", HostName()),
    ("PodToleratesNodeTaints", Taints()),
    ("PodToleratesNodeNoExecuteTaints", Taints(("NoExecute",))),
    ("MatchNodeSelector", NodeSelector()),
    ("PodFitsHostPorts", HostPorts()),
    ("PodFitsResources", Resources()),
    ("EmptyDirFitsLocalStorage", EmptyDirs()),
    ("NoDiskConflict", DiskConflict()),
    ("MaxEBSVolumeCount", volume_limits.EBS_LIMIT),
    ("MaxGCEPDVolumeCount", volume_limits.GCE_PD_LIMIT),
    ("MaxCSIVolumeCountPred", volume_limits.CsiVolumeLimit()),
    ("MaxAzureDiskVolumeCount", volume_limits.AZURE_DISK_LIMIT),
    ("MaxCinderVolumeCount", volume_limits.CINDER_LIMIT),
    (VOLUME_BINDING, VolumeBinding()),
    ("NoVolumeZoneConflict", VolumeZone()),
    ("CheckNodeMemoryPressure", node_pressure.MEMORY),
    ("CheckNodePIDPressure", node_pressure.PID),
    ("CheckNodeDiskPressure", node_pressure.DISK),
    ("EvenPodsSpread", EvenSpread()),
    ("MatchInterPodAffinity", PodAffinity()),
    (DECLARED_FEATURES, DeclaredFeatures()),
]
PREDICATES_WITH_ARGUMENTS = (Probe, NodeSelector, Resources, EvenSpread)
PREDICATE_ALIASES = {
    "GeneralPredicates": ("PodFitsResources", "HostName", "PodFitsHostPorts", "MatchNodeSelector"),
    "PodFitsPorts": ("PodFitsHostPorts",),
    "NoVolumeNodeConflict": (VOLUME_BINDING,),
}
MANDATORY_PREDICATES = ("PodToleratesNodeTaints", "CheckNodeUnschedulable", READABLE, PROBE)
DEFAULT_PREDICATES = (
    "GeneralPredicates",
    "NoDiskConflict",
    "MaxCSIVolumeCountPred",
    VOLUME_BINDING,
    "NoVolumeZoneConflict",
    "EvenPodsSpread",
    "MatchInterPodAffinity",
    DECLARED_FEATURES,
)
PREDICATES_BY_ARGUMENT: Mapping[str, Callable[..., Predicate]] = {
    "labelsPresence": LabelsPresence,
    "serviceAffinity": ServiceAffinity,
}


# Those that have arguments take them as keywords, in Python's spelling.
PRIORITIES: Mapping[str, Callable[..., Priority]] = {
    "LeastRequestedPriority": allocation.LeastRequested,
    "MostRequestedPriority": allocation.MostRequested,
    "RequestedToCapacityRatioPriority": CapacityRatio,
    "BalancedResourceAllocation": Balanced,
    "NodeAffinityPriority": NodeAffinity,
    "TaintTolerationPriority": TaintToleration,
    "InterPodAffinityPriority": pod_affinity.PodAffinity,
    "EvenPodsSpreadPriority": spread.EvenSpread,
    "ImageLocalityPriority": ImageLocality,
    "SelectorSpreadPriority": partial(SelectorSpread, services_only=False),
    "ServiceSpreadingPriority": partial(SelectorSpread, services_only=True),
    "NodePreferAvoidPodsPriority": PreferAvoidPods,
    "ResourceLimitsPriority": ResourceLimits,
    "EqualPriority": Equal,
}
PRIORITIES_BY_ARGUMENT: Mapping[str, Callable[..., Priority]] = {
    "serviceAntiAffinity": ServiceAntiAffinity,
    "labelPreference": LabelPreference,
    "requestedToCapacityRatioArguments": CapacityRatio,
}

_COMMON_WEIGHTS = {
    "BalancedResourceAllocation": 1,
    "NodeAffinityPriority": 2,
    "TaintTolerationPriority": 3,
    "InterPodAffinityPriority": 2,
    "EvenPodsSpreadPriority": 2,
    "ImageLocalityPriority": 1,
}
DEFAULT_PROVIDER = "DefaultProvider"
PROVIDER_WEIGHTS = {
    DEFAULT_PROVIDER: {"LeastRequestedPriority": 1, **_COMMON_WEIGHTS},
    "ClusterAutoscalerProvider": {"MostRequestedPriority": 1, **_COMMON_WEIGHTS},
}

PREDICATE_NAMES = frozenset(name for name, _ in PREDICATES).union(PREDICATE_ALIASES)
PRIORITY_NAMES = frozenset(PRIORITIES)
HARD_CONSTRAINTS = tuple(
    name
    for listed in (*DEFAULT_PREDICATES, *MANDATORY_PREDICATES)
    for name in PREDICATE_ALIASES.get(listed, [listed])
    if name not in (READABLE, PROBE, DECLARED_FEATURES)
)
"""The predicates that a stock kube-scheduler enforces, and that decide mode takes over."""
