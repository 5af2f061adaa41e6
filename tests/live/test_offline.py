"""snapshot, explain and simulate, against the real API server, kubectl and scheduler."""

import subprocess
from copy import deepcopy

import orjson
import pytest

from extender.feed.kinds import KINDS
from extender.feed.snapshot import load_snapshot
from extender.kube import client
from extender.model.fields import FieldError
from extender.model.gang import GROUP_LABEL
from extender.model.pod import parse_pod
from extender.whatif.admission import Admission
from extender.whatif.inventory import PLANNING_KINDS, Inventory
from extender.whatif.workloads import Expansion
from tests import builders as b
from tests.cli.asking import owned_by, run, save, workload
from tests.cli.defaulted import CLUSTER, PODS, REFUSED
from tests.live import binaries
from tests.live.api import Refused
from tests.live.custom_kinds import custom_kind, dataset_kind, node_metrics, usage
from tests.live.extender import refusal
from tests.live.process import wait_for
from tests.plugins.cookbook import dataset, write_cookbook

SECRET = "hunter2"
DEFAULT = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}


def kubectl(plane, *arguments, stdin=None):
    command = [binaries.kubectl(), "--kubeconfig", plane.kubeconfig]
    command += ["--cache-dir", plane.directory / "kubectl", *arguments]
    return subprocess.run(command, input=stdin, check=True, capture_output=True).stdout


def take_snapshot(plane, path):
    result = run("snapshot", "--kubeconfig", plane.kubeconfig)
    assert result.exit_code == 0, result.stderr
    path.write_text(result.stdout)
    return path


def test_a_manifest_becomes_the_pod_and_the_claim_that_the_api_server_makes(plane, tmp_path):
    classes = [b.storage_class("slow"), b.storage_class("fast", meta=DEFAULT)]
    for obj in [*CLUSTER, *classes, b.node("a")]:
        plane.create(obj)
    admission = Admission()
    load_snapshot(take_snapshot(plane, tmp_path / "snapshot.json"), Inventory(admission).learn)

    def dry_run(obj):
        path = plane.path(obj["kind"], None, obj["metadata"]["namespace"])
        try:
            return plane.request("POST", f"{path}?dryRun=All", obj)
        except Refused as error:
            return error

    def made_by_us(pod):
        return Expansion(deepcopy(pod), admission).workload.replica(0).pod.spec

    def made_by_server(pod):
        return not isinstance(made := dry_run(pod), Refused) and parse_pod(made).spec

    # Its admission plugins read caches, which may not hold the new objects yet.
    wait_for(lambda: all(made_by_server(pod) for pod in PODS.values()))
    wait_for(lambda: made_by_server(PODS["plain"]).priority and made_by_server(PODS["range"]))
    for name, pod in PODS.items():
        assert made_by_us(pod) == made_by_server(pod), name
    for pod in REFUSED:
        assert isinstance(dry_run(pod), Refused), pod["metadata"]["name"]
        with pytest.raises(FieldError):
            made_by_us(pod)
    for storage_class in (None, "", "slow"):
        claim = b.claim("data", storage_class=storage_class)
        expected = dry_run(claim)["spec"]["storageClassName"]
        admission.admit_claim(claim, "default")
        assert claim["spec"]["storageClassName"] == expected


