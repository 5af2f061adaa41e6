"""Each rule that Kubernetes has dropped, beside the latest of our schedulers that has it."""

import os
import re
from collections import Counter
from contextlib import contextmanager

import pytest

from extender.engine.spec import RuleChoice
from extender.engine.verdict import unschedulable_message
from extender.model.pod import parse_pod
from tests import builders as b
from tests.live.differential import random_legacy
from tests.live.differential.random_cluster import install
from tests.live.differential.random_pods import CONTROLLERS
from tests.live.differential.recorder import FITS, Recorder
from tests.live.differential.reference import mirror
from tests.live.extender import refusal
from tests.live.process import wait_for

SEED = int(os.environ.get("DIFFERENTIAL_SEED", "0"))
WORDING_IN_1_9 = {
    "node(s) were not ready": "NodeNotReady",
    "node(s) were out of disk space": "NodeOutOfDisk",
    "node(s) had unavailable network": "NodeNetworkUnavailable",
    "node(s) were unschedulable": "NodeUnschedulable",
    "node(s) had memory pressure": "NodeUnderMemoryPressure",
    "node(s) had disk pressure": "NodeUnderDiskPressure",
}
# Otherwise 1.22 takes SelectorSpreadPriority to mean the default topology spread.
FLAGS = {"1.9": [], "1.22": ["--feature-gates=DefaultPodTopologySpread=false"]}
TOTAL = {
    "1.9": re.compile(r"Host (\S+) => Score (\d+)"),
    "1.22": re.compile(r'final score for pod".* node="(\S+)" score=(\d+)'),
}


def named(*names):
    return [RuleChoice(name) for name in names]


@contextmanager
def recording(plane, predicates, priorities):
    def entries(choices):
        return [
            {"name": c.name, "argument": c.argument or None, "weight": c.weight} for c in choices
        ]

    with Recorder(lambda _: bool(priorities)) as recorder:
        policy = {
            "predicates": [
                {"name": e["name"], "argument": e["argument"]} for e in entries(predicates)
            ],
            "priorities": entries(priorities),
            "extenders": [recorder.registration("filter", "bind")],
        }
        flags = ["--vmodule=generic_scheduler=10", *FLAGS[plane.version]]
        with plane.scheduler(policy=policy, flags=flags) as scheduler:
            yield recorder, scheduler


def message_for(plane, name):
    return wait_for(lambda: refusal(plane.get("Pod", name)), interval=0.005)


PREDICATE_CASES = {
    "conditions": (
        "1.9",
        random_legacy.troubled_nodes,
        named("CheckNodeCondition", "CheckNodeMemoryPressure", "CheckNodeDiskPressure"),
    ),
    "labels and services": (
        "1.22",
        random_legacy.services_with_one_pod,
        [
            RuleChoice(
                "HasDisk", {"labelsPresence": {"labels": ["disk", b.HOSTNAME], "presence": True}}
            ),
            RuleChoice(
                "NoRegion",
                {"labelsPresence": {"labels": [random_legacy.BETA_REGION, "x"], "presence": False}},
            ),
            RuleChoice("SameRack", {"serviceAffinity": {"labels": ["rack", "disk"]}}),
        ],
    ),
    "disk counts": (
        "1.22",
        random_legacy.attached_disks,
        named(
            "MaxEBSVolumeCount",
            "MaxGCEPDVolumeCount",
            "MaxAzureDiskVolumeCount",
            "MaxCinderVolumeCount",
        ),
    ),
}


@pytest.mark.parametrize("case", PREDICATE_CASES)
def test_predicates_agree(plane_of, case):
    version, generate, predicates = PREDICATE_CASES[case]
    plane, (objects, probes) = plane_of(version), generate(SEED)
    install(plane, objects + probes)
    # 1.9 reports every rule that a node fails.
    policy = b.policy_of(predicates, [], always_check_all=version == "1.9")
    engine, pods = mirror(plane, policy)
    with recording(plane, predicates, []) as (recorder, _):
        messages = {name: message_for(plane, name) for name in pods}
    nodes, wording = engine.cluster.nodes, WORDING_IN_1_9 if version == "1.9" else {}
    seen = set()
    for name, pod in pods.items():
        verdict = engine.filter(pod, nodes.present)
        assert sorted(nodes.names(verdict.feasible)) == recorder.offered.get(name, [[]])[0], name
        counts = Counter({wording.get(reason, reason): n for reason, n in verdict.counts().items()})
        counts += {FITS: verdict.feasible.bit_count()}
        assert unschedulable_message(nodes.present.bit_count(), counts) == messages[name], name
        seen.update(rejection.rule for rejection in verdict.rejections)
        seen.update(counts)
    assert seen >= {FITS, *wording.values(), *(choice.name for choice in predicates)}


PRIORITY_CASES = {
    "1.22": [
        RuleChoice("SelectorSpreadPriority", weight=1),
        RuleChoice("NodePreferAvoidPodsPriority", weight=10000),
        RuleChoice("SpreadRacks", {"serviceAntiAffinity": {"label": "rack"}}, 7),
        RuleChoice("HasDisk", {"labelPreference": {"label": "disk", "presence": True}}, 3),
        RuleChoice("NoRack", {"labelPreference": {"label": "rack", "presence": False}}, 3),
    ],
    "1.9": [
        RuleChoice("ServiceSpreadingPriority", weight=1),
        RuleChoice("EqualPriority", weight=10000),
    ],
}


@pytest.mark.parametrize("version", PRIORITY_CASES)
def test_priorities_agree(plane_of, version):
    priorities = PRIORITY_CASES[version]
    plane, (objects, probes) = plane_of(version), random_legacy.siblings(SEED)
    # Despite its name, 1.9's ServiceSpreadingPriority follows any controllers that there are.
    install(plane, [o for o in objects if version != "1.9" or o["kind"] not in CONTROLLERS])
    predicates = named("MatchNodeSelector")
    engine, _ = mirror(plane, b.policy_of(predicates, priorities))
    nodes, seen = engine.cluster.nodes, set()
    with recording(plane, predicates, priorities) as (_, scheduler):
        # One at a time: a scored pod counts as placed until its bind has been refused.
        for probe in probes:
            start = len(scheduler.log())
            pod = parse_pod(plane.create(probe))
            message_for(plane, pod.name)
            theirs = {node: int(n) for node, n in TOTAL[version].findall(scheduler.log()[start:])}
            plane.delete("Pod", pod.name)
            fitting = engine.filter(pod, nodes.present).feasible
            ours = Counter()
            for priority, scores in engine.scores(pod, fitting) if fitting.bit_count() > 1 else ():
                # 1.9 scores out of 10, not 100.
                scale = 10 if priority.name == "ServiceSpreadingPriority" else 1
                each = {node.name: scores.at(node.index) // scale for node in nodes.states(fitting)}
                ours.update(each)
                if len(set(each.values())) > 1:
                    seen.add(priority.name)
            assert dict(ours) == theirs, pod.name
    assert seen == {choice.name for choice in priorities} - {"EqualPriority"}
