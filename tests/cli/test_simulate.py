"""extender simulate, on snapshots."""

import os
import pty
import subprocess
from collections import Counter

import orjson
import pytest

from tests import builders as b
from tests.cli.asking import ask, owned_by, run, running, save, with_port, workload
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


def test_gated_pods_stay_pending(simulate):
    answer = simulate([b.node("a")], [b.pod("gated", schedulingGates=[{"name": "x"}])])
    assert "scheduling gates" in answer["pending"]["default/gated"]


def test_preemption_lists_its_victims_and_where_they_go(simulate):
    cluster = [b.node("a"), b.node("b", cpu=2), b.priority_class(9)]
    cluster += running(workload("Deployment", "web", 2, b.pod("t", cpu=2)), "aa")
    answer = simulate(cluster, [b.pod("vip", cpu=4, priorityClassName="p9")], "--headroom")
    assert answer["placed"]["default/vip"] == "a"
    assert [(one["node"], one["by"], one["to"]) for one in answer["evicted"]] == [
        ("a", "default/vip", "b"),
        ("a", "default/vip", None),
    ]
    assert list(answer["pending"]) == [answer["evicted"][1]["pod"]]
    assert "leaves a for default/vip  moves to b" in answer["text"]
    assert answer["headroom"]["Pod default/vip"]["more"] == 0


def test_a_victim_preempts_in_its_turn(simulate):
    cluster = [b.node("a"), b.node("b", cpu=2), b.node("c", cpu=1), b.priority_class(9)]
    cluster += [b.pod("mid", cpu=2, on="a", priority=5), b.pod("low", cpu=1, on="b")]
    answer = simulate(cluster, [b.pod("vip", cpu=4, priorityClassName="p9")])
    assert answer["placed"] == {"default/vip": "a", "default/mid": "b", "default/low": "c"}
    assert "Pod default/mid: No controller would recreate it" in answer["text"]


def test_a_cronjob_counts_as_one_run(simulate):
    job = workload("Job", "t", 2, b.pod("t", cpu=2))["spec"]
    cron = b.thing("batch/v1", "CronJob", "etl", spec={"jobTemplate": {"spec": job}})
    assert per_node(simulate([b.node("a")], [cron])) == {"a": 2}
    in_progress = b.pod("etl-x", cpu=2, on="a", meta=owned_by("Job", "etl-29000000"))
    answer = simulate([b.node("a"), in_progress], [cron])
    assert (len(answer["placed"]), answer["unchanged"]) == (2, ["default/etl-x"])
    cron["spec"]["suspend"] = True
    assert simulate([b.node("a")], [cron])["placed"] == {}


def test_a_quota_keeps_pods_from_being_created(simulate):
    quota = b.thing("v1", "ResourceQuota", "team", spec={"hard": {"cpu": "2500m"}})
    web = [workload("Deployment", "web", 3, b.pod("t", cpu=1))]
    cluster = [b.node("a", cpu=8), b.pod("old", cpu=1, on="a"), quota]
    denial = "Not created: ResourceQuota team limits requests.cpu to 2.5."
    assert list(simulate(cluster, web)["pending"].values()) == [denial] * 2
    quota["spec"]["scopes"] = ["Terminating"]
    assert "ResourceQuota default/team" in simulate(cluster, web)["cannot_tell"][0]


def test_new_volumes_use_up_a_storage_quota(simulate):
    hard = {"requests.storage": "2Gi"}
    cluster = [b.node("a"), b.storage_class("s", "csi.test", meta=DEFAULT)]
    cluster.append(b.thing("v1", "ResourceQuota", "team", spec={"hard": hard}))
    for replicas, status in ((2, 0), (3, 3)):
        made = workload("StatefulSet", "db", replicas, volumeClaimTemplates=TEMPLATES)
        assert simulate(cluster, [made])["status"] == status


def test_a_custom_resource_may_make_pods(simulate):
    kafka = b.thing("kafka.strimzi.io/v1beta2", "Kafka", "events")
    monitor = b.thing("monitoring.coreos.com/v1", "ServiceMonitor", "web")
    assert simulate([b.node("a")], [b.pod("web"), monitor])["status"] == 0
    assert simulate([b.node("a")], [kafka])["status"] == 3
    assert simulate([b.node("a")], [b.pod("web"), kafka], "--skip-kind", "Kafka")["status"] == 0


def test_a_volume_that_is_made_at_once_may_land_in_a_full_zone(simulate):
    at_once = b.storage_class("s", "csi.test", meta=DEFAULT, volumeBindingMode="Immediate")
    made = [workload("StatefulSet", "db", 1, b.pod("t", cpu=2), volumeClaimTemplates=TEMPLATES)]
    for cpu, status in ((4, 0), (1, 3)):
        cluster = [at_once, b.node("a", zone="x"), b.node("b", cpu, zone="y")]
        assert simulate(cluster, made)["status"] == status


GPU = "nvidia.com/gpu"
ON, OFF = (["--admission", f"ExtendedResourceToleration={state}"] for state in ("on", "off"))


@pytest.mark.parametrize(
    ("labels", "others", "options", "status"),
    [
        ({"cloud.google.com/gke-nodepool": "gpu"}, [], [], 0),
        ({"cloud.google.com/gke-nodepool": "gpu"}, [], OFF, 1),
        ({}, [], [], 3),
        ({}, [], ON, 0),
        ({}, [b.pod("intolerant", on="a", extra={GPU: 1})], [], 1),
    ],
)
def test_some_api_servers_let_a_gpu_pod_tolerate_gpu_nodes(
    simulate, labels, others, options, status
):
    taint = {"key": GPU, "value": "present", "effect": "NoSchedule"}
    cluster = [b.node("a", labels=labels, extra={GPU: "2"}, taints=[taint]), *others]
    assert simulate(cluster, [b.pod("train", extra={GPU: 1})], *options)["status"] == status


def test_a_namespace_may_have_a_node_selector(simulate):
    notes = {"annotations": {"scheduler.alpha.kubernetes.io/node-selector": "pool=small"}}
    cluster = [b.node("big", cpu=64), b.node("small", labels={"pool": "small"})]
    cluster.append(b.thing("v1", "Namespace", "default", meta=notes))
    pods = [b.pod("web", cpu=2)]
    assert per_node(simulate(cluster, pods)) == {"small": 1}
    assert per_node(simulate(cluster, pods, "--admission", "PodNodeSelector=off")) == {"big": 1}


@pytest.mark.parametrize("kind", ["pod", "Pods", "NODE"])
def test_a_miswritten_kind_in_a_snapshot_is_refused(tmp_path, kind):
    others = [b.thing("v1", name, "x") for name in ("ServiceAccount", "PodTemplate", "CSINode")]
    cluster = save(tmp_path / "c.json", [b.node("a"), *others, b.pod("p") | {"kind": kind}])
    result = run("simulate", "--pending", "--snapshot", cluster)
    assert result.exit_code == 2
    assert "items[4].kind: unknown kind; did you mean" in result.stderr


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
        assert b"1/200" in shown.read(1 << 16)
    assert len(orjson.loads(done.stdout)["placed"]) == 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to place"),
        (["--drain", "node-b"], "unknown node 'node-b'; did you mean 'node-a'?"),
        (["--drain-selector", "zone=x"], "no node matches 'zone=x'"),
        (["--drain-selector", "zone in x"], "cannot read the label selector"),
        (["--drain-selector", " "], "is empty"),
        (["--pending", "--admission", "Other=on"], "--admission takes"),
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