@pytest.fixture
def furnished(plane):
    """Has an object of every kind that a snapshot holds."""
    secretive = b.container(
        requests={"cpu": "3"},
        env=[{"name": "PASSWORD", "value": SECRET}],
        command=[SECRET],
        ports=[{"containerPort": 80, "hostPort": 80}],
    )
    volumes = [*b.mounts("data"), {"name": "tmp", "emptyDir": {"sizeLimit": "1Gi"}}]
    csi = {"driver": "csi.test", "volumeHandle": "v", "volumeAttributes": {"key": SECRET}}
    web = b.pod("t", containers=[secretive])
    once = web["spec"] | {"restartPolicy": "Never"}
    controller = workload("ReplicaSet", "old", pod=web) | {"apiVersion": "v1"}
    controller["kind"], controller["spec"]["selector"] = "ReplicationController", {"app": "old"}

    def storage(kind, name, **fields):
        return b.thing("storage.k8s.io/v1", kind, name, **fields)

    scaled = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"},
        "maxReplicas": 3,
    }
    driver = {"name": "csi.test", "nodeID": "a", "allocatable": {"count": 5}}
    attached = {"attacher": "csi.test", "nodeName": "a", "source": {"persistentVolumeName": "v"}}
    for obj in [
        *CLUSTER,
        b.node("a", zone="x", status={"images": [{"names": ["app:1"], "sizeBytes": 10**8}]}),
        b.node("b", zone="y", taints=[{"key": "gpu", "effect": "NoSchedule"}]),
        b.volume("v", on="a", source={"csi": csi}),
        b.claim("data", "v"),
        b.storage_class("fast", "csi.test", parameters={"key": SECRET}),
        b.service("web", {"app": "web"}),
        b.budget("web", {"app": "web"}, allowed=1),
        controller,
        workload("ReplicaSet", "web", pod=web),
        workload("StatefulSet", "db", pod=web),
        workload("Deployment", "shop", pod=web),
        workload("DaemonSet", "agent", pod=web),
        b.thing("batch/v1", "Job", "once", spec={"template": {"spec": once}}),
        storage("CSINode", "a", spec={"drivers": [driver]}),
        storage("CSIDriver", "csi.test", spec={"storageCapacity": True}),
        storage(
            "CSIStorageCapacity", "c", storageClassName="fast", capacity="1Gi", nodeTopology={}
        ),
        storage("VolumeAttachment", "v", spec=attached),
        b.thing("resource.k8s.io/v1", "DeviceClass", "gpu", spec={}),
        b.thing(
            "v1", "ResourceQuota", "q", meta={"namespace": "ratio"}, spec={"hard": {"pods": 9}}
        ),
        b.thing("autoscaling/v1", "HorizontalPodAutoscaler", "shop", spec=scaled),
        b.pod("waiting", cpu=2, labels={"app": "web"}, affinity=b.away_from(b.term({"a": "b"}))),
    ]:
        plane.create(obj)
    meta = owned_by("ReplicaSet", "web") | {"annotations": {"team": "shop"}}
    applied = b.pod("web", on="a", containers=[secretive], volumes=volumes, meta=meta)
    kubectl(plane, "apply", "--validate=false", "-f", "-", stdin=orjson.dumps(applied))
    kubectl(plane, "apply", "-f", "-", stdin=orjson.dumps(workload("Deployment", "api", pod=web)))
    yield plane
    plane.delete("HorizontalPodAutoscaler", "shop")
    plane.delete("ResourceQuota", "q", "ratio")


def test_every_source_gives_one_answer_and_it_is_the_schedulers(furnished, tmp_path):
    plane = furnished
    every_kind = {**KINDS, **PLANNING_KINDS}
    kinds = ",".join(kind.resource.plural for kind in every_kind.values())
    for form in ("json", "yaml"):
        (tmp_path / form).write_bytes(kubectl(plane, "get", kinds, "-A", "-o", form))
    ours = take_snapshot(plane, tmp_path / "ours")
    assert SECRET in (tmp_path / "json").read_text()
    assert SECRET not in ours.read_text()
    assert {
        obj["kind"] for obj in orjson.loads(ours.read_bytes())["items"][1:]
    } == every_kind.keys()

    def contents(path):
        ledger = load_snapshot(path)
        cluster = ledger.cluster
        tables = {kind: table.records for kind, table in cluster.tables.items() if table.records}
        return tables | {
            "Pod": cluster.pods | ledger.pending,
            "Node": [state.node for state in cluster.nodes.slots],
        }

    assert contents(ours) == contents(tmp_path / "json")
    assert contents(ours).keys() == {name for name, kind in KINDS.items() if kind.parse}

    web = workload("Deployment", "new", 2, b.pod("t"))
    manifest = ["-f", save(tmp_path / "new.json", [web]), "-n", "limited"]
    sources = [("--snapshot", tmp_path / name) for name in ("json", "yaml", "ours")]
    sources.append(("--kubeconfig", plane.kubeconfig))
    before = plane.list("Pod")
    (explained,) = {run("explain", "waiting", *one, "-ojson").stdout for one in sources}
    (simulated,) = {run("simulate", *manifest, *one, "-ojson").stdout for one in sources}
    assert plane.list("Pod") == before
    # The namespace's LimitRange gives each pod 1 CPU, and only 1 is free.
    assert list(orjson.loads(simulated)["placed"].values()) == ["a"]
    with plane.scheduler():
        message = wait_for(lambda: refusal(plane.get("Pod", "waiting")))
    assert message.startswith(orjson.loads(explained)["message"])


