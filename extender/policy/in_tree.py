"""kube-scheduler's own plugins, the rules that stand for them, and which of them a profile runs."""

from collections.abc import Mapping
from typing import NamedTuple

from extender.policy.configuration import Plugins, PluginSet

EVERY_PLUGIN = "*"


class InTree(NamedTuple):
    predicate: str = ""
    priority: str = ""
    weight: int = 1


REPLACED: Mapping[str, InTree] = {
    "NodeUnschedulable": InTree("CheckNodeUnschedulable"),
    "NodeName": InTree("HostName"),
    "TaintToleration": InTree("PodToleratesNodeTaints", "TaintTolerationPriority", 3),
    "NodeAffinity": InTree("MatchNodeSelector", "NodeAffinityPriority", 2),
    "NodePorts": InTree("PodFitsHostPorts"),
    "NodeResourcesFit": InTree("PodFitsResources", "LeastRequestedPriority"),
    "VolumeRestrictions": InTree("NoDiskConflict"),
    "NodeVolumeLimits": InTree("MaxCSIVolumeCountPred"),
    "VolumeZone": InTree("NoVolumeZoneConflict"),
    "PodTopologySpread": InTree("EvenPodsSpread", "EvenPodsSpreadPriority", 2),
    "InterPodAffinity": InTree("MatchInterPodAffinity", "InterPodAffinityPriority", 2),
    "DefaultPreemption": InTree(),
    "NodeResourcesBalancedAllocation": InTree(priority="BalancedResourceAllocation"),
    "ImageLocality": InTree(priority="ImageLocalityPriority"),
}
"""Decide mode turns these off in the scheduler."""

KEPT: Mapping[str, InTree] = {
    "SchedulingGates": InTree(),
    "PrioritySort": InTree(),
    "VolumeBinding": InTree("CheckVolumeBinding"),
    "DynamicResources": InTree(),
    "NodeDeclaredFeatures": InTree("NodeDeclaredFeatures"),
    "DefaultBinder": InTree(),
}
"""These stay on in the scheduler, in both modes."""

DEFAULTS = {**REPLACED, **KEPT}

RETIRED: Mapping[str, InTree] = {
    "EBSLimits": InTree("MaxEBSVolumeCount"),
    "GCEPDLimits": InTree("MaxGCEPDVolumeCount"),
    "AzureDiskLimits": InTree("MaxAzureDiskVolumeCount"),
    "CinderLimits": InTree("MaxCinderVolumeCount"),
    "SelectorSpread": InTree(priority="SelectorSpreadPriority"),
}
"""Gone from 1.34. Their rules run only if a profile enables them by name."""

IN_TREE = {**DEFAULTS, **RETIRED}


class Running(NamedTuple):
    """The in-tree plugins that a profile asks for, at the three points that the engine covers."""

    filters: frozenset[str]
    weights: Mapping[str, int]
    preempts: bool


def running(plugins: Plugins, *, decides: bool) -> Running:
    """In decide mode, `multiPoint.disabled` hands a plugin to the extender, and it still counts."""
    everywhere = {
        name: plugin.weight
        for name, plugin in DEFAULTS.items()
        if (decides and name in REPLACED) or not disables(plugins.multi_point, name)
    } | _enabled(plugins.multi_point)

    def at(point: PluginSet) -> dict[str, int]:
        inherited = {name: w for name, w in everywhere.items() if not disables(point, name)}
        return inherited | _enabled(point)

    return Running(
        filters=frozenset(name for name in at(plugins.filter) if IN_TREE[name].predicate),
        weights={name: w for name, w in at(plugins.score).items() if IN_TREE[name].priority},
        preempts="DefaultPreemption" in at(plugins.post_filter),
    )


def disables(point: PluginSet, name: str) -> bool:
    return any(plugin.name in (name, EVERY_PLUGIN) for plugin in point.disabled)


def _enabled(point: PluginSet) -> dict[str, int]:
    """A plugin that is listed without a weight gets 1, not its default."""
    return {plugin.name: plugin.weight or 1 for plugin in point.enabled if plugin.name in IN_TREE}
