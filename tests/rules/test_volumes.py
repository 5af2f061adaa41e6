"""Each case is what exists besides the nodes, the pod's volumes, and node `n`'s reason."""

import pytest

from extender.model.affinity import BETA_ZONE
from extender.model.pod import parse_pod
from extender.model.storage import SELECTED_NODE
from tests import builders as b

NODES = [b.node("n", zone="a"), b.node("m")]
API = "storage.k8s.io/v1"
DISK = "node(s) had no available disk"
ZONE = "node(s) had no available volume zone"
COUNT = "node(s) exceed max volume count"
NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
UNBOUND = "pod has unbound immediate PersistentVolumeClaims"
C, BOTH = b.mounts("c"), b.mounts("c", "d")
EPHEMERAL = [{"name": "scratch", "ephemeral": {}}]


def bound(name="c", **fields):
    return [b.claim(name, f"pv-{name}"), b.volume(f"pv-{name}", **fields)]


def using(volumes, on="n"):
    return b.pod("placed", on=on, volumes=volumes)


def inline(kind, **fields):
    return [{"name": "disk", kind: fields}]


def with_meta(obj, **fields):
    return obj | {"metadata": obj["metadata"] | fields}


def waiting(name="c", **fields):
    return b.claim(name, storage_class="s", **fields)


def free(name="v", **fields):
    return b.volume(name, storage_class="s", **fields)


def limit(count, driver="csi.test"):
    return b.thing(
        API, "CSINode", "n", spec={"drivers": [{"name": driver, "allocatable": {"count": count}}]}
    )


def attached(volume):
    spec = {"attacher": "csi.test", "nodeName": "n", "source": {"persistentVolumeName": volume}}
    return b.thing(API, "VolumeAttachment", volume, spec=spec)


def room(**sizes):
    return [
        *DYNAMIC,
        b.thing(API, "CSIDriver", "csi.test", spec={"storageCapacity": True}),
        b.thing(API, "CSIStorageCapacity", "room", storageClassName="s", nodeTopology={}, **sizes),
    ]


STATIC = [b.storage_class("s"), waiting()]
DYNAMIC = [b.storage_class("s", "csi.test"), waiting()]
EBS = inline("awsElasticBlockStore", volumeID="v", readOnly=True)
SHARED_PD = inline("gcePersistentDisk", pdName="v", readOnly=True)
ZONE_B = [{"matchLabelExpressions": [{"key": b.ZONE, "values": ["b"]}]}]
OWNED = [{"controller": True, "uid": "default/p"}]
NAMED_M = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["m"]}]}

