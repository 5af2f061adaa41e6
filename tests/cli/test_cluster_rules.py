"""Rules that see more than one pod and one node, in explain, simulate and audit."""

from pathlib import Path

import orjson
import pytest

from extender.feed.snapshot import load_snapshot
from tests import builders as b
from tests.cli.asking import ask, run, running, workload
from tests.plugins.cookbook import dataset, labelled_namespace, write_cookbook

OLD_SNAPSHOT = Path(__file__).with_name("snapshot-0.1.0.json")
NODES = [b.node("spot", 64, labels={"capacity": "spot"}), b.node("steady", 2)]
WEB = workload("Deployment", "web", 10, b.pod("t", 1))
FROM_THE_API = """
from extender import outside_data, predicate

@outside_data(every=60)
def closed(api):
    return api.get("/closed")["names"]

@predicate("Open")
def is_open(pod, node):
    return "node(s) were closed" if node.name in closed.value else None
"""


@pytest.fixture
def with_rule(tmp_path):
    write_cookbook(tmp_path, seats=2)
    (tmp_path / "closed.py").write_text(FROM_THE_API)

    def answer(plugin, command, cluster, manifests=(), *arguments):
        return ask(tmp_path, command, cluster, manifests, "--plugin", tmp_path / plugin, *arguments)

    return answer


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Job"])
def test_a_new_workload_is_its_pods_owner(with_rule, kind):
    made = workload(kind, "web", 10, b.pod("t", 1))
    if kind == "StatefulSet":
        made["spec"]["podManagementPolicy"] = "Parallel"
    answer = with_rule("spot_share.py", "simulate", NODES, [made])
    assert sorted(answer["placed"].values()) == ["spot"] * 3 + ["steady"] * 2
    assert with_rule("spot_share.py", "explain", NODES, [made])["fits"] == ["spot", "steady"]


def test_audit_moves_only_the_pods_that_are_over_a_count(with_rule):
    pods = [b.pod(f"p{n}", on="spot", labels={"licence": "x"}, priority=n) for n in range(3)]
    answer = with_rule("licences.py", "audit", [*NODES, *pods])
    assert [one["to"] for one in answer["violations"]] == [None, "spot", "spot"]
    assert with_rule("licences.py", "audit", [*NODES, *pods[1:]])["status"] == 0


def test_namespaces_and_watched_objects_in_manifests_count_as_applied(with_rule):
    nodes = [b.node("prod", 2, labels={"env": "prod"}), b.node("other", 64)]
    cluster, pod = [*nodes, labelled_namespace("default")], b.pod("p", 1, namespace="shop")
    prod = labelled_namespace("shop", env="prod")
    assert with_rule("prod_nodes.py", "explain", cluster, [pod, prod])["fits"] == ["prod"]
    assert with_rule("prod_nodes.py", "explain", cluster, [pod])["status"] == 3
    manifests = [b.pod("p", 1, labels={"dataset": "d"}), dataset("d", ["prod"])]
    answer = with_rule("near_data.py", "simulate", [*nodes, dataset("d", ["other"])], manifests)
    assert (answer["placed"], answer["status"]) == ({"default/p": "prod"}, 0)


@pytest.mark.parametrize(
    "plugin", ["spot_share.py", "prod_nodes.py", "near_data.py", "calm_nodes.py", "closed.py"]
)
@pytest.mark.parametrize(
    "question", [["explain", "web-1"], ["simulate", "--pending"], ["audit"]], ids=lambda q: q[0]
)
def test_a_snapshot_that_lacks_what_a_rule_reads_cannot_tell(with_rule, plugin, question):
    cluster = [*NODES, *running(WEB, ["spot", None])[1:]]
    answer = with_rule(plugin, question[0], cluster, (), *question[1:])
    assert "which the snapshot lacks" in answer["cannot_tell"][0]


def test_one_missing_namespace_is_no_verdict_on_its_pods(with_rule):
    cluster = [*NODES, labelled_namespace("other"), b.pod("up", on="spot"), b.pod("waiting")]
    for command, *arguments in (["explain", "waiting"], ["simulate", "--pending"], ["audit"]):
        assert with_rule("prod_nodes.py", command, cluster, (), *arguments)["status"] == 3


def test_a_shadow_rule_needs_nothing_and_a_failing_priority_is_named(with_rule, tmp_path):
    (tmp_path / "shadow.py").write_text(
        (tmp_path / "near_data.py").read_text().replace("weight=3", "enforce=False")
    )
    assert with_rule("shadow.py", "explain", NODES, [b.pod("p")])["status"] == 0
    broken = dataset("d", []) | {"spec": {}}
    answer = with_rule(
        "near_data.py", "explain", [*NODES, broken], [b.pod("p", labels={"dataset": "d"})]
    )
    assert (answer["status"], "NearData" in answer["notes"][0]) == (0, True)


def test_a_snapshot_of_release_0_1_0_opens_whole(with_rule):
    items = orjson.loads(OLD_SNAPSHOT.read_bytes())["items"]
    ledger = load_snapshot(OLD_SNAPSHOT)
    cluster = ledger.cluster
    held = {kind: len(table.records) for kind, table in cluster.tables.items() if table.records}
    held |= {"Node": cluster.nodes.present.bit_count(), "Pod": len(cluster.pods | ledger.pending)}
    kinds = [obj["kind"] for obj in items]
    for_admission = {"LimitRange", "PriorityClass", "RuntimeClass"}
    assert held == {kind: kinds.count(kind) for kind in set(kinds) - for_admission}
    result = run("explain", "waiting", "--snapshot", OLD_SNAPSHOT, "-o", "json")
    its_answer = "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint(s)."
    assert orjson.loads(result.stdout)["message"] == its_answer
    assert with_rule("spot_share.py", "audit", items)["status"] == 3
