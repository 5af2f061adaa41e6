"""In-tree volumes on nodes where a CSI driver has taken over, with every mix of zone labels."""

from itertools import product

from extender.model.affinity import BETA_REGION, BETA_ZONE, REGION, ZONE
from extender.model.storage import MIGRATED_PLUGINS
from tests import builders as b
from tests.live.differential.random_cluster import install
from tests.live.differential.reference import ask, mirror

AZURE_URI = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/disk"
DISKS = {
    "ebs": {"awsElasticBlockStore": {"volumeID": "vol-1"}},
    "gce": {"gcePersistentDisk": {"pdName": "disk"}},
    "cinder": {"cinder": {"volumeID": "disk"}},
    "azure": {"azureDisk": {"diskName": "disk", "diskURI": AZURE_URI, "kind": "Managed"}},
}
ALL_PLUGINS = ",".join(f"kubernetes.io/{p}" for p in ("aws-ebs", "gce-pd", "cinder", "azure-disk"))
DRIVER_LABELS = [
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.cinder.csi.openstack.org/zone",
]
HERE, THERE = "us-east1-a", "us-east1-b"
NODE_LABELS = [
    {},
    {ZONE: HERE},
    {BETA_ZONE: HERE, BETA_REGION: "us-east1"},
    dict.fromkeys(DRIVER_LABELS, HERE),
    dict.fromkeys(DRIVER_LABELS, HERE) | {REGION: "us-east1"},
    dict.fromkeys(DRIVER_LABELS, THERE) | {ZONE: HERE},
]
# A volume's labels, and its node affinity.
PLACES = [
    ({}, {}),
    ({}, {ZONE: HERE}),
    ({}, {BETA_ZONE: HERE, BETA_REGION: "us-east1"}),
    ({BETA_ZONE: f"{HERE}__us-east1-c"}, {}),
    ({ZONE: HERE}, {REGION: "us-east1"}),
]


def objects():
    for number, (labels, migrated) in enumerate(product(NODE_LABELS, ["", ALL_PLUGINS])):
        yield b.node(f"n{number}", labels=labels)
        meta = {"annotations": {MIGRATED_PLUGINS: migrated}}
        yield b.thing("storage.k8s.io/v1", "CSINode", f"n{number}", meta=meta, spec={"drivers": []})
    for kind, (number, (labels, wanted)) in product(DISKS, enumerate(PLACES)):
        name = f"{kind}-{number}"
        term = {
            "matchExpressions": [
                {"key": k, "operator": "In", "values": [wanted[k]]} for k in wanted
            ]
        }
        affinity = {"required": {"nodeSelectorTerms": [term]}} if wanted else None
        yield b.volume(name, labels=labels, source=DISKS[kind], nodeAffinity=affinity)
        yield b.claim(name, name)
        yield b.pod(name, volumes=b.mounts(name))


def test_a_migrated_volume_reaches_the_same_nodes(reference_plane):
    reference_plane.reset()
    install(reference_plane, list(objects()))
    engine, pods = mirror(reference_plane, b.policy_of())
    nodes = engine.cluster.nodes
    ours = {
        n: set(nodes.names(engine.filter(pod, nodes.present).feasible)) for n, pod in pods.items()
    }
    answers = ask(reference_plane, set(pods), score=False)
    assert ours == {name: set(answers[name].fitting) for name in pods}
    assert ours["ebs-2"] == {"n4", "n9"}
