"""The fitting nodes, the count per reason and every score equal those of kube-scheduler 1.34."""

import os
import re
from collections import Counter

import pytest

from extender.documents.output import dump
from extender.engine.builtin import DEFAULT_PROVIDER, PROVIDER_WEIGHTS
from extender.engine.registry import Registry
from extender.engine.verdict import unschedulable_message
from extender.install.scheduler_config import scheduler_config
from extender.policy.file import load_policy
from extender.policy.reading import read_scheduler_file
from tests import builders as b
from tests.live.differential.random_cluster import install, random_cluster
from tests.live.differential.random_config import random_config
from tests.live.differential.recorder import FITS
from tests.live.differential.reference import ask, mirror

PODS = int(os.environ.get("DIFFERENTIAL_PODS", "600"))
FIRST_SEED = int(os.environ.get("DIFFERENTIAL_SEED", "0"))
CONFIGURATIONS = int(os.environ.get("DIFFERENTIAL_CONFIGURATIONS", "6"))
PODS_PER_CLUSTER, PODS_PER_CONFIGURATION = 200, 60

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


def reason_counts(engine, pod, verdict):
    """On a node that fails both ways, the scheduler gives the reason with its nominees there."""
    cluster, counts = engine.cluster, Counter()
    for node in cluster.nodes.states(cluster.nodes.present ^ verdict.feasible):
        nominees = [
            other
            for other in cluster.nominees.values()
            if other.node_name == node.name and other.priority >= pod.priority
        ]
        reasons = [reason for reason, nodes in verdict.by_reason().items() if nodes & node.bit]
        if nominees:
            with cluster.supposing(added=nominees):
                reasons = list(engine.filter(pod, node.bit).by_reason()) or reasons
        counts.update(map(str, reasons))
    return counts


def compare(plane, seed, count, policy, seen, config=None):
    """The differences on one random cluster. `seen` counts what was put to the test."""
    plane.reset()
    install(plane, random_cluster(seed, count))
    engine, pods = mirror(plane, policy)
    nodes = engine.cluster.nodes
    answers = ask(plane, [f"probe-{i}" for i in range(count)], config=config)
    differences = []
    for name, answer in answers.items():
        pod = pods[name]
        verdict = engine.filter(pod, nodes.present)
        fitting = nodes.states(verdict.feasible)
        counts = reason_counts(engine, pod, verdict) + Counter({FITS: len(fitting)})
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


@pytest.mark.timeout(300 + CONFIGURATIONS * 20)
def test_random_configurations_agree(reference_plane, save):
    """The scheduler runs the user's file. The engine reads what decide mode makes of that file."""
    seen, differences = Counter(), []
    for seed in range(FIRST_SEED, FIRST_SEED + CONFIGURATIONS):
        config = random_config(seed)
        original = read_scheduler_file(save(dump(config, "json")))
        deciding = scheduler_config(url="http://127.0.0.1", original=original, mode="decide")
        policy = load_policy(save(dump(deciding, "yaml")), Registry())
        found = compare(reference_plane, 1000 + seed, PODS_PER_CONFIGURATION, policy, seen, config)
        print(f"{seen['pods']} pods, {seen['scored pods']} scored", *found, sep="\n", flush=True)
        differences += found
    assert not differences, "\n".join(differences)
    assert [name for name in PLUGINS if seen[name] < 5] == []
    assert seen["node(s) didn't match scheduler-enforced node affinity"]
