"""The fitting nodes, the count per reason and every score equal those of kube-scheduler 1.34."""

import os
import re
from collections import Counter

import pytest

from extender.engine.builtin import DEFAULT_PROVIDER, PROVIDER_WEIGHTS
from extender.engine.spec import RuleChoice
from extender.engine.verdict import unschedulable_message
from tests import builders as b
from tests.live.differential.random_cluster import install, random_cluster
from tests.live.differential.recorder import FITS
from tests.live.differential.reference import ask, mirror

PODS = int(os.environ.get("DIFFERENTIAL_PODS", "600"))
FIRST_SEED = int(os.environ.get("DIFFERENTIAL_SEED", "0"))
PODS_PER_CLUSTER = 200

PLUGINS = {
    "LeastRequestedPriority": "NodeResourcesFit",
    "MostRequestedPriority": "NodeResourcesFit",
    "RequestedToCapacityRatioPriority": "NodeResourcesFit",
    "BalancedResourceAllocation": "NodeResourcesBalancedAllocation",
    "NodeAffinityPriority": "NodeAffinity",
    "TaintTolerationPriority": "TaintToleration",
    "InterPodAffinityPriority": "InterPodAffinity",
    "EvenPodsSpreadPriority": "PodTopologySpread",
    "ImageLocalityPriority": "ImageLocality",
}
REASONS = [
    "were unschedulable",
    "untolerated taint",
    "Pod's node affinity/selector",
    r"plugin\(s\) \[NodeAffinity\]",
    "terms conflict",
    "free ports",
    "Too many pods",
    "Insufficient cpu",
    "Insufficient memory",
    "Insufficient ephemeral-storage",
    "Insufficient example.com/gpu",
    "Insufficient hugepages-2Mi",
    "no available disk",
    "ReadWriteOncePod",
    "max volume count",
    "PersistentVolume's node affinity",
    "persistent volumes to bind",
    "enough free storage",
    "non-existent pv",
    "volume zone",
    "spread constraints$",
    "missing required label",
    "match pod affinity",
    "match pod anti-affinity",
    "existing pods anti-affinity",
    "persistentvolumeclaim .* not found",
    "persistentvolume .* not found",
    "non-existent persistentvolume",
    "being deleted",
    "ephemeral volume controller",
    "not owner",
    "unbound immediate",
]


def compare(plane, seed, count, policy, seen, plugin_config=()):
    """The differences on one random cluster. `seen` counts what was put to the test."""
    plane.reset()
    install(plane, random_cluster(seed, count))
    engine, pods = mirror(plane, policy)
    nodes = engine.cluster.nodes
    answers = ask(plane, [f"probe-{i}" for i in range(count)], plugin_config=plugin_config)
    differences = []
    for name, answer in answers.items():
        pod = pods[name]
        verdict = engine.filter(pod, nodes.present)
        fitting = nodes.states(verdict.feasible)
        counts = verdict.counts() + Counter({FITS: len(fitting)})
        message = unschedulable_message(nodes.present.bit_count(), counts, verdict.refusal)
        pairs = {
            "nodes": (sorted(node.name for node in fitting), answer.fitting),
            "reasons": (message, answer.message.partition(" preemption: ")[0]),
        }
        seen.update(["pods", *verdict.counts()])
        if len(fitting) > 1 and pairs["nodes"][0] == answer.fitting:
            seen["scored pods"] += 1
            for priority, scores in engine.scores(pod, verdict.feasible):
                ours = {node.name: scores.at(node.index) for node in fitting}
                theirs = answer.by_plugin.get(PLUGINS[priority.name], dict.fromkeys(ours, 0))
                pairs[priority.name] = (ours, theirs)
                seen[priority.name] += len(set(theirs.values())) > 1
            totals = engine.totals(pod, verdict.feasible)
            pairs["totals"] = ({n.name: totals.at(n.index) for n in fitting}, answer.totals)
        differences += [
            f"seed {seed}, {name}, {what}:\n  ours   {ours}\n  theirs {theirs}"
            for what, (ours, theirs) in pairs.items()
            if ours != theirs
        ]
    return differences


@pytest.mark.timeout(300 + PODS // 5)
def test_the_default_rules_agree(reference_plane):
    seen, differences = Counter(), []
    for seed in range(FIRST_SEED, FIRST_SEED + PODS // PODS_PER_CLUSTER):
        found = compare(reference_plane, seed, PODS_PER_CLUSTER, b.policy_of(), seen)
        print(f"{seen['pods']} pods, {seen['scored pods']} scored", *found, sep="\n", flush=True)
        differences += found
    assert not differences, "\n".join(differences)
    assert [r for r in REASONS if not any(re.search(r, reason) for reason in seen)] == []
    assert [name for name in PROVIDER_WEIGHTS[DEFAULT_PROVIDER] if seen[name] < 10] == []


RATIO = {
    "shape": [{"utilization": u, "score": s} for u, s in [(10, 0), (45, 9), (80, 2)]],
    "resources": [
        {"name": name, "weight": weight}
        for name, weight in [
            ("cpu", 3),
            ("memory", 1),
            ("ephemeral-storage", 2),
            ("example.com/gpu", 5),
        ]
    ],
}
STRATEGIES = {
    "MostRequestedPriority": ({}, {"type": "MostAllocated"}),
    "RequestedToCapacityRatioPriority": (
        {"requestedToCapacityRatioArguments": RATIO},
        {
            "type": "RequestedToCapacityRatio",
            "resources": RATIO["resources"],
            "requestedToCapacityRatio": {"shape": RATIO["shape"]},
        },
    ),
}


@pytest.mark.parametrize("name", STRATEGIES)
def test_the_other_resource_scores_agree(reference_plane, name):
    argument, strategy = STRATEGIES[name]
    weights = PROVIDER_WEIGHTS[DEFAULT_PROVIDER].items()
    others = [RuleChoice(n, weight=w) for n, w in weights if PLUGINS[n] != PLUGINS[name]]
    policy = b.policy_of(priorities=[RuleChoice(name, argument), *others])
    config = [{"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}]
    seen = Counter()
    differences = compare(reference_plane, FIRST_SEED + 1000, 80, policy, seen, config)
    assert not differences, "\n".join(differences)
    assert seen[name] >= 10
