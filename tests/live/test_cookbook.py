"""The rules of docs/cookbook.md, all loaded at once, behind the real scheduler."""

from collections import Counter
from contextlib import ExitStack

import pytest
import yaml

from tests import builders as b
from tests.live.custom_kinds import dataset_kind, granted, node_metrics, usage
from tests.live.extender import Extender, refusal, scheduling
from tests.live.manifests import account_token
from tests.live.process import wait_for
from tests.plugins.cookbook import (
    dataset,
    labelled_namespace,
    owned_by,
    plugin_options,
    workload,
    write_cookbook,
)

LABELS = {
    f"n{number}": {
        b.ZONE: f"z{number % 3}",
        "capacity": "spot" if number % 2 else "on-demand",
        "env": "prod" if number < 3 else "test",
        "rack": f"r{number // 3}",
        "sandbox": str(number in (4, 5)).lower(),
    }
    for number in range(12)
}
BUSY, CACHING = "n0", ["n7", "n8"]
ON_SPOT = {"key": "capacity", "operator": "In", "values": ["spot"]}
RATHER_SPOT = {"weight": 100, "preference": {"matchExpressions": [ON_SPOT]}}
LIKES_SPOT = {"nodeAffinity": {b.PREFERRED: [RATHER_SPOT]}}
URGENT = {"priorityClassName": "p100"}


def may_read(plane, group, plural):
    return granted(plane, {"apiGroups": [group], "resources": [plural], "verbs": ["list", "watch"]})


def member(group, suffix, cpu="10m", image="app", labels=None, **fields):
    """A pod named GROUP-SUFFIX."""
    main = b.container(requests={"cpu": cpu}, image=image)
    return b.pod(f"{group}-{suffix}", labels=labels, containers=[main], **fields)


class Scene:
    def __init__(self, plane, metrics_path):
        self.plane, self.metrics_path = plane, metrics_path
        self.fields = {}
        """By group, what makes a rule apply to its pods."""

    def create_owners(self):
        create = self.plane.create
        create(labelled_namespace("shop", env="prod"))
        deployment = create(workload("Deployment", "web", 40))
        replica_set = create(workload("ReplicaSet", "web-1", 40, owner=deployment))
        self.fields = {
            "web": {"meta": owned_by(replica_set), "affinity": LIKES_SPOT},
            "cad": {"labels": {"licence": "cad"}},
            "red": {"labels": {"team": "red"}},
            "shop": {"namespace": "shop"},
            "job": {"meta": owned_by(create(workload("Job", "train", 12)))},
            "vendor": {"image": "vendor.example.com/solver:3"},
            "reader": {"labels": {"dataset": "genomes"}},
        }

    def pod(self, group, suffix, **more):
        return member(group, suffix, **self.fields[group], **more)

    def nodes_of(self, group):
        """By pod. None for one that is waiting."""
        pods = (p for p in self.plane.list("Pod") if p["metadata"]["name"].startswith(f"{group}-"))
        return {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in pods}

    def spread(self, group, label):
        nodes = self.nodes_of(group).values()
        return Counter(node and LABELS[node][label] for node in nodes)

    def settle(self):
        """Wait until each pod is bound, or refused for a reason that lasts."""

        def is_settled(pod):
            return pod["spec"].get("nodeName") or any(
                reason in refusal(pod) for reason in ("seat", "quota", "share", "busy")
            )

        wait_for(lambda: all(map(is_settled, self.plane.list("Pod"))), 120, interval=0.2)

    def landing(self, name):
        return wait_for(lambda: self.nodes_of(name.split("-")[0])[name], interval=0.1, what=name)

    def victims_for(self, pod):
        """Its node, and the groups of the pods that were evicted for it."""
        before = {each["metadata"]["name"] for each in self.plane.list("Pod")}
        node = self.landing(self.plane.create(pod)["metadata"]["name"])
        gone = before - {each["metadata"]["name"] for each in self.plane.list("Pod")}
        return node, [name.split("-")[0] for name in gone]


@pytest.fixture
def scene(plane):
    plane.create_all([b.priority_class(100), *(b.node(n, labels=LABELS[n]) for n in LABELS)])
    with ExitStack() as stack:
        datasets, metrics = map(stack.enter_context, [dataset_kind(plane), node_metrics(plane)])
        stack.enter_context(may_read(plane, "data.example.com", "datasets"))
        stack.enter_context(may_read(plane, "metrics.k8s.io", "nodes"))
        plane.request("POST", datasets, dataset("genomes", CACHING))
        plane.request("POST", metrics, usage(BUSY, "3900m"))
        yield Scene(plane, metrics)


