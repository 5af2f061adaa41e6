"""extender simulate, on snapshots."""

import os
import pty
import subprocess
from collections import Counter

import orjson
import pytest

from tests import builders as b
from tests.cli.asking import ask, owned_by, run, save, with_port, workload
from tests.live.extender import COMMAND

TAINT = {"key": "gpu", "effect": "NoSchedule"}
DEFAULT = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
TEMPLATES = [{"metadata": {"name": "data"}, "spec": CLAIM}]
EPHEMERAL = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}]
SLOTS = """
from extender import predicate

@predicate("Slots")
class Slots:
    def free(self, node):
        return sorted({"0", "1"} - {p.annotations.get("slot") for p in node.pods})

    def __call__(self, pod, node):
        return None if self.free(node) else "no slot"

    def annotate(self, pod, node):
        return {"slot": self.free(node)[0]}
"""


@pytest.fixture
def simulate(tmp_path):
    return lambda cluster, *rest: ask(tmp_path, "simulate", cluster, *rest)


def per_node(answer):
    return Counter(answer["placed"].values())


def test_pods_go_in_priority_order_and_the_rest_say_why(simulate):
    urgent = b.pod("t", cpu=1, priorityClassName="p9")
    manifests = [
        workload("Deployment", "web", 3, b.pod("t", cpu=1)),
        workload("Job", "batch", 5, urgent, completions=2),
        workload("Job", "held", 5, suspend=True),
        b.priority_class(9),
    ]
    answer = simulate([b.node("a"), b.pod("old", cpu=1, on="a")], manifests)
    assert [pod.split("-")[0] for pod in answer["placed"]] == [
        *["default/batch"] * 2,
        "default/web",
    ]
    assert [*answer["pending"].values()] == ["0/1 nodes are available: 1 Insufficient cpu."] * 2
    assert answer["before"]["cpu"] == {"requested": 1000, "allocatable": 4000}
    assert answer["after"]["cpu"] == {"requested": 4000, "allocatable": 4000}


def test_a_pod_that_needs_a_later_one_is_tried_again(simulate):
    follower = b.pod("follower", affinity=b.near(b.term({"app": "db"})))
    answer = simulate([b.node("a"), b.node("b")], [follower, workload("StatefulSet", "db")])
    assert answer["placed"]["default/follower"] == answer["placed"]["default/db-0"]


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet", "Service"])
def test_replicas_get_the_default_spreading(simulate, kind):
    nodes = [b.node("roomy", cpu=64), b.node("used"), b.pod("old", cpu=1, on="used")]
    job = workload("Job", "web", 6)
    assert per_node(simulate(nodes, [job])) == {"roomy": 6}
    service = [job, b.service("web", {"app": "web"})]
    spread = simulate(nodes, service if kind == "Service" else [workload(kind, "web", 6)])
    assert per_node(spread)["used"] >= 2


def test_a_daemonset_wants_one_pod_on_each_node_that_it_tolerates(simulate):
    nodes = [b.node("a"), b.node("cordoned", unschedulable=True), b.node("tiny", cpu="1m")]
    nodes.append(b.node("tainted", taints=[TAINT]))
    answer = simulate(nodes, [workload("DaemonSet", "agent", pod=b.pod("t", cpu=1))])
    assert per_node(answer) == {"a": 1, "cordoned": 1}
    assert list(answer["pending"]) == ["default/agent-tiny"]
    assert "1 Insufficient cpu" in answer["pending"]["default/agent-tiny"]


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
@pytest.mark.parametrize(
    "made",
    [
        workload("StatefulSet", "db", 3, volumeClaimTemplates=TEMPLATES),
        workload("Deployment", "db", 3, b.pod("t", volumes=EPHEMERAL)),
    ],
    ids=["claim templates", "ephemeral"],
)
def test_each_claim_uses_up_a_volume(simulate, mode, made):
    cluster = [b.node(name) for name in "abc"]
    cluster += [b.volume(f"on-{name}", storage_class="local", on=name) for name in "ab"]
    local = b.storage_class("local", meta=DEFAULT, volumeBindingMode=mode)
    answer = simulate([*cluster, local], [made])
    assert per_node(answer) == {"a": 1, "b": 1}
    (message,) = answer["pending"].values()
    assert ("unbound immediate" if mode == "Immediate" else "didn't find available") in message

    dynamic = b.storage_class("local", "csi.test", meta=DEFAULT, volumeBindingMode=mode)
    assert len(simulate([*cluster, dynamic], [made])["placed"]) == 3


def test_an_ordered_statefulset_stops_at_its_first_pending_replica(simulate):
    cluster = [b.node("a"), b.claim("data-db-0"), b.storage_class("s", "csi.test", meta=DEFAULT)]
    made = workload("StatefulSet", "db", 2, volumeClaimTemplates=TEMPLATES)
    assert "OrderedReady" in simulate(cluster, [made])["pending"]["default/db-1"]
    made["spec"]["podManagementPolicy"] = "Parallel"
    assert simulate(cluster, [made])["placed"] == {"default/db-1": "a"}


def test_a_workload_that_exists_replaces_its_own_pods(simulate):
    labels, meta = {"pod-template-hash": "abc"}, owned_by("ReplicaSet", "web-abc")
    cluster = [b.node("a"), b.pod("web-abc-x", cpu=3, on="a", labels=labels, meta=meta)]
    assert not simulate(cluster, [workload("Deployment", "web", 1, b.pod("t", cpu=3))])["pending"]
    assert simulate(cluster, [workload("Deployment", "api", 1, b.pod("t", cpu=3))])["pending"]


