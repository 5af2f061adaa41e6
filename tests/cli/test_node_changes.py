"""simulate --drain and --add-node."""

import pytest

from tests import builders as b
from tests.cli.asking import ask, owned_by, running, workload

WEB = {"app": "web"}
DISK_KEY = "topology.lvm.test/node"
LIMITED = """
from extender import predicate

@predicate("Few")
class Few:
    def __init__(self):
        self.seen = []

    def __call__(self, pod, node):
        return "node(s) had had their two pods" if self.seen.count(node.name) >= 2 else None

    def placed(self, pod):
        self.seen.append(pod.node_name)
"""


@pytest.fixture
def simulate(tmp_path):
    return lambda cluster, *rest: ask(tmp_path, "simulate", cluster, *rest)


def deployment(name, replicas, cpu="1", **pod):
    return workload("Deployment", name, replicas, b.pod("t", cpu=cpu, **pod))


def budget(name="web", selector=None, **spec):
    spec["selector"] = {"matchLabels": WEB} if selector is None else selector
    return b.thing("policy/v1", "PodDisruptionBudget", name, spec=spec)


UNREADY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
# Three replicas, of which two are on the drained node, and the first has this status.
DRAINS = {
    "one at a time": ([budget(minAvailable=2)], None, 0),
    "none may go": ([budget(maxUnavailable=0)], None, 2),
    "70% of three is all": ([budget(minAvailable="70%")], None, 2),
    "two budgets": ([budget(minAvailable=0), budget("too", minAvailable=0)], None, 2),
    "an empty selector": ([budget(selector={}, minAvailable=3)], None, 2),
    "unready, and the budget is met": ([budget(minAvailable=2)], UNREADY, 1),
    "unready, and it is not": ([budget(minAvailable=3)], UNREADY, 2),
    "always allowed": (
        [budget(minAvailable=3, unhealthyPodEvictionPolicy="AlwaysAllow")],
        UNREADY,
        1,
    ),
    "not started": ([budget(minAvailable=3)], {"phase": "Pending"}, 1),
    "its status has the last word": ([b.budget("web", WEB, allowed=0)], None, 2),
}


@pytest.mark.parametrize(("budgets", "status", "refused"), DRAINS.values(), ids=DRAINS)
def test_a_drain_evicts_as_budgets_allow(simulate, budgets, status, refused):
    web = running(deployment("web", 3), "aab")
    web[1]["status"] = status
    cluster = [b.node("a"), b.node("b"), *web, *budgets]
    answer = simulate(cluster, (), "--drain", "a")
    assert len(answer["blocked"]) == refused
    assert answer["placed"] == {"default/web-0": "b", "default/web-1": "b"}
    assert ("would hold up the drain" in answer["text"]) == bool(refused)


def test_manifests_come_before_the_drain_and_can_free_it(simulate):
    cluster = [b.node("a"), b.node("b"), *running(deployment("web", 1), "a"), b.budget("web", WEB)]
    assert simulate(cluster, (), "--drain", "a")["status"] == 1
    assert simulate(cluster, [deployment("web", 2)], "--drain", "a")["status"] == 0
    assert simulate(cluster, [budget(maxUnavailable=1)], "--drain", "a")["status"] == 0


def test_losing_a_zone_asks_no_budget(simulate):
    cluster = [b.node("a", zone="x"), b.node("b", zone="x"), b.node("c", zone="y")]
    cluster += [*running(deployment("web", 5), "aabbc"), budget(maxUnavailable=0)]
    answer = simulate(cluster, (), "--drain-selector", f"{b.ZONE} in (x)", "--ignore-budgets")
    assert (list(answer["placed"].values()), len(answer["pending"])) == (["c"] * 3, 1)
    assert answer["blocked"] == {}