@pytest.mark.parametrize("mode", ["advise", "decide"])
def test_all_the_rules_hold_in_one_burst(scene, plane, proxy, tmp_path, mode):
    options = plugin_options(write_cookbook(tmp_path, refresh=0.2))
    with scheduling(plane, mode, *options, kubeconfig=proxy.kubeconfig) as extender:
        wait_for(lambda: "extender_outside_data_age_seconds{" in extender.http.get("/metrics").text)
        # So that pods arrive before their namespaces and owners.
        proxy.delay_watches(1, "namespaces|deployments|jobs")
        scene.create_owners()
        sizes = {"shop": 12, "job": 12, "web": 40, "cad": 25, "red": 15, "vendor": 8, "reader": 6}
        plane.create_all([scene.pod(group, n) for group in sizes for n in range(sizes[group])])
        scene.settle()
        proxy.clear()
        check_the_burst(scene)
        check_wake_ups(scene)
        if mode == "decide":
            check_preemption(scene)
        check_that_old_load_figures_are_dropped(scene)
        assert extender.http.get("/readyz").text == "ok"


def check_the_burst(scene):
    assert scene.spread("web", "capacity") == {"spot": 12, "on-demand": 28}
    assert list(scene.nodes_of("cad").values()).count(None) == 5
    assert scene.spread("red", b.ZONE) == {"z0": 4, "z1": 4, "z2": 4, None: 3}
    assert scene.spread("shop", "env") == {"prod": 12}
    assert list(scene.spread("job", "rack").values()) == [12]
    assert scene.spread("vendor", "sandbox") == {"true": 8}
    assert set(scene.nodes_of("reader").values()) <= set(CACHING)
    assert BUSY not in {pod["spec"].get("nodeName") for pod in scene.plane.list("Pod")}


def check_wake_ups(scene):
    """After changes that the scheduler does not watch."""
    plane = scene.plane
    plane.create(scene.pod("web", "extra", nodeSelector={"capacity": "spot"}))
    plane.create(scene.pod("shop", "extra", nodeSelector={"env": "test"}))
    wait_for(lambda: "share of spot" in refusal(plane.get("Pod", "web-extra")))
    wait_for(lambda: "not for production" in refusal(plane.get("Pod", "shop-extra", "shop")))
    plane.patch("Deployment", "web", {"spec": {"replicas": 44}})
    plane.patch("Namespace", "shop", {"metadata": {"labels": {"env": None}}})
    assert LABELS[scene.landing("web-extra")]["capacity"] == "spot"
    assert LABELS[scene.landing("shop-extra")]["env"] == "test"
    plane.patch("Namespace", "shop", {"metadata": {"labels": {"env": "prod"}}})


def check_preemption(scene):
    # One pod that counts is evicted, and the pods that were waiting do not get its place.
    for group, more in [("cad", {}), ("red", {}), ("web", {"nodeSelector": {"capacity": "spot"}})]:
        assert scene.victims_for(scene.pod(group, "urgent", **URGENT, **more))[1] == [group]
    assert list(scene.nodes_of("cad").values()).count(None) == 5
    assert scene.spread("red", b.ZONE) == {"z0": 4, "z1": 4, "z2": 4, None: 3}
    assert scene.spread("web", "capacity")["spot"] == 13
    # These need most of a node. Room is made only where the rules allow them.
    allowed = {"shop": "env", "vendor": "sandbox", "job": "rack"}
    for group, label in allowed.items():
        home = scene.spread(group, label).most_common(1)[0][0]
        node, victims = scene.victims_for(scene.pod(group, "urgent", cpu="3990m", **URGENT))
        assert (LABELS[node][label], bool(victims)) == (home, True) and node != BUSY


def check_that_old_load_figures_are_dropped(scene):
    plane = scene.plane
    plane.create(member("pinned", 0, nodeSelector={b.HOSTNAME: BUSY}))
    wait_for(lambda: "too busy" in refusal(plane.get("Pod", "pinned-0")))
    # With this the fetch raises each time.
    plane.request("POST", scene.metrics_path, usage("n1", "unreadable"))
    assert scene.landing("pinned-0") == BUSY


def test_a_kind_that_is_missing_or_forbidden_is_named_with_its_cure(plane, tmp_path):
    write_cookbook(tmp_path)
    kubeconfig = plane.kubeconfig_for(token=account_token(plane))
    options = ["--kubeconfig", kubeconfig, "--plugin", tmp_path / "near_data.py"]
    with Extender(tmp_path, *options, wait=False) as extender:

        def complaint(words):
            wait_for(lambda: words in extender.log())
            return wait_for(lambda: words in (text := extender.http.get("/readyz").text) and text)

        complaint("no Dataset (data.example.com/v1); install its CustomResourceDefinition")
        with dataset_kind(plane):
            rule = complaint("Dataset is forbidden").partition("ClusterRole: ")[2]
            assert not extender.is_ready()
            with granted(plane, yaml.safe_load(rule)):
                wait_for(extender.is_ready)
