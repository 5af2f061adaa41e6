"""Which pods the scheduler's own plugins must see."""

import pytest

from extender.rules.claims import awaits_provisioning, needs_scheduler
from tests import builders as b

GPU = "example.com/gpu"
CLUSTER = [
    b.thing("resource.k8s.io/v1", "DeviceClass", "gpu", spec={"extendedResourceName": GPU}),
    b.claim("bound", "v"),
    b.claim("unbound"),
]


def with_container(**fields):
    return {"containers": [b.container(**fields)]}


RESTART_ALL = with_container(restartPolicyRules=[{"action": "RestartAllContainers"}])
CASES = {
    "plain": ({}, False, False),
    "bound volume": ({"volumes": b.mounts("bound")}, False, False),
    "unbound volume": ({"volumes": b.mounts("bound", "unbound")}, True, True),
    "device claim": ({"resourceClaims": [{"name": "gpu"}]}, True, True),
    "served resource": ({"extra": {GPU: 1}}, True, True),
    "none of a served resource": ({"extra": {GPU: 0}}, False, False),
    "another resource": ({"extra": {"example.com/fpga": 1}}, False, False),
    "restarts all": (RESTART_ALL, True, False),
    "init restarts all": ({"initContainers": RESTART_ALL["containers"]}, True, False),
    "restarts one": (with_container(restartPolicyRules=[{"action": "Restart"}]), False, False),
    "host network": ({"hostNetwork": True}, False, False),
    "user namespace": ({"hostUsers": False}, False, False),
    "both": ({"hostNetwork": True, "hostUsers": False}, True, False),
    "mount options": (with_container(volumeMounts=[{"bindMountOptions": ["noexec"]}]), True, False),
}


@pytest.mark.parametrize(("fields", "needed", "slow"), CASES.values(), ids=CASES)
def test_needs_scheduler(fields, needed, slow):
    raw = b.pod("p", on="n", **fields)
    cluster = b.ledger_of(*CLUSTER, raw).cluster
    (pod,) = cluster.pods.values()
    assert (needs_scheduler(pod, cluster), awaits_provisioning(pod, cluster)) == (needed, slow)