CASES = {
    "EBS is never shared": ([using(EBS)], EBS, DISK),
    "read-only GCE disks are": ([using(SHARED_PD)], SHARED_PD, None),
    "but not with a writer": ([using(inline("gcePersistentDisk", pdName="v"))], SHARED_PD, DISK),
    "RBD with a common monitor": (
        [using(inline("rbd", image="i", monitors=["a", "b"]))],
        inline("rbd", image="i", monitors=["b"]),
        DISK,
    ),
    "RBD with none": (
        [using(inline("rbd", image="i", monitors=["a"]))],
        inline("rbd", image="i", monitors=["b"]),
        None,
    ),
    "ReadWriteOncePod in use elsewhere": (
        [b.claim("c", "v", modes=["ReadWriteOncePod"]), b.volume("v"), using(C, on="m")],
        C,
        "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode"
        " already in-use by another pod",
    ),
    "ReadWriteOncePod on a node that is gone": (
        [b.claim("c", "v", modes=["ReadWriteOncePod"]), b.volume("v"), using(C, on="gone")],
        C,
        None,
    ),
    "another zone": (bound(labels={b.ZONE: "b"}), C, ZONE),
    "one of several zones": (bound(labels={b.ZONE: "b__a"}), C, None),
    "an empty piece voids the label": (bound(labels={b.ZONE: "b__"}), C, None),
    "a beta label falls back": (bound(labels={BETA_ZONE: "a"}), C, None),
    "a local volume elsewhere": (
        bound(on="m"),
        C,
        "node(s) didn't match PersistentVolume's node affinity",
    ),
    "a volume's matchFields are not enforced": (
        bound(nodeAffinity={"required": {"nodeSelectorTerms": [NAMED_M]}}),
        C,
        None,
    ),
    "missing claim": ([], C, 'persistentvolumeclaim "c" not found'),
    "missing volume": ([b.claim("c", "v")], C, 'persistentvolume "v" not found'),
    "lost claim": (
        [b.claim("c", "v") | {"status": {"phase": "Lost"}}],
        C,
        'persistentvolumeclaim "c" bound to non-existent persistentvolume "v"',
    ),
    "deleted claim": (
        [with_meta(b.claim("c", "v"), deletionTimestamp="2024-01-01T00:00:00Z")],
        C,
        'persistentvolumeclaim "c" is being deleted',
    ),
    "immediate claim": ([b.claim("c")], C, UNBOUND),
    "binding not completed": (
        [with_meta(b.claim("c", "v"), annotations={}), b.volume("v")],
        C,
        UNBOUND,
    ),
    "ephemeral claim to come": (
        [],
        EPHEMERAL,
        'waiting for ephemeral volume controller to create the persistentvolumeclaim "p-scratch"',
    ),
    "ephemeral claim of another": (
        bound("p-scratch"),
        EPHEMERAL,
        "PVC default/p-scratch was not created for pod default/p (pod is not owner)",
    ),
    "ephemeral claims skip the zone check": (
        [
            with_meta(b.claim("p-scratch", "v"), ownerReferences=OWNED),
            b.volume("v", labels={b.ZONE: "b"}),
        ],
        EPHEMERAL,
        None,
    ),
    "a free volume": ([*STATIC, free(on="n")], C, None),
    "a free volume elsewhere": ([*STATIC, free(on="m")], C, NO_VOLUME),
    "too small": ([*STATIC, free(size="1Mi")], C, NO_VOLUME),
    "another mode": ([*STATIC, free(volumeMode="Block")], C, NO_VOLUME),
    "one volume, two claims": ([*STATIC, waiting("d"), free()], BOTH, NO_VOLUME),
    "one volume, one claim mounted twice": ([*STATIC, free()], b.mounts("c", "c"), NO_VOLUME),
    "the smallest claim takes the smallest": (
        [*STATIC, waiting("d", size="5Gi"), free("a", size="5Gi"), free("b")],
        BOTH,
        None,
    ),
    "a pre-bound volume wins": (
        [*STATIC, free(), free("mine", on="m", claimRef={"namespace": "default", "name": "c"})],
        C,
        NO_VOLUME,
    ),
    "provisioned": (DYNAMIC, C, None),
    "provisioned elsewhere only": (
        [b.storage_class("s", "csi.test", allowedTopologies=ZONE_B), waiting()],
        C,
        NO_VOLUME,
    ),
    "another node was selected": (
        [DYNAMIC[0], with_meta(waiting(), annotations={SELECTED_NODE: "m"})],
        C,
        NO_VOLUME,
    ),
    "enough capacity": (room(capacity="1Gi"), C, None),
    "the largest volume is too small": (
        room(capacity="9Gi", maximumVolumeSize="1Mi"),
        C,
        "node(s) did not have enough free storage",
    ),
    "at the limit": ([*bound(), *bound("d"), using(b.mounts("d")), limit(1)], C, COUNT),
    "a shared volume counts once": ([*bound(), using(C), limit(0)], C, None),
    "another driver's limit": ([*bound(), limit(0, "other")], C, None),
    "an unbound claim counts": ([*DYNAMIC, limit(0)], C, COUNT),
    "a migrated disk counts": ([limit(0, "ebs.csi.aws.com")], EBS, COUNT),
    "an inline CSI volume is free": ([limit(0)], inline("csi", driver="csi.test"), None),
    "an attachment counts": ([*bound(), *bound("d"), attached("pv-d"), limit(1)], C, COUNT),
    "once, if a pod mounts it": (
        [*bound(), *bound("d"), using(b.mounts("d")), attached("pv-d"), limit(2)],
        C,
        None,
    ),
    "twice, if none does and it is wanted": ([*bound(), attached("pv-c"), limit(1)], C, COUNT),
}


@pytest.mark.parametrize("case", CASES)
def test_default_rules(case):
    objects, volumes, reason = CASES[case]
    assert b.verdicts(b.engine_of(*NODES, *objects), b.pod("p", volumes=volumes))["n"] == reason


def test_a_node_without_zone_labels_takes_any_volume():
    engine = b.engine_of(*NODES, *bound(labels={b.ZONE: "b"}))
    assert b.verdicts(engine, b.pod("p", volumes=C)) == {"n": ZONE, "m": None}


def test_a_missing_claim_is_refused_once_before_any_node_is_judged():
    engine = b.engine_of(*(b.node(f"n{i}", unschedulable=i % 2 == 0) for i in range(300)))
    everyone = engine.cluster.nodes.present
    verdict = engine.filter(parse_pod(b.pod("p", volumes=C)), everyone)
    assert [rejection.nodes for rejection in verdict.rejections] == [everyone]
    assert verdict.message(300) == '0/300 nodes are available: persistentvolumeclaim "c" not found.'


@pytest.mark.parametrize(
    ("node", "held", "wanted", "reason"),
    [
        (b.node("n"), 38, "new", None),
        (b.node("n"), 39, "new", COUNT),
        (b.node("n"), 39, "0", None),
        (b.node("n"), 40, "0", COUNT),
        (b.node("n", labels={"node.kubernetes.io/instance-type": "m5.large"}), 25, "new", COUNT),
        (b.node("n", extra={"attachable-volumes-aws-ebs": "2"}), 2, "new", COUNT),
    ],
)
def test_the_old_disk_count(node, held, wanted, reason):
    disks = [{"awsElasticBlockStore": {"volumeID": str(i)}} for i in range(held)]
    engine = b.engine_of(node, using(disks), predicates=["MaxEBSVolumeCount"])
    pod = b.pod("p", volumes=inline("awsElasticBlockStore", volumeID=wanted))
    assert b.verdicts(engine, pod) == {"n": reason}
