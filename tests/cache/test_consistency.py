"""After any sequence of events, the cache answers as one built from the final state does."""

import random

import pytest

from extender.cache import equivalence, pod_counts
from extender.engine import builtin
from extender.engine.pipeline import Engine
from extender.engine.spec import RuleChoice
from extender.feed.stores import stores_for
from extender.ledger.ledger import Ledger
from extender.model.node import parse_node
from extender.model.pod import parse_pod
from tests import builders as b

POLICY = b.policy_of(
    [*builtin.PREDICATE_NAMES, RuleChoice("Z", {"serviceAffinity": {"labels": [b.ZONE]}})],
    [*builtin.PRIORITY_NAMES, RuleChoice("Z", {"serviceAntiAffinity": {"label": b.ZONE}})],
    always_check_all=True,
)
NAMESPACES = ["default", "other"]


class World:
    """Makes random objects from small pools of names, so that they collide often."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.node_names = [f"n{i}" for i in range(self.rng.choice([4, 45]))]
        self.uids = iter(range(10**6))

    def maybe(self, value, chance=0.25):
        return value if self.rng.random() < chance else None

    def app(self):
        return {"app": self.rng.choice("abc")}

    def term(self):
        scope = self.rng.choice(
            [{}, {}, {"namespaceSelector": {}}, {"namespaceSelector": {"matchLabels": self.app()}}]
        )
        selector = self.rng.choice(
            [
                {"matchLabels": self.app()},
                {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
                {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["a"]}]},
            ]
        )
        key = self.rng.choice([b.HOSTNAME, b.ZONE])
        return {"labelSelector": selector, "topologyKey": key, **scope}

    def node(self):
        rng = self.rng
        effect = rng.choice(["NoSchedule", "PreferNoSchedule"])
        return b.node(
            rng.choice(self.node_names),
            rng.choice([0, 2, 8]),
            zone=self.maybe(rng.choice("xyz"), 0.9),
            extra={"ephemeral-storage": "3Gi"},
            status={"images": self.maybe([{"names": ["app:1"], "sizeBytes": 2**30}])},
            taints=self.maybe([{"key": "k", "effect": effect}]),
            unschedulable=self.maybe(True),
        )

    def pod(self, name):
        rng = self.rng
        ports = self.maybe([{"hostPort": 80, "hostIP": rng.choice(["", "10.0.0.1"])}])
        requests = {"cpu": rng.choice(["0", "500m", "1"]), "memory": rng.choice(["1Gi", "5Gi"])}
        affinities = [
            b.near(self.term()),
            b.away_from(self.term()),
            b.rather(rng.choice(["podAffinity", "podAntiAffinity"]), 7, self.term()),
        ]
        volumes = [
            b.mounts(rng.choice(["c0", "c1"])),
            [{"name": "v", "awsElasticBlockStore": {"volumeID": rng.choice("12")}}],
            [{"name": "v", "emptyDir": {"sizeLimit": "2Gi"}}],
        ]
        when = rng.choice(["DoNotSchedule", "ScheduleAnyway"])
        return b.pod(
            name,
            namespace=rng.choice([*NAMESPACES, "default"]),
            labels=self.app(),
            meta={"uid": f"u{next(self.uids)}"},
            priority=rng.choice([0, 5]),
            containers=[b.container(requests=requests, ports=ports)],
            affinity=self.maybe(rng.choice(affinities), 0.5),
            topologySpreadConstraints=self.maybe([b.spread(self.app(), when=when)]),
            volumes=self.maybe(rng.choice(volumes), 0.4),
        )

    def changed(self, pod):
        """The same pod, later on."""
        meta, spec, status = dict(pod["metadata"]), dict(pod["spec"]), {}
        match self.rng.randrange(6):
            case 0:
                meta["labels"] = self.app()
            case 1:
                meta["deletionTimestamp"] = "2026-01-01T00:00:00Z"
            case 2:
                status["nominatedNodeName"] = self.rng.choice(self.node_names)
            case 3 if "nodeName" in spec:
                status["phase"] = "Succeeded"
            case _:
                spec.setdefault("nodeName", self.rng.choice(self.node_names))
        return pod | {"metadata": meta, "spec": spec, "status": status}

    def other(self):
        rng, node = self.rng, self.rng.choice(self.node_names)
        limits = [
            {"name": driver, "allocatable": {"count": rng.randint(0, 2)}}
            for driver in ("csi.test", "ebs.csi.aws.com")
        ]
        volume = rng.choice(["v0", "v1"])
        attached = {
            "attacher": "csi.test",
            "nodeName": node,
            "source": {"persistentVolumeName": volume},
        }
        mode = rng.choice(["ReadWriteOnce", "ReadWriteOncePod"])
        return rng.choice(
            [
                b.thing("v1", "Namespace", rng.choice(NAMESPACES), meta={"labels": self.app()}),
                b.service(rng.choice(["s0", "s1"]), self.app()),
                b.claim(rng.choice(["c0", "c1"]), volume, modes=[mode]),
                b.volume(volume, on=self.maybe(node)),
                b.thing("storage.k8s.io/v1", "CSINode", node, spec={"drivers": limits}),
                b.thing("storage.k8s.io/v1", "VolumeAttachment", rng.choice("ab"), spec=attached),
            ]
        )


class History:
    """Applies random events to a ledger, and keeps the plain state that they add up to."""

    def __init__(self, world):
        self.world, self.rng = world, world.rng
        self.ledger = Ledger()
        self.stores = stores_for(self.ledger)
        self.objects = {}
        self.reserved = {}

    def put(self, obj, *, heard=True):
        key = (obj["kind"], obj["metadata"]["name"])
        self.objects[key] = obj
        if obj["kind"] == "Pod" and "nodeName" in obj["spec"]:
            self.reserved.pop(key, None)
        if heard:
            self.stores[obj["kind"]].put(obj)

    def remove(self, key, *, heard=True):
        obj = self.objects.pop(key)
        self.reserved.pop(key, None)
        if heard:
            self.stores[key[0]].remove(obj)

    def change(self, *, heard=True):
        key = ("Pod", f"p{self.rng.randrange(25)}")
        roll = self.rng.random()
        if roll < 0.12 and self.objects:
            self.remove(self.rng.choice(list(self.objects)), heard=heard)
        elif roll < 0.3:
            self.put(self.world.node(), heard=heard)
        elif roll < 0.5:
            self.put(self.world.other(), heard=heard)
        elif key in self.objects:
            self.put(self.world.changed(self.objects[key]), heard=heard)
        else:
            self.put(self.world.pod(key[1]), heard=heard)

    def reserve_or_release(self):
        pending = [
            k for k, o in self.objects.items() if k[0] == "Pod" and "nodeName" not in o["spec"]
        ]
        for key in self.rng.sample(pending, min(1, len(pending))):
            pod = parse_pod(self.objects[key])
            if self.rng.random() < 0.3:
                self.ledger.release(pod.uid)
                self.reserved.pop(key, None)
            else:
                self.reserved[key] = self.rng.choice(self.world.node_names)
                b.reserve(self.ledger, self.objects[key], self.reserved[key])

    def miss_events_and_relist(self):
        for _ in range(6):
            self.change(heard=False)
        for kind, store in self.stores.items():
            store.begin_list()
            for obj in [obj for key, obj in self.objects.items() if key[0] == kind]:
                store.put(obj)
            store.end_list()

    def suppose(self, probe):
        cluster = self.ledger.cluster
        added = parse_pod(self.world.pod("supposed")).on(self.rng.choice(self.world.node_names))
        removed = list(cluster.pods.values())[::2]
        with cluster.supposing(
            added=[added], removed=removed, nodes=[parse_node(self.world.node())]
        ):
            answers(self.ledger, [probe])

    def afresh(self):
        ledger = b.ledger_of(*self.objects.values())
        for key, node in self.reserved.items():
            b.reserve(ledger, self.objects[key], node)
        return ledger


def answers(ledger, probes):
    cluster = ledger.cluster
    engine = Engine(cluster, POLICY)
    states = cluster.nodes.states(cluster.nodes.present)
    return {
        "nodes": {s.name: (s.node, s.pods, s.requested, s.scored) for s in states},
        "pods": (cluster.pods, cluster.nominees, ledger.pending),
        "verdicts": [
            {node: reasons and set(reasons.split(", ")) for node, reasons in found.items()}
            for found in (b.verdicts(engine, probe) for probe in probes)
        ],
        "totals": [b.totals(engine, probe) for probe in probes],
    }


def populated(value, depth=0):
    """Every non-empty dict or set that the cache holds, by path."""
    fields = getattr(value, "__dict__", {}) if depth < 4 else {}
    for name, field in fields.items():
        if (
            isinstance(field, dict | set)
            and field
            and name not in ("tables", "_tables", "controllers")
        ):
            yield name
        yield from (f"{name}.{path}" for path in populated(field, depth + 1))


@pytest.mark.parametrize("seed", range(16))
def test_the_cache_and_its_verdicts_equal_those_built_afresh(seed, monkeypatch):
    if seed % 2:  # Small enough that the bounds are hit.
        monkeypatch.setattr(equivalence, "MAX_JOURNAL", 16)
        monkeypatch.setattr(equivalence, "MAX_ENTRIES", 12)
        monkeypatch.setattr(pod_counts, "MAX_QUERIES", 4)
    world = World(seed)
    history = History(world)
    probes = [world.pod(f"probe-{i}") for i in range(6)]
    for _ in world.node_names * 2:
        history.put(world.node())
    for _ in range(20):
        for _ in range(world.rng.randint(1, 20)):
            steps = [history.change, history.reserve_or_release, history.miss_events_and_relist]
            world.rng.choices(steps, [20, 5, 1])[0]()
        if world.rng.random() < 0.3:
            history.suppose(probes[0])
        asked = world.rng.sample(probes, 3)
        assert answers(history.ledger, asked) == answers(history.afresh(), asked)

    for key in list(history.objects):
        history.remove(key)
    remembered = ("equivalence._entries", "pod_counts._counts", "pod_counts._queries")
    remembered += ("nodes._vacated_at",)  # one entry a slot
    remembered += ("departed", "new_nodes")  # bounded in number, and in time
    leaks = [path for path in populated(history.ledger) if not any(r in path for r in remembered)]
    assert leaks == []
