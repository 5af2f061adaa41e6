"""simulate -f, for workloads that exist."""

import pytest

from tests import builders as b
from tests.cli.asking import ask, running, workload

APART = b.away_from(b.term({"app": "web"}))


@pytest.fixture
def simulate(tmp_path):
    return lambda cluster, *rest: ask(tmp_path, "simulate", cluster, *rest)


def web(replicas, cpu="1", kind="Deployment", affinity=None, **spec):
    return workload(kind, "web", replicas, b.pod("t", cpu=cpu, affinity=affinity), **spec)


def without_replicas(made):
    return made | {"spec": {key: value for key, value in made["spec"].items() if key != "replicas"}}


@pytest.mark.parametrize("with_workloads", [True, False], ids=["whole", "pods alone"])
def test_what_runs_already_stays_where_it_is(simulate, with_workloads):
    small, big = web(2, "1500m"), workload("StatefulSet", "db", 1, b.pod("t", cpu=3))
    objects = [b.node("a"), b.node("b"), *running(small, "aa"), *running(big, "b")]
    cluster = [obj for obj in objects if with_workloads or obj["apiVersion"] == "v1"]
    answer = simulate(cluster, [without_replicas(small), big])
    assert answer["placed"] == {"default/web-0": "a", "default/web-1": "a", "default/db-0": "b"}
    assert sorted(answer["unchanged"]) == sorted(answer["placed"])
    assert ("Only its pods are known" in answer["text"]) != with_workloads


def test_scaling_adds_or_removes_only_the_difference(simulate):
    cluster = [b.node("a"), *running(web(3), ["a", "a", None])]
    assert simulate(cluster, [web(2)])["placed"] == {"default/web-0": "a", "default/web-1": "a"}
    grown = simulate(cluster, [web(5)])
    assert (len(grown["placed"]), len(grown["unchanged"]), len(grown["pending"])) == (4, 2, 1)


def test_replicas_that_a_manifest_omits_stay_unless_kubectl_set_them(simulate):
    manifest = without_replicas(web(1, "100m"))
    for last_applied, replicas in ((manifest, 3), (web(3), 1)):
        cluster = [b.node("a", cpu=8), *running(web(3), "aaa", last_applied=last_applied)]
        assert len(simulate(cluster, [manifest])["placed"]) == replicas


def test_an_autoscaler_brings_replicas_within_its_bounds(simulate):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 3}
    scaler = b.thing(
        "autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec | {"maxReplicas": 9}
    )
    assert len(simulate([b.node("a")], [without_replicas(web(1)), scaler])["placed"]) == 3


def rolling(key="strategy", **limits):
    return {key: {"rollingUpdate": limits}}


ROLLOUTS = {
    "the default wants a surge": ("Deployment", {}, False),
    "one may be unavailable": ("Deployment", rolling(maxUnavailable=1), True),
    "49% of two is none": ("Deployment", rolling(maxUnavailable="49%"), False),
    "all go first": ("Deployment", {"strategy": {"type": "Recreate"}}, True),
    "paused": ("Deployment", {"paused": True}, True),
    "in place": ("StatefulSet", {}, True),
    "node by node": ("DaemonSet", {}, True),
    "beside the old": ("DaemonSet", rolling("updateStrategy", maxSurge=1, maxUnavailable=0), False),
}


@pytest.mark.parametrize(("kind", "strategy", "finishes"), ROLLOUTS.values(), ids=ROLLOUTS)
def test_a_rollout_with_no_room_for_an_extra_pod(simulate, kind, strategy, finishes):
    cluster = [b.node("a"), b.node("b"), *running(web(2, kind=kind, affinity=APART), "ab")]
    answer = simulate(cluster, [web(2, "2", kind, APART, **strategy)])
    assert answer["status"] == (0 if finishes else 1)
    assert list(answer["stuck"]) == ([] if finishes else [f"{kind} default/web"])
    replaced = finishes and "paused" not in strategy
    assert answer["after"]["cpu"]["requested"] == (4000 if replaced else 2000)


def test_a_changed_variable_starts_a_rollout_too(simulate):
    cluster = [b.node("a"), *running(web(1, "3"), "a")]
    changed = web(1, "3")
    changed["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": "1"}]
    assert "maxSurge is 1 and maxUnavailable is 0" in simulate(cluster, [changed])["text"]
    assert simulate(cluster, [changed], "--add-node", "a=auto")["added"] == ["a-copy-1"]


def test_a_statefulset_replaces_from_the_top_down_to_its_partition(simulate):
    cluster = [b.node("a"), *running(web(3, kind="StatefulSet"), "aaa")]
    stuck = simulate(cluster, [web(3, "2", "StatefulSet")])
    assert list(stuck["pending"]) == ["default/web-1"]
    assert stuck["stuck"]["StatefulSet default/web"].endswith("It waits for web-1 to be ready.")
    canary = web(3, "2", "StatefulSet", **rolling("updateStrategy", partition=2))
    answer = simulate(cluster, [canary])
    assert (answer["status"], len(answer["placed"]), len(answer["unchanged"])) == (0, 3, 2)


def test_a_job_that_has_run_does_not_run_again(simulate):
    job = web(2, "9", "Job")
    done = job | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
    assert simulate([b.node("a"), done], [job])["status"] == 0
    assert simulate([b.node("a"), done], [web(2, "8", "Job")])["status"] == 1


def test_applying_to_a_node_keeps_what_the_manifest_omits(simulate):
    relabelled = b.thing("v1", "Node", "a", meta={"labels": {"disk": "ssd"}})
    pod = b.pod("db", cpu=1, nodeSelector={"disk": "ssd", b.ZONE: "x"})
    assert simulate([b.node("a", zone="x")], [relabelled, pod])["placed"] == {"default/db": "a"}
