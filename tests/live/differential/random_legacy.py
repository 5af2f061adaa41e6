"""Random clusters for the rules that Kubernetes has dropped, in what 1.9 and 1.22 both accept."""

import orjson

from extender.rules.priorities.prefer_avoid_pods import ANNOTATION
from tests import builders as b
from tests.live.differential.dice import BETA_REGION, BETA_ZONE, POD_LABELS, Dice
from tests.live.differential.random_cluster import controller
from tests.live.differential.random_pods import CONTROLLERS, random_owner
from tests.live.differential.random_storage import DOOMED

APPS = POD_LABELS["app"]
_NODE_LABELS = {"rack": ["r1", "r2", "r3"], "disk": ["ssd", "hdd"], BETA_ZONE: ["z1", "z2", "z3"]}
_NAMES = [f"n{i}" for i in range(24)]
# Each kind of disk: its name in limits and provisioners, and the limit where a node states none.
_DISKS = {
    "awsElasticBlockStore": ("aws-ebs", [25, 39]),
    "gcePersistentDisk": ("gce-pd", [16]),
    "azureDisk": ("azure-disk", [16]),
    "cinder": ("cinder", [256]),
}


def troubled_nodes(seed):
    """The cluster, and the pods to judge, as for each function here."""
    dice = Dice(seed)
    nodes = [_node(dice, name) for name in _NAMES]
    for node in nodes:
        healthy = {"Ready": "True"} | dict.fromkeys(
            ["OutOfDisk", "NetworkUnavailable", "MemoryPressure", "DiskPressure"], "False"
        )
        node["status"]["conditions"] = [
            {"type": kind, "status": dice.choice(["True", "False", "Unknown", *[status] * 3])}
            for kind, status in healthy.items()
            if dice.chance(0.8)
        ]
    return nodes, [_pod(dice, f"probe-{i}") for i in range(40)]


def services_with_one_pod(seed):
    """Of several peers, serviceAffinity follows whichever the scheduler happens to list first."""
    dice = Dice(seed)
    apps = [f"app-{i}" for i in range(20)]
    objects = [_node(dice, name) for name in _NAMES]
    objects += [b.service(app, {"app": app}) for app in apps if dice.chance(0.8)]
    objects += [b.pod(app, on=dice.choice(_NAMES), labels={"app": app}) for app in apps[:16]]
    probes = [_pod(dice, f"probe-{i}") for i in range(60)]
    for probe in probes:
        probe["metadata"]["labels"] = {"app": dice.choice(apps)} | dice.labels({"rev": ["1"]}, 0.2)
    return objects, probes


def attached_disks(seed):
    dice = Dice(seed)
    objects = [b.storage_class(name, f"kubernetes.io/{name}") for name, _ in _DISKS.values()]
    claims = []
    for kind, (short, _) in _DISKS.items():
        objects += [b.volume(f"{short}-{i}", source=_disk(kind, i)) for i in range(2)]
        claims += [b.claim(f"{short}-{i}", f"{short}-{i}") for i in range(2)]
        claims.append(b.claim(f"{short}-new", storage_class=short))

    def volumes(most):
        names = [claim["metadata"]["name"] for claim in dice.some(claims, 0, most)]
        disks = [_disk(dice.choice(list(_DISKS)), i) for i in dice.some(range(4), 0, most)]
        return b.mounts(*names) + [{"name": f"d{i}", **disk} for i, disk in enumerate(disks)]

    for number, name in enumerate(_NAMES):
        stated = {f"attachable-volumes-{short}": ["1", "2", "3"] for short, _ in _DISKS.values()}
        size = {
            "node.kubernetes.io/instance-type": dice.choice(["m5.large", "m4.large", "t3.nano"])
        }
        objects.append(b.node(name, labels=size, extra=dice.labels(stated, 0.5 * (number % 2))))
        kind = list(_DISKS)[number // 2 % 4]
        nearly_full = dice.choice(_DISKS[kind][1]) - dice.randint(0, 1)
        many = [{"name": f"d{i}", **_disk(kind, i)} for i in range(nearly_full)]
        objects.append(b.pod(f"on-{name}", on=name, volumes=volumes(4) if number % 2 else many))
    return objects + claims, [b.pod(f"probe-{i}", volumes=volumes(2)) for i in range(60)]


def siblings(seed):
    """No pod has two Services: serviceAntiAffinity would take either, and 1.9 counts both."""
    dice = Dice(seed)
    objects = [_node(dice, name) for name in _NAMES]
    for node in dice.some(objects, 10, 10):
        owners = [random_owner(dice) | {"controller": True} for _ in range(3)]
        entries = [{"podSignature": {"podController": owner}} for owner in owners]
        node["metadata"]["annotations"] = {
            ANNOTATION: orjson.dumps({"preferAvoidPods": entries}).decode()
        }
    objects += [b.service(app, {"app": app}) for app in APPS[:3]]
    for app in APPS:
        labels = dice.choice([{"app": app}, {"tier": "back"}])
        objects += [
            controller(kind, app, "default", labels) for kind in dice.some(CONTROLLERS, 2, 2)
        ]
    for i in range(90):
        placed = _pod(dice, f"placed-{i}")
        placed["spec"]["nodeName"] = dice.choice(_NAMES)
        placed["metadata"] |= dice.fields(annotations=(0.1, {DOOMED: ""}))
        objects.append(placed)
    return objects, [_pod(dice, f"probe-{i}") for i in range(30)]


def _node(dice, name):
    labels = dice.labels(_NODE_LABELS, 0.8) | dice.labels({BETA_REGION: ["east", "west"]}, 0.2)
    cpu, memory = dice.choice([1, 4, 16]), dice.choice(["1Gi", "8Gi"])
    return b.node(name, cpu, memory, labels=labels, unschedulable=dice.chance(0.1))


def _pod(dice, name):
    limits = dice.labels({"cpu": ["0", "2", "8"], "memory": ["0", "4Gi", "32Gi"]}, 0.5)
    return b.pod(
        name,
        labels=dice.labels(POD_LABELS, 0.85),
        meta=dice.fields(ownerReferences=(0.8, [random_owner(dice)])),
        containers=[b.container(resources={"limits": limits})],
        nodeSelector=dice.labels(_NODE_LABELS, 0.1),
    )


def _disk(kind, number):
    name = f"disk-{number}"
    fields = {
        "gcePersistentDisk": {"pdName": name},
        "azureDisk": {"diskName": name, "diskURI": f"https://disks.test/{name}.vhd"},
    }
    return {kind: fields.get(kind, {"volumeID": name})}
