"""What each release of kube-scheduler calls its own rules."""

from typing import Any

from extender.model.releases import Release

_FIRST_WITH_MULTI_POINT = 23
_EVERY_POINT = "preFilter filter preScore score"

# The plugins that the engine replaces, and where they ran before `multiPoint`. They are disabled
# by name, so that VolumeBinding, DynamicResources and whatever a later release adds keep working.
_REPLACED = {
    "NodeUnschedulable": "filter",
    "NodeName": "filter",
    "TaintToleration": "filter preScore score",
    "NodeAffinity": _EVERY_POINT,
    "NodePorts": "preFilter filter",
    "NodeResourcesFit": "preFilter filter score",
    "VolumeRestrictions": "preFilter filter",
    "NodeVolumeLimits": "filter",
    "EBSLimits": "filter",
    "GCEPDLimits": "filter",
    "AzureDiskLimits": "filter",
    "VolumeZone": "filter",
    "PodTopologySpread": _EVERY_POINT,
    "InterPodAffinity": _EVERY_POINT,
    "DefaultPreemption": "postFilter",
    "NodeResourcesBalancedAllocation": "score",
    "ImageLocality": "score",
    "NodeResourcesLeastAllocated": "score",
    "NodePreferAvoidPods": "score",
    "SelectorSpread": "preScore score",
}
_LAST_RELEASE = {
    "EBSLimits": 31,
    "GCEPDLimits": 31,
    "AzureDiskLimits": 31,
    "NodeResourcesLeastAllocated": 21,
    "NodePreferAvoidPods": 21,
    "SelectorSpread": 21,
}

# The defaults of 1.9 that every release up to 1.22 still knows, and then the rest of them.
_LASTING_PREDICATES = (
    "GeneralPredicates",
    "PodToleratesNodeTaints",
    "MatchInterPodAffinity",
    "NoDiskConflict",
    "NoVolumeZoneConflict",
    "CheckVolumeBinding",
    "MaxEBSVolumeCount",
    "MaxGCEPDVolumeCount",
    "MaxAzureDiskVolumeCount",
)
_DROPPED_PREDICATES = ("CheckNodeCondition", "CheckNodeMemoryPressure", "CheckNodeDiskPressure")
_LASTING_PRIORITIES = {
    "SelectorSpreadPriority": 1,
    "InterPodAffinityPriority": 1,
    "LeastRequestedPriority": 1,
    "BalancedResourceAllocation": 1,
    "NodeAffinityPriority": 1,
    "TaintTolerationPriority": 1,
    "NodePreferAvoidPodsPriority": 10000,
}


def replaced_in(release: Release) -> dict[str, list[str]]:
    """The plugins that decide mode disables, by extension point."""
    names: dict[str, list[str]] = {}
    for name, points in _REPLACED.items():
        if release.minor <= _LAST_RELEASE.get(name, release.minor):
            has_multi_point = release.minor >= _FIRST_WITH_MULTI_POINT
            for point in ["multiPoint"] if has_multi_point else points.split():
                names.setdefault(point, []).append(name)
    return names


def policy_rules(release: Release | None) -> dict[str, Any]:
    """The lists that keep a scheduler's own rules on; for no release, ones that suit them all.

    From 1.10 an absent list means the defaults, but 1.9 then checks nothing.
    """
    if release is not None and release.minor >= 10:
        return {}
    predicates = _LASTING_PREDICATES + (_DROPPED_PREDICATES if release else ())
    return {
        "predicates": [{"name": name} for name in predicates],
        "priorities": [{"name": n, "weight": weight} for n, weight in _LASTING_PRIORITIES.items()],
    }