def test_an_export_with_a_workload_and_its_children_counts_each_pod_once(simulate):
    deployment, replica_set = workload("Deployment", "web", 2), workload("ReplicaSet", "web-a", 2)
    deployment["metadata"]["uid"] = "web"
    replica_set["metadata"] |= {"uid": "web-a", **owned_by("Deployment", "web")}
    pod = b.pod("web-a-x", on="a", meta=owned_by("ReplicaSet", "web-a"))
    assert len(simulate([b.node("a")], [pod, replica_set, deployment])["placed"]) == 2


def test_the_clusters_pending_pods_compete_only_when_asked_for(simulate):
    waiting = b.pod("waiting", cpu=3, priority=1, status={"nominatedNodeName": "a"})
    cluster, new = [b.node("a"), waiting], [b.pod("new", cpu=3)]
    assert simulate(cluster, new)["placed"] == {"default/new": "a"}
    assert simulate(cluster, new, "--pending")["placed"] == {"default/waiting": "a"}


def test_a_drain_moves_pods_and_copies_of_a_node_bring_their_daemons(simulate):
    cluster = [
        b.node("a"),
        b.pod("agent", cpu=1, on="a", meta=owned_by("DaemonSet", "agent")),
        b.pod("web", cpu=3, on="a", labels={"app": "web"}, meta=owned_by("StatefulSet", "web")),
        b.budget("web", {"app": "web"}),
    ]
    stuck = simulate(cluster, (), "--drain", "a")
    assert stuck["pending"] == {
        "default/web": "0/1 nodes are available: 1 node(s) were unschedulable."
    }
    assert "would hold up the drain" in stuck["text"]
    moved = simulate(cluster, (), "--drain", "a", "--add-node", "a=2")
    assert moved["placed"] == {"default/web": "a-copy-1"}
    assert moved["after"]["cpu"] == {"requested": 5000, "allocatable": 8000}


def test_headroom_is_counted_for_each_workload_by_itself(simulate):
    cluster = [b.node("a"), b.node("b"), b.storage_class("local", meta=DEFAULT)]
    cluster += [b.volume(f"v{i}", storage_class="local") for i in range(5)]
    manifests = [
        workload("StatefulSet", "db", volumeClaimTemplates=TEMPLATES),
        workload("StatefulSet", "queue", volumeClaimTemplates=TEMPLATES),
        workload("Deployment", "web", 2, b.pod("t", cpu=1)),
        b.pod("edge", containers=with_port(80)),
    ]
    headroom = simulate(cluster, manifests, "--headroom")["headroom"]
    assert [one["more"] for one in headroom.values()] == [3, 3, 6, 1]
    assert "Insufficient cpu" in headroom["Deployment default/web"]["limit"]


def test_another_policy_gives_other_placements(simulate, tmp_path):
    policy = tmp_path / "pack.yaml"
    policy.write_text("priorities: [{name: MostRequestedPriority, weight: 1}]")
    nodes, web = [b.node("a"), b.node("b")], [workload("Deployment", "web", 4, b.pod("t", cpu=1))]
    assert per_node(simulate(nodes, web)) == {"a": 2, "b": 2}
    assert per_node(simulate(nodes, web, "--policy", policy)) == {"a": 4}


def test_a_rules_annotations_count_for_the_next_pod(simulate, tmp_path):
    (plugin := tmp_path / "slots.py").write_text(SLOTS)
    answer = simulate([b.node("a")], [workload("Deployment", "web", 3)], "--plugin", plugin)
    assert [*answer["pending"].values()] == ["0/1 nodes are available: 1 no slot."]


def test_gated_pods_stay_pending_and_preemption_is_only_mentioned(simulate):
    pods = [b.pod("gated", schedulingGates=[{"name": "x"}]), b.pod("vip", cpu=4, priority=9)]
    answer = simulate([b.node("a"), b.pod("old", cpu=1, on="a")], pods)
    assert "scheduling gates" in answer["pending"]["default/gated"]
    assert "room for vip on a by evicting default/old" in answer["text"]


def test_device_claims_put_a_yes_in_doubt_and_leave_a_no(simulate):
    claims = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    made = [workload("Deployment", "train", 2, b.pod("t", cpu=2, resourceClaims=claims))]
    assert simulate([b.node("a")], made)["cannot_tell"] == [
        "Deployment default/train: Its device claims are not evaluated."
    ]
    assert simulate([b.node("a", cpu=3)], made)["status"] == 1


def test_a_terminal_gets_a_progress_bar_that_stays_out_of_the_answer(tmp_path):
    cluster = save(tmp_path / "cluster.json", [b.node("a"), b.node("b")])
    app = save(tmp_path / "app.json", [workload("Deployment", "web", 200)])
    screen, terminal = pty.openpty()
    command = [*COMMAND, "simulate", "--snapshot", cluster, "-f", app, "-ojson"]
    xterm = os.environ | {"TERM": "xterm"}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=xterm, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:  # noqa: PTH123 - it is a descriptor
        assert b"200/200" in shown.read(1 << 16)
    assert len(orjson.loads(done.stdout)["placed"]) == 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to place"),
        (["--drain", "node-b"], "unknown node 'node-b'; did you mean 'node-a'?"),
        (["--pending", "--add-node", "node-a=x"], "NODE=COUNT"),
        (["--pending", "--add-node", "node-a=999999"], "at most 20,000"),
    ],
)
def test_bad_options_are_refused(tmp_path, arguments, message):
    result = run(
        "simulate", "--snapshot", save(tmp_path / "c.json", [b.node("node-a")]), *arguments
    )
    assert result.exit_code == 2
    assert message in result.stderr
