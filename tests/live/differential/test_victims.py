"""Preemption picks the node and the victims that kube-scheduler 1.34 picks."""

import os
import re
from collections import Counter

import pytest

from extender.engine.preemption import best_candidate
from extender.engine.victims import select_victims
from extender.model.pod import parse_pod
from tests import builders as b
from tests.live.differential.random_cluster import install, random_cluster
from tests.live.differential.reference import ask, mirror
from tests.live.extender import scheduling
from tests.live.process import wait_for

PODS = int(os.environ.get("DIFFERENTIAL_PREEMPTORS", "300"))
FIRST_SEED = int(os.environ.get("DIFFERENTIAL_SEED", "0")) + 2000
PODS_PER_CLUSTER = 150
OBSTACLES = [
    "Insufficient",
    "Too many pods",
    "free ports",
    "available disk",
    "ReadWriteOncePod",
    "max volume count",
    "spread constraints",
    "match pod anti-affinity",
    "existing pods anti-affinity",
]


def outcome(candidate):
    return candidate and ({victim.uid for victim in candidate.victims}, candidate.budget_violations)


def chosen_node(engine, answer):
    """The scheduler's message names a victim that it was not allowed to mark."""
    victim = re.search(r'pods "(\S+)" is forbidden', answer.message)
    return victim and next(p.node_name for p in engine.cluster.pods.values() if p.name == victim[1])


def compare(plane, seed, seen):
    plane.reset()
    install(plane, random_cluster(seed, PODS_PER_CLUSTER, preempting=True))
    engine, pods = mirror(plane, b.policy_of())
    nodes = engine.cluster.nodes
    answers = ask(plane, [f"probe-{i}" for i in range(PODS_PER_CLUSTER)], score=False)
    for name, answer in answers.items():
        # The recorder has closed the nodes that fit, so every pod tries to preempt on the others.
        pod = pods[name]
        full = nodes.present ^ engine.filter(pod, nodes.present).feasible
        chosen = chosen_node(engine, answer)
        best = best_candidate(engine, pod, full)
        if (best and (best.node, outcome(best))) != (chosen and (chosen, answer.victims[chosen])):
            yield f"seed {seed}, {name}: ours {best and best.node}, theirs {answer.message}"
        for node in nodes.states(full):
            ours, theirs = outcome(select_victims(engine, pod, node)), answer.victims.get(node.name)
            if ours != theirs:
                yield f"seed {seed}, {name} on {node.name}: ours {ours}, theirs {theirs}"
            if theirs:
                seen.update(engine.filter(pod, node.bit).counts())
                seen["budget violations"] += theirs[1] > 0
                seen["several victims"] += len(theirs[0]) > 1
                seen["nominees"] += any(
                    p.node_name == node.name for p in engine.cluster.nominees.values()
                )
        seen["choices"] += len(answer.victims) > 1
        seen["preemptions"] += bool(chosen)


@pytest.mark.timeout(300 + PODS // 5)
def test_the_same_victims_on_every_node_and_the_same_node(reference_plane):
    seen = Counter()
    seeds = range(FIRST_SEED, FIRST_SEED + PODS // PODS_PER_CLUSTER)
    differences = [line for seed in seeds for line in compare(reference_plane, seed, seen)]
    print(f"{seen['preemptions']} preemptions, {seen['choices']} with a choice of nodes")
    assert not differences, "\n".join(differences)
    wanted = [*OBSTACLES, "budget violations", "several victims", "nominees", "choices"]
    assert [text for text in wanted if not any(text in key for key in +seen)] == []


@pytest.mark.parametrize("seed", [FIRST_SEED + 500, FIRST_SEED + 501, FIRST_SEED + 502])
def test_decide_mode_deletes_the_pods_that_the_scheduler_would(reference_plane, seed):
    plane = reference_plane
    plane.reset()
    # Nominees would be scheduled for real here, and change the cluster under the preemptor.
    objects = random_cluster(seed, 100, preempting=True)
    install(plane, [o for o in objects if not o["metadata"]["name"].startswith("nominee")])
    engine, pods = mirror(plane, b.policy_of())
    answers = ask(plane, pods, score=False)
    stuck = [name for name, answer in answers.items() if answer.victims and not answer.fitting]
    name = max(stuck, key=lambda name: len(answers[name].victims))
    victims, _ = answers[name].victims[chosen_node(engine, answers[name])]
    for other in pods.values():
        if other.name != name:
            plane.delete("Pod", other.name, other.namespace)

    def leaving():
        """A victim that was terminating already is told by its mark."""
        staying = {p.uid for p in map(parse_pod, plane.list("Pod")) if not p.preempted}
        return engine.cluster.pods.keys() - staying

    with scheduling(plane, "decide"):
        wait_for(lambda: len(leaving()) >= len(victims), interval=0.2, what="the evictions")
        assert leaving() == victims
