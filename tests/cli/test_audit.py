"""extender audit, on snapshots."""

import random

import pytest

from tests import builders as b
from tests.cli.asking import ask, owned_by, run, save, with_port
from tests.cli.test_gangs import members, racks

WEB = {"app": "web"}
SSD_ONLY = """
from extender import predicate

@predicate("Disks")
def disks(pod, node, kind: str = "ssd"):
    if "db" in pod.labels and node.labels["disk"] != kind:
        return "node(s) had the wrong disk"
"""


@pytest.fixture
def audit(tmp_path):
    return lambda cluster, *arguments: ask(tmp_path, "audit", cluster, (), *arguments)


@pytest.fixture
def disks(tmp_path):
    (plugin := tmp_path / "disks.py").write_text(SSD_ONLY)
    return "--plugin", plugin


def moves(answer):
    return [(one["pod"].partition("/")[2], one["to"]) for one in answer["violations"]]


def test_each_move_counts_on_those_before_it(audit, disks):
    cluster = [b.node("hdd", 8, labels={"disk": "hdd"}), b.node("ssd", 3, labels={"disk": "ssd"})]
    cluster += [b.pod(f"db{n}", 2, on="hdd", labels={"db": ""}, priority=-n) for n in range(2)]
    cluster += [b.pod("web", on="hdd", namespace="shop"), b.pod("waiting", labels={"db": ""})]
    assert audit(cluster)["text"].startswith("Running pods that break the rules: 0 of 3.")
    answer = audit(cluster, *disks)
    broken = {"node": "hdd", "rule": "Disks", "reason": "node(s) had the wrong disk"}
    assert answer["violations"] == [
        {"pod": "default/db1", **broken, "to": "ssd"},
        {"pod": "default/db0", **broken, "to": None},
    ]
    assert "default/db1  on hdd  could go to ssd" in answer["text"]
    assert audit(cluster, *disks, "--set", "Disks.kind=hdd")["status"] == 0
    assert audit(cluster, *disks, "-n", "shop")["status"] == 0


def test_of_pods_that_break_a_rule_together_the_oldest_stays(audit):
    def web(name, day):
        meta = {"creationTimestamp": f"2026-01-0{day}T00:00:00Z"}
        return b.pod(name, on="a", labels=WEB, meta=meta, affinity=b.away_from(b.term(WEB)))

    answer = audit([b.node("a"), b.node("b"), web("old", 1), web("new", 2)])
    assert moves(answer) == [("new", "b"), ("old", "a")]


def test_every_rule_that_a_pod_breaks_is_listed(audit):
    node = b.node("a", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    daemon = b.pod("agent", on="a", nodeSelector={"disk": "ssd"}, meta=owned_by("DaemonSet", "d"))
    answer = audit([node, b.node("b", labels={"disk": "ssd"}), daemon])
    assert [(one["rule"], one["to"]) for one in answer["violations"]] == [
        ("PodToleratesNodeTaints", None),
        ("MatchNodeSelector", None),
    ]


def test_a_node_that_is_closed_to_new_pods_faults_none_of_its_own(audit):
    keys = ["node.kubernetes.io/unschedulable", "node.kubernetes.io/disk-pressure"]
    taints = [{"key": k, "effect": "NoSchedule"} for k in [*keys, "ToBeDeletedByClusterAutoscaler"]]
    static = b.pod("etcd", on="a", nodeSelector={"no": "node"}, meta=owned_by("Node", "a"))
    answer = audit([b.node("a", unschedulable=True, taints=taints), b.pod("p", on="a"), static])
    assert (answer["status"], answer["pods"]) == (0, 1)


def test_a_member_outside_its_gangs_rack_is_sent_back(audit):
    answer = audit([*racks(a1=2, a2=1, b1=8), *members(["a1", "a1", "b1"], 3, "rack")])
    assert (moves(answer), answer["violations"][0]["rule"]) == ([("train-2", "a2")], "Gang")


def test_what_was_not_saved_is_no_violation_and_hides_none(audit):
    pod = b.pod("db", on="a", volumes=b.mounts("data"))
    answer = audit([b.node("a"), pod, b.pod("lost", on="gone")])
    assert (answer["violations"], len(answer["cannot_tell"])) == ([], 2)
    pod["spec"]["nodeSelector"] = {"disk": "ssd"}
    assert audit([b.node("a"), pod])["status"] == 1


def test_a_rule_that_fails_is_no_clean_audit(audit, disks):
    answer = audit([b.node("a"), b.pod("db", on="a", labels={"db": ""})], *disks)
    assert (answer["status"], "rule Disks failed" in answer["cannot_tell"][0]) == (3, True)


def test_a_shadow_rule_counts_as_enforced(audit, disks):
    disks[1].write_text(SSD_ONLY.replace('"Disks"', '"Disks", enforce=False'))
    cluster = [b.node("a", labels={"disk": "hdd"}), b.pod("db", on="a", labels={"db": ""})]
    assert moves(audit(cluster, *disks)) == [("db", None)]


def test_a_namespace_without_pods_is_taken_for_a_typo(tmp_path):
    path = save(tmp_path / "cluster.json", [b.node("a"), b.pod("db", on="a")])
    result = run("audit", "--snapshot", path, "-n", "shpo")
    assert (result.exit_code, "no pod runs in namespace shpo" in result.stderr) == (2, True)


@pytest.mark.parametrize("seed", range(10))
def test_after_the_moves_no_pod_breaks_a_rule(audit, seed):
    rng = random.Random(seed)
    wishes = [{}, {"affinity": b.away_from(b.term(WEB))}, {"containers": with_port(80)}]
    wishes += [{"nodeSelector": {b.ZONE: "x"}}]
    nodes = [b.node(f"n{n}", zone=rng.choice("xy")) for n in range(5)]
    pods = {
        f"p{n}": b.pod(f"p{n}", 1, on=f"n{rng.randrange(3)}", labels=labels, **rng.choice(wishes))
        for n, labels in enumerate(rng.choices([WEB, {}], k=12))
    }
    planned = dict(moves(audit([*nodes, *pods.values()])))
    assert planned
    for name, node in planned.items():
        pods[name]["spec"]["nodeName"] = node
    assert audit([*nodes, *pods.values()])["violations"] == []
