"""The rules of 1.35 to 1.37. The expected values are worked out from upstream's source."""

import random

import pytest

from extender.documents.errors import InputError
from extender.documents.output import dump
from extender.engine.pipeline import Engine
from extender.engine.preemption import best_candidate
from extender.engine.spec import RuleChoice
from extender.feed.release import release_of, release_record
from extender.feed.snapshot import load_snapshot
from extender.model.pod import parse_pod
from extender.model.releases import Release
from tests import builders as b

GPU = "example.com/gpu"
DEVICE_CLASS = b.thing("resource.k8s.io/v1", "DeviceClass", "g", spec={"extendedResourceName": GPU})


def engine_on(minor, *objects, **policy):
    """For pods whose reading does not depend on the release."""
    cluster = b.ledger_of(*objects).cluster
    cluster.release = Release(minor)
    return Engine(cluster, b.policy_of(**policy))


def fitting(engine, pod):
    return [name for name, reason in sorted(b.verdicts(engine, pod).items()) if not reason]


def test_a_device_class_stands_in_only_on_nodes_that_list_none_of_the_resource():
    nodes = [b.node("none"), b.node("zero", extra={GPU: "0"}), b.node("one", extra={GPU: "1"})]
    pod = b.pod("p", extra={GPU: 2})
    assert fitting(engine_on(36, *nodes), pod) == []
    assert fitting(engine_on(36, *nodes, DEVICE_CLASS), pod) == ["none", "zero"]
    by_name = b.pod("p", extra={"deviceclass.resource.kubernetes.io/g": 1})
    assert fitting(engine_on(35, *nodes, DEVICE_CLASS), by_name) == []
    assert len(fitting(engine_on(36, *nodes, DEVICE_CLASS), by_name)) == 3


@pytest.mark.parametrize("how", ["served", "ignored"])
def test_a_resource_that_the_node_need_not_list_does_not_stop_preemption(how):
    objects = [b.node("n", cpu=1), b.pod("victim", cpu=1, on="n")]
    if how == "served":
        engine = engine_on(36, *objects, DEVICE_CLASS)
    else:
        fit = RuleChoice("PodFitsResources", {"ignored_resources": [GPU]})
        engine = engine_on(34, *objects, predicates=[fit])
    pod = parse_pod(b.pod("p", cpu=1, extra={GPU: 1}, priority=5))
    assert engine.scarce_resources(pod) == {"cpu": 1000}
    found = best_candidate(engine, pod, engine.cluster.nodes.present)
    assert [victim.name for victim in found.victims] == ["victim"]


def held(enacted=None, allocated=None):
    return {
        **({"resources": {"requests": {"cpu": str(enacted)}}} if enacted else {}),
        **({"allocatedResources": {"cpu": str(allocated)}} if allocated else {}),
    }


def resizing(wanted, statuses=(), **status):
    containers = [b.container(f"c{i}", {"cpu": str(cpu)}) for i, cpu in enumerate(wanted)]
    status["containerStatuses"] = [{"name": f"c{i}", **s} for i, s in enumerate(statuses)]
    return b.pod("p", on="n", containers=containers, status=status)


def pod_level(cpu, **status):
    return b.pod("p", on="n", resources={"requests": {"cpu": str(cpu)}}, status=status)


INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
RESIZES = {
    "a pod that shrinks": (pod_level(1, **held(7, 1)), 7, 7),
    "a pod that is granted more": (pod_level(1, **held(1, 3)), 3, 3),
    "a pod that cannot grow": (pod_level(100, conditions=INFEASIBLE, **held(1, 1)), 1, 1),
    "a pod with no status": (pod_level(2), 2, 2),
    "one grows as another shrinks": (resizing([3, 1], [held(1, 1), held(3, 3)]), 6, 4),
    "allocated but not started": (resizing([1], [held(allocated=2)]), 1, 2),
    "one that cannot grow": (resizing([9], [held(1, 1)], conditions=INFEASIBLE), 1, 1),
    "the pod's totals": (resizing([1], [held(1, 1)], **held(5, 2)), 1, 5),
}


@pytest.mark.parametrize(("pod", "on_36", "on_37"), RESIZES.values(), ids=RESIZES)
def test_what_a_resizing_pod_holds_follows_the_snapshots_release(save, pod, on_36, on_37):
    def cpus(minor):
        items = [release_record(Release(minor)), b.node("n"), pod]
        ledger = load_snapshot(save(dump({"kind": "List", "items": items}, "json")))
        (placed,) = ledger.cluster.pods.values()
        return placed.requests["cpu"] / 1000

    assert (cpus(36), cpus(37)) == (on_36, on_37)