def test_a_new_node_has_its_daemons_and_none_of_the_passing_taints(simulate):
    keys = [
        "karpenter.sh/disrupted",
        "node.cilium.io/agent-not-ready",
        "node.kubernetes.io/unreachable",
    ]
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    pinned = {"nodeAffinity": {b.REQUIRED: {"nodeSelectorTerms": [here]}}}
    cluster = [
        b.node("a", taints=[{"key": key, "effect": "NoSchedule"} for key in keys]),
        b.pod("placed", cpu="100m", on="a", meta=owned_by("DaemonSet", "placed")),
        b.pod("waiting", cpu="20m", affinity=pinned, meta=owned_by("DaemonSet", "waiting")),
        workload("DaemonSet", "kept-off", pod=b.pod("t", cpu="3m")),
        workload("DaemonSet", "elsewhere", pod=b.pod("t", cpu=1, nodeSelector={"os": "other"})),
    ]
    answer = simulate(cluster, [b.pod("web", cpu=1)], "--add-node", "a")
    assert answer["placed"] == {"default/web": "a-copy-1"}
    assert answer["after"]["cpu"]["requested"] - answer["before"]["cpu"]["requested"] == 1123


def test_a_new_node_has_empty_disks_of_its_own(simulate):
    volume = b.volume("disk", size="4Gi", storage_class="lvm", on="id-7")
    volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0][
        "key"
    ] = DISK_KEY
    place = {"matchLabels": {DISK_KEY: "id-7"}}
    storage = "storage.k8s.io/v1"
    cluster = [
        b.node("a", labels={DISK_KEY: "id-7"}),
        b.storage_class("lvm", "csi.test"),
        b.thing(storage, "CSIDriver", "csi.test", spec={"storageCapacity": True}),
        b.thing(
            storage,
            "CSIStorageCapacity",
            "a",
            storageClassName="lvm",
            capacity="1Gi",
            nodeTopology=place,
        ),
        volume | {"status": {"phase": "Bound"}},
        b.claim("data", "disk"),
        b.pod("old", on="a", volumes=b.mounts("data")),
    ]
    assert list(simulate(cluster, (), "--drain", "a", "--add-node", "a")["pending"]) == [
        "default/old"
    ]
    templates = [b.claim("data", size="2Gi", storage_class="lvm")]
    new = workload("StatefulSet", "db", 5, volumeClaimTemplates=templates)
    assert len(simulate(cluster, [new], "--add-node", "a=auto")["added"]) == 3


@pytest.mark.parametrize(("replicas", "fewest"), [(1, 0), (2, 1), (8, 3), (23, 8)])
def test_auto_adds_the_fewest_nodes(simulate, replicas, fewest):
    cluster = [b.node("a"), b.pod("agent", cpu=1, on="a", meta=owned_by("DaemonSet", "agent"))]
    cluster.append(b.pod("old", cpu=2, on="a"))
    answer = simulate(cluster, [deployment("web", replicas)], "--add-node", "a=auto")
    assert (answer["status"], len(answer["added"])) == (0, fewest)
    assert answer["text"].startswith(f"Add {fewest} node")


def test_auto_obeys_users_rules_and_its_trials_teach_them_nothing(simulate, tmp_path):
    (plugin := tmp_path / "few.py").write_text(LIMITED)
    options = ("--add-node", "a=auto", "--plugin", plugin)
    answer = simulate([b.node("a", cpu=64)], [deployment("web", 11)], *options)
    assert (answer["status"], len(answer["added"])) == (0, 5)


def test_auto_adds_no_node_that_would_not_help(simulate):
    made = [deployment("web", 6), deployment("huge", 50, cpu=9)]
    answer = simulate([b.node("a")], made, "--add-node", "a=auto")
    assert (answer["added"], len(answer["pending"])) == (["a-copy-1"], 50)
    assert "More copies of a would not help" in answer["text"]


def test_auto_sizes_several_node_groups(simulate):
    cluster = [b.node("a", zone="x"), b.node("b", cpu=8, zone="y")]
    made = [deployment("web", 16, topologySpreadConstraints=[b.spread(WEB)])]
    answer = simulate(cluster, made, "--add-node", "a=auto", "--add-node", "b=auto")
    assert (answer["status"], answer["added"]) == (0, ["a-copy-1"])