def test_a_snapshot_has_what_gangs_and_users_rules_read(plane, tmp_path):
    write_cookbook(tmp_path)
    plugins = ["--plugin", tmp_path / "near_data.py", "--plugin", tmp_path / "calm_nodes.py"]
    groups = ("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups", "Namespaced")
    member = {GROUP_LABEL: "g", "dataset": "d"}
    done = {"on": "a", "status": {"phase": "Succeeded"}}
    plane.create_all([b.node("a", 64), b.node("busy"), b.node("near")])
    plane.create_all([b.pod("history", **done), b.pod("finished", labels=member, **done)])
    plane.create_all([b.pod("up", on="a", labels=member), b.pod("waiting", 1, labels=member)])
    with (
        dataset_kind(plane) as datasets,
        node_metrics(plane) as metrics,
        custom_kind(plane, *groups) as pod_groups,
    ):
        plane.request(
            "POST", pod_groups, b.thing(groups[0], "PodGroup", "g", spec={"minMember": 3})
        )
        plane.request("POST", datasets, dataset("d", ["near"]))
        plane.request("POST", metrics, usage("busy", "4"))
        live = ["--kubeconfig", plane.kubeconfig]
        (whole := tmp_path / "whole.json").write_text(run("snapshot", *live, *plugins).stdout)
        (answer,) = {
            run("explain", "waiting", *source, *plugins, "-ojson").stdout
            for source in (live, ["--snapshot", whole])
        }
        plain = take_snapshot(plane, tmp_path / "plain.json")
    found = orjson.loads(answer)
    assert (found["fits"], found["best"], found["gang"]["started"]) == (["a", "near"], "near", 2)
    assert "history" not in whole.read_text()
    assert run("explain", "waiting", "--snapshot", plain, *plugins).exit_code == 3


PROBE = {"httpGet": {"port": 80}, "initialDelaySeconds": 0}
FIELD = {"fieldRef": {"fieldPath": "metadata.name"}}
MAIN = b.container(
    resources={"requests": {"cpu": 0.5, "memory": "1024Mi"}},
    ports=[{"containerPort": 80}],
    env=[{"name": "MODE", "value": "a"}, {"name": "POD", "valueFrom": FIELD}],
    readinessProbe=PROBE,
)
VOLUMES = [{"name": "c", "configMap": {"name": "c"}}, {"name": "t", "emptyDir": {}}]
EDITS = {
    "nothing": {},
    "a default, spelt out": {"dnsPolicy": "ClusterFirst"},
    "an amount, respelt": {
        "containers": [MAIN | {"resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}}]
    },
    "a request, left out": {"containers": [MAIN | {"resources": {"requests": {"cpu": 0.5}}}]},
    "a variable": {"containers": [MAIN | {"env": [{"name": "MODE", "value": "b"}]}]},
    "an image": {"containers": [MAIN | {"image": "app:2"}]},
    "a selector, set to null": {"nodeSelector": None},
    "another selector key": {"nodeSelector": {"pool": "x"}},
}


@pytest.mark.parametrize("verb", ["apply", "create"])
def test_a_template_is_merged_as_kubectl_merges_it(plane, tmp_path, verb):
    def versions(**edit):
        spec = {"containers": [MAIN], "volumes": VOLUMES, "nodeSelector": {"disk": "ssd"}}
        return b.pod("t", **spec | edit)

    def named(number, **edit):
        return workload("Deployment", f"web-{number}", pod=versions(**edit))

    def spec_of(obj):
        return Expansion(deepcopy(obj), Admission()).workload.replica(0).pod.spec

    def send(verb, objects):
        listed = save(tmp_path / "objects.json", objects)
        return orjson.loads(kubectl(plane, verb, "-f", listed, "-o", "json"))["items"]

    plane.create(b.node("a"))
    kubectl(plane, verb, "-f", save(tmp_path / "first.json", map(named, range(len(EDITS)))))
    if verb == "apply":  # Someone else's addition, which applying leaves alone.
        kubectl(plane, "set", "env", "deployments", "--all", "DEBUG=1")
    before = {obj["metadata"]["name"]: obj["spec"]["template"] for obj in plane.list("Deployment")}
    inventory = Inventory(Admission())
    load_snapshot(take_snapshot(plane, tmp_path / "snapshot.json"), inventory.learn)
    manifests = [named(number, **edit) for number, edit in enumerate(EDITS.values())]
    for edit, manifest, real in zip(EDITS, manifests, send("apply", manifests), strict=True):
        name = manifest["metadata"]["name"]
        live = inventory.workload("Deployment", ("default", name))
        is_unchanged = real["spec"]["template"] == before[name]
        assert live.is_unchanged_by(manifest["spec"]) == is_unchanged, edit
        assert spec_of(manifest | {"spec": live.merged(manifest["spec"])}) == spec_of(real), edit


def test_a_list_that_expires_starts_over(plane, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAGE_ITEMS", 2)
    plane.create_all([b.node("a", cpu=4), *(b.pod(name, cpu=1, on="a") for name in "xyz")])
    plane.create(b.pod("waiting", cpu=1))

    proxy.answer("pods.*continue=", 410, times=1)
    items = orjson.loads(run("snapshot", "--kubeconfig", proxy.kubeconfig).stdout)["items"]
    assert [pod["metadata"]["name"] for pod in items if pod["kind"] == "Pod"] == ["waiting", *"xyz"]

    proxy.answer("pods.*continue=", 410, times=1)
    result = run("explain", "waiting", "--kubeconfig", proxy.kubeconfig, "-o", "json")
    assert orjson.loads(result.stdout)["fits"] == ["a"]
    assert [request.status for request in proxy.seen("pods.*continue=")] == [410, 200] * 2