def test_a_snapshot_without_a_release_has_the_default_and_a_wrong_one_is_named(save):
    def load(*records):
        return load_snapshot(save(dump({"kind": "List", "items": [*records, b.node("n")]}, "json")))

    assert load().cluster.release == Release(34)
    with pytest.raises(InputError, match="version: 'new' is not a Kubernetes version"):
        load(release_record(Release(36)) | {"version": "new"})


@pytest.mark.parametrize(
    ("version", "minor"), [("v1.36.3-eks-1552ad0", 36), ("v1.37.0+k3s1", 37), ("v0.0.0-master", 34)]
)
def test_a_servers_version(version, minor):
    assert release_of(version) == Release(minor)


@pytest.mark.parametrize(
    ("operator", "value", "nodes"),
    [("Gt", "900", ["950"]), ("Lt", "900", ["-5"]), ("Gt", "0900", []), ("Lt", str(2**63), [])],
)
def test_tolerations_compare_plain_decimals(operator, value, nodes):
    def tainted(level):
        return b.node(level, taints=[{"key": "sla", "value": level, "effect": "NoSchedule"}])

    engine = engine_on(35, *map(tainted, ["-5", "900", "950", "0950", "gold"]))
    toleration = {"key": "sla", "operator": operator, "value": value}
    assert fitting(engine, b.pod("p", tolerations=[toleration])) == nodes


@pytest.mark.parametrize("required", [False, True])
def test_a_driver_may_have_to_be_installed(required):
    def csi_node(name, driver):
        spec = {"drivers": [{"name": driver, "nodeID": name}]}
        return b.thing("storage.k8s.io/v1", "CSINode", name, spec=spec)

    spec = {"preventPodSchedulingIfMissing": required}
    engine = engine_on(
        34,
        *map(b.node, ["has", "other", "none"]),
        csi_node("has", "csi.test"),
        csi_node("other", "csi.other"),
        b.thing("storage.k8s.io/v1", "CSIDriver", "csi.test", spec=spec),
        b.volume("v"),
        b.claim("c", "v"),
    )
    reason = "csi.test CSI driver is not installed on the node" if required else None
    verdicts = b.verdicts(engine, b.pod("p", volumes=b.mounts("c")))
    assert verdicts == {"has": None, "other": reason, "none": reason}


def test_declared_features_count_from_1_36_or_once_a_node_declares_any():
    pod = b.pod("p", hostNetwork=True, hostUsers=False)
    able = b.node("able", status={"declaredFeatures": ["UserNamespacesHostNetworkSupport"]})
    assert fitting(engine_on(35, b.node("old")), pod) == ["old"]
    assert fitting(engine_on(36, b.node("old")), pod) == []
    assert fitting(engine_on(35, b.node("old"), able), pod) == ["able"]


@pytest.mark.parametrize(("minor", "even", "skewed"), [(35, 87, 87), (36, 68, 81)])
def test_from_1_36_balance_scores_the_change_that_the_pod_makes(minor, even, skewed):
    objects = [b.node("even"), b.node("skewed"), b.pod("held", memory="8Gi", on="skewed")]
    engine = engine_on(minor, *objects, priorities=["BalancedResourceAllocation"])
    assert b.totals(engine, b.pod("p", cpu=1)) == {"even": even, "skewed": skewed}


def test_no_balance_score_of_1_36_exceeds_its_ceiling():
    dice = random.Random(1)

    def requests():
        return {"cpu": f"{dice.randint(1, 2000)}m", "memory": f"{dice.randint(1, 8000)}Mi"}

    nodes = [b.node(f"n{i}") for i in range(30)]
    placed = [b.pod(f"p{i}", on=f"n{i}", **requests()) for i in range(30)]
    engine = engine_on(36, *nodes, *placed, priorities=["BalancedResourceAllocation"])
    cluster, (priority,) = engine.cluster, engine.policy.priorities
    for _ in range(50):
        arguments = parse_pod(b.pod("p", **requests())), cluster.nodes.present, cluster
        scores, ceiling = priority.rule.score(*arguments), priority.rule.ceiling(*arguments)
        assert all(scores.at(index) <= ceiling.at(index) for index in range(30))


@pytest.mark.parametrize(("minor", "score"), [(35, 0), (36, 48)])
def test_from_1_36_image_volumes_count_as_images(minor, score):
    images = [{"names": ["model:1"], "sizeBytes": 1000 * 2**20}]
    nodes = [b.node("has", status={"images": images}), b.node("lacks")]
    engine = engine_on(minor, *nodes, priorities=["ImageLocalityPriority"])
    pod = b.pod("p", volumes=[{"name": "v", "image": {"reference": "model:1"}}])
    assert b.totals(engine, pod) == {"has": score, "lacks": 0}
