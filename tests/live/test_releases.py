"""What later releases turn on, run on 1.34 wherever it has the feature gate."""

from collections import Counter

import pytest

from tests import builders as b
from tests.live.control_plane import ControlPlane
from tests.live.extender import placements, refusal, running
from tests.live.manifests import NAME, Replica
from tests.live.process import wait_for

GPU, DEVICES = "example.com/gpu", "resource.k8s.io/v1"
LATER_GATES = (
    "DRAExtendedResource",
    "DRADeviceTaints",
    "NominatedNodeNameForExpectation",
    "ClearingNominatedNodeNameAfterBinding",
    "PodTopologyLabelsAdmission",
)
GATES = "--feature-gates=" + ",".join(f"{gate}=true" for gate in LATER_GATES)


@pytest.fixture(scope="module")
def gated_plane():
    with ControlPlane(flags=[GATES, "--runtime-config=resource.k8s.io/v1alpha3=true"]) as plane:
        yield plane


@pytest.fixture
def plane(gated_plane):
    gated_plane.reset()
    return gated_plane


def scheduling(plane, mode):
    """The stock scheduler, or the shipped pair with the shipped rights."""
    if mode == "stock":
        return plane.scheduler({"profiles": [{"schedulerName": NAME}]}, flags=[GATES])
    replica = Replica(plane, mode)
    replica.containers["kube-scheduler"]["args"].append(GATES)
    return running(replica)


def pod(name, **fields):
    return b.pod(name, schedulerName=NAME, **fields)


def tried(plane):
    return all(each["spec"].get("nodeName") or refusal(each) for each in plane.list("Pod"))


@pytest.mark.parametrize("mode", ["stock", "advise", "decide"])
def test_a_resource_that_devices_serve_on_one_node_and_a_plugin_on_another(plane, mode):
    devices = {
        "driver": "gpu.example.com",
        "nodeName": "devices",
        "pool": {"name": "devices", "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": "first"}, {"name": "second"}],
    }
    plane.create_all(
        [
            b.node("devices"),
            b.node("plugin", extra={GPU: "1"}),
            b.node("neither", cpu=64),
            b.thing(DEVICES, "DeviceClass", "gpu", spec={"extendedResourceName": GPU}),
            b.thing(DEVICES, "ResourceSlice", "devices", spec=devices),
        ]
    )
    plane.create_all([pod(f"p{number}", cpu=1, extra={GPU: 1}) for number in range(5)])
    with scheduling(plane, mode):
        wait_for(lambda: tried(plane) and len([*filter(None, placements(plane).values())]) >= 3)
        assert Counter(placements(plane).values()) == {"devices": 2, "plugin": 1, None: 2}
    assert sum("allocation" in claim["status"] for claim in plane.list("ResourceClaim")) == 2


@pytest.mark.parametrize("mode", ["advise", "decide"])
def test_preemption_where_a_binding_clears_the_nomination(plane, mode):
    plane.create_all([b.node("n", cpu=2, zone="a"), b.priority_class(5)])
    plane.create_all([b.pod(name, cpu=1, on="n") for name in ("first", "second")])
    with scheduling(plane, mode):
        plane.create(pod("urgent", cpu=2, priorityClassName="p5"))
        wait_for(lambda: placements(plane) == {"urgent": "n"})
    urgent = plane.get("Pod", "urgent")
    assert "nominatedNodeName" not in urgent["status"]
    assert urgent["metadata"]["labels"][b.ZONE] == "a"
