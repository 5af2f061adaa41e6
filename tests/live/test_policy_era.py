"""The schedulers that register an extender through a Policy."""

import orjson
import pytest

from tests import builders as b
from tests.live.extender import Extender, node_of, printed_config, refusal, scheduling
from tests.live.process import wait_for
from tests.live.proxy import FaultProxy

ONLY_RACKED = {
    "kind": "Policy",
    "apiVersion": "v1",
    "predicates": [
        {"name": "GeneralPredicates"},
        {"name": "Racked", "argument": {"labelsPresence": {"labels": ["rack"], "presence": True}}},
    ],
}


@pytest.mark.parametrize("version", ["1.9", "1.22"])
def test_pods_follow_a_rule_that_only_we_hold(plane_of, version, tmp_path):
    plane = plane_of(version)
    plane.create_all([b.node(f"bare-{i}", cpu=64) for i in range(3)])
    plane.create_all([b.node(f"racked-{i}", cpu=2, labels={"rack": "r"}) for i in range(2)])
    policy = tmp_path / "policy.json"
    policy.write_bytes(orjson.dumps(ONLY_RACKED))
    with (
        Extender(tmp_path, "--kubeconfig", plane.kubeconfig, "--policy", policy) as extender,
        plane.scheduler(policy=printed_config(extender.url, "--format", "policy")),
    ):
        plane.create_all([b.pod(f"p{i}", cpu=1) for i in range(4)])
        nodes = sorted(node_of(plane, f"p{i}") for i in range(4))
        assert nodes == ["racked-0", "racked-0", "racked-1", "racked-1"]

        plane.create(b.pod("extra", cpu=1))
        message = wait_for(lambda: refusal(plane.get("Pod", "extra")))
        assert "3 node(s) didn't have the requested labels" in message


def test_decide_mode_on_1_22_wakes_a_pod_that_met_an_error(plane_of):
    """After an Error, 1.22 would leave the pod for a minute and a half."""
    plane = plane_of("1.22")
    plane.create(b.node("n"))
    with FaultProxy(plane) as proxy, scheduling(plane, "decide", kubeconfig=proxy.kubeconfig):
        proxy.answer("POST .*/binding", 500, times=1)
        plane.create(b.pod("web", cpu=1))
        assert node_of(plane, "web", timeout=45) == "n"
        assert len(proxy.seen("POST .*/binding")) == 2
        assert proxy.seen("PATCH .*/web/status")
