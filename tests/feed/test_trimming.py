"""A trimmed object reads as the whole one does. The live tests try every kind."""

import pytest

from extender.feed.trimming import trim
from extender.model.node import parse_node
from extender.model.pod import parse_pod
from tests import builders as b
from tests.bench import cluster
from tests.cli.defaulted import PODS


def holding(cpu, *conditions):
    held = {"name": "main", "resources": {"requests": {"cpu": cpu}}}
    statuses = [held | {"allocatedResources": {"cpu": cpu}}]
    return {"containerStatuses": statuses, "conditions": list(conditions)}


INFEASIBLE = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
RBD = {"name": "v", "rbd": {"image": "i", "monitors": ["m"], "readOnly": True, "keyring": "k"}}
CASES = PODS | {
    "settled": b.pod("p", cpu=2, on="a", status=holding("2")),
    "shrinking": b.pod("p", cpu=1, on="a", status=holding("2")),
    "cannot grow": b.pod("p", cpu=9, on="a", status=holding("2", INFEASIBLE)),
    "volumes": b.pod("p", volumes=[RBD, {"name": "e", "ephemeral": {"volumeClaimTemplate": {}}}]),
    "waiting": b.pod("p", schedulingGates=[{"name": "g"}], resourceClaims=[{"name": "c"}]),
}


@pytest.mark.parametrize("pod", CASES.values(), ids=CASES)
def test_a_pod_reads_the_same(pod):
    assert parse_pod(trim(pod)) == parse_pod(pod)


def test_full_size_objects_read_the_same():
    nodes = list(cluster.nodes(50))
    assert [parse_node(trim(node)) for node in nodes] == list(map(parse_node, nodes))
    pods = list(cluster.placed_pods(100, nodes))
    assert [parse_pod(trim(pod)) for pod in pods] == list(map(parse_pod, pods))


def test_copies_of_the_manifest_go_and_other_annotations_stay():
    annotations = {
        "kubectl.kubernetes.io/last-applied-configuration": "secret",
        "kapp.k14s.io/original": "secret",
        "some.tool/copy": '{"spec":{"containers":[{"env":"secret"}]}}',
        "team": "shop",
    }
    trimmed = trim(b.pod("p", meta={"annotations": annotations}))
    assert trimmed["metadata"]["annotations"] == {"team": "shop"}
