"""Seeded KubeSchedulerConfigurations: plugins, weights, and every argument that bears on a rule."""

from extender.policy.in_tree import REPLACED
from tests import builders as b
from tests.live.differential.dice import NODE_LABELS, TOPOLOGY_KEYS, Dice

GPU = "example.com/gpu"
RESOURCES = ["cpu", "memory", "ephemeral-storage", GPU, "hugepages-2Mi"]
STRATEGIES = ["MostAllocated", "RequestedToCapacityRatio", "LeastAllocated"]
SCORES = [name for name, plugin in REPLACED.items() if plugin.priority]
# In the scheduler's order, which decides the reason that a node gives.
IN_ORDER = list(REPLACED)
IN_ORDER.insert(IN_ORDER.index("VolumeZone"), "VolumeBinding")


def random_config(seed):
    dice = Dice(seed)
    args = {
        "NodeResourcesFit": _fit(dice, STRATEGIES[seed % 3]),
        "NodeResourcesBalancedAllocation": {
            "resources": [{"name": name} for name in dice.some(RESOURCES, 0, 5)]
        },
        "NodeAffinity": {"addedAffinity": _added_affinity(dice)},
        "InterPodAffinity": dice.fields(
            hardPodAffinityWeight=(0.7, dice.choice([0, 5, 100])),
            ignorePreferredTermsOfExistingPods=(0.4, True),
        ),
        "PodTopologySpread": _spread(dice),
    }
    configured = [name for name in args if name == "NodeResourcesFit" or dice.chance(0.8)]
    profile = {
        "plugins": _plugins(dice),
        "pluginConfig": [{"name": name, "args": args[name]} for name in configured],
    }
    managed = [{"name": dice.choice([GPU, "example.com/other"]), "ignoredByScheduler": True}]
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [profile],
        **dice.fields(extenders=(0.25, [{"urlPrefix": "http://x", "managedResources": managed}])),
    }


def _named(names):
    return [{"name": name} for name in names]


def _plugins(dice):
    def weighted(names):
        return [{"name": name, **dice.fields(weight=(0.8, dice.randint(0, 9)))} for name in names]

    off = dice.some([name for name in REPLACED if name != "NodeResourcesFit"], 0, 3)
    on = [name for name in IN_ORDER if name not in off]
    if dice.chance(0.25):
        needed = _named(["PrioritySort", "DefaultBinder"])
        multi_point = {"disabled": _named("*"), "enabled": weighted(on) + needed}
    else:
        multi_point = {"disabled": _named(off), "enabled": weighted(dice.some(on, 0, 3))}
    scores = [name for name in SCORES if name in on]
    unscored = "*" if dice.chance(0.2) else dice.some(SCORES, 0, 1)
    filters = [name for name in on if name == "VolumeBinding" or REPLACED[name].predicate]
    unfiltered = dice.some([name for name in filters if not name.startswith("Volume")], 0, 1)
    filtering = {"disabled": _named(unfiltered)}
    if dice.chance(0.2):
        kept = [name for name in filters if name not in unfiltered]
        filtering = {"disabled": _named("*"), "enabled": _named(kept)}
    return {
        "multiPoint": multi_point,
        "preFilter": {"disabled": _named(unfiltered)},
        "filter": filtering,
        "score": {"disabled": _named(unscored), "enabled": weighted(dice.some(scores, 0, 4))},
        **dice.fields(postFilter=(0.2, {"disabled": _named(dice.choice(["*", off]))})),
    }


def _fit(dice, kind):
    resources = [
        {"name": name, **dice.fields(weight=(0.8, dice.randint(0, 9)))}
        for name in dice.some(RESOURCES, 0, 4)
    ]
    strategy = {"type": kind, "resources": resources}
    if kind == "RequestedToCapacityRatio":
        points = sorted(dice.some(range(101), 2, 4))
        shape = [{"utilization": point, "score": dice.randint(0, 10)} for point in points]
        strategy["requestedToCapacityRatio"] = {"shape": shape}
    return {"scoringStrategy": strategy} | dice.fields(
        ignoredResources=(0.3, [GPU, "hugepages-2Mi", "cpu"]),
        ignoredResourceGroups=(0.2, ["example.com"]),
    )


def _added_affinity(dice):
    def term():
        return {"matchExpressions": [dice.expression(NODE_LABELS)]}

    preferred = dice.several(lambda: {"weight": dice.randint(1, 100), "preference": term()})
    required = {"nodeSelectorTerms": dice.several(term, 2, 3)}
    return dice.fields(**{b.REQUIRED: (0.6, required), b.PREFERRED: (0.7, preferred)})


def _spread(dice):
    if dice.chance(0.15):
        return {"defaultingType": "System"}
    pairs = [(key, when) for key in TOPOLOGY_KEYS for when in ("DoNotSchedule", "ScheduleAnyway")]
    constraints = [
        {"topologyKey": key, "whenUnsatisfiable": when, "maxSkew": dice.randint(1, 3)}
        | dice.fields(
            minDomains=(0.2 if when == "DoNotSchedule" else 0, 3),
            nodeAffinityPolicy=(0.3, "Ignore"),
            nodeTaintsPolicy=(0.3, "Honor"),
            matchLabelKeys=(0.2, ["rev"]),
        )
        for key, when in dice.some(sorted(set(pairs)), 0, 3)
    ]
    return {"defaultingType": "List", "defaultConstraints": constraints}
