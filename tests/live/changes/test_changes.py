"""Random changes, one after another, made both in a real cluster and in simulate.

CHANGES=200 SEED=1 pytest -s tests/live/changes runs more of them.
"""

import os
import random
from collections import Counter
from copy import deepcopy
from itertools import count
from typing import NamedTuple

import orjson
import pytest

from tests import builders as b
from tests.cli.asking import run, save, workload
from tests.live.changes.world import name_of, running_world

CHANGES = int(os.environ.get("CHANGES", 8))
SEED = int(os.environ.get("SEED", 0))
MAX_NODES, MAX_WORKLOADS = 5, 5
SHUFFLES = 40
STRATEGIES = [
    {},
    {"type": "Recreate"},
    {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
    {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
]
BUDGETS = [
    {"maxUnavailable": 1},
    {"maxUnavailable": 0},
    {"minAvailable": 1},
    {"minAvailable": "50%"},
]


class Change(NamedTuple):
    kind: str
    manifests: list = ()
    drain: list = ()
    copy_of: str = ""
    options: tuple = ()


class Planner:
    """Thinks up changes, and remembers the manifests that are applied."""

    def __init__(self, world, rng):
        self.world, self.rng = world, rng
        self.applied = {}
        self._numbers = count()

    def next_change(self):
        rng, nodes = self.rng, self.world.plane.list("Node")
        if len(self.applied) < 2:
            return Change("new", self._new())
        node = rng.choice(nodes)
        zone = node["metadata"]["labels"][b.ZONE]
        in_zone = [name_of(one) for one in nodes if one["metadata"]["labels"][b.ZONE] == zone]
        kinds = [
            "new",
            "new",
            "scale",
            "resize",
            "resize",
            "restart",
            "again",
            "drain",
            "zone",
            "grow",
        ]
        match kind := rng.choice(kinds):
            case "new":
                return Change(kind, self._new())
            case "again":
                return Change(kind, list(self.applied.values()))
            case "drain":
                return Change(kind, drain=[name_of(node)], options=("--drain", name_of(node)))
            case "zone":
                return Change(kind, drain=in_zone, options=("--drain-selector", f"{b.ZONE}={zone}"))
            case "grow":
                return Change(kind, self._new(), (), name_of(node), ("--add-node", name_of(node)))
        edited = deepcopy(rng.choice(list(self.applied.values())))
        container = edited["spec"]["template"]["spec"]["containers"][0]
        if kind == "scale" and edited["kind"] != "DaemonSet":
            edited["spec"]["replicas"] = rng.randint(1, 7)
        elif kind == "resize":
            container["resources"]["requests"]["cpu"] = rng.choice(["1", "2", "3"])
        else:
            container["env"] = [{"name": "VERSION", "value": str(next(self._numbers))}]
        if kind != "scale" and rng.random() < 0.2:
            edited["spec"].pop("replicas", None)
        return Change(kind, [edited])

    def make(self, change):
        """Make the change for real, up to where the controllers take over."""
        plane = self.world.plane
        if change.copy_of:
            original = plane.get("Node", change.copy_of)
            zone, cpu = (
                original["metadata"]["labels"][b.ZONE],
                original["status"]["capacity"]["cpu"],
            )
            plane.create(b.node(f"n{next(self._numbers)}", cpu, zone=zone))
            self.world.settle(patience=1)
        if change.manifests:
            self.world.apply(change.manifests)
            workloads = (one for one in change.manifests if one["kind"] != "PodDisruptionBudget")
            self.applied |= {name_of(one): one for one in workloads}
        self.world.drain(change.drain)

    def recover(self, change):
        """Get back to a small cluster in which everything runs."""
        world, plane = self.world, self.world.plane
        world.stop_draining()
        for name in change.drain:
            plane.patch("Node", name, {"spec": {"unschedulable": False}})
        for node in plane.list("Node")[MAX_NODES:]:
            plane.delete("Node", name_of(node))
            for pod in plane.list("Pod", fieldSelector=f"spec.nodeName={name_of(node)}"):
                plane.delete("Pod", name_of(pod))
        if len(self.applied) > MAX_WORKLOADS:
            self._delete(next(iter(self.applied)))
        while not world.settle(patience=0.1):
            for unfinished in world.unfinished():
                self._delete(name_of(unfinished))

    def _delete(self, name):
        self.world.plane.delete(self.applied.pop(name)["kind"], name)

    def _new(self):
        rng, name = self.rng, f"app{next(self._numbers)}"
        labels = {"app": name}
        kind = rng.choice(["Deployment"] * 4 + ["StatefulSet"] * 2 + ["DaemonSet"])
        wishes = [
            {},
            {},
            {"affinity": b.away_from(b.term(labels))},
            {"topologySpreadConstraints": [b.spread(labels)]},
            {"nodeSelector": {b.ZONE: rng.choice("xy")}},
        ]
        spec = {} if kind == "DaemonSet" else rng.choice(wishes)
        if rng.random() < 0.25:
            spec["priorityClassName"] = "p100"
        pod = b.pod(name, cpu=rng.choice(["1", "1", "2"]), **spec)
        extra = {
            "Deployment": {"strategy": rng.choice(STRATEGIES)},
            "StatefulSet": {"podManagementPolicy": rng.choice(["Parallel", "OrderedReady"])},
        }
        made = [workload(kind, name, rng.randint(1, 4), pod, **extra.get(kind, {}))]
        if kind != "DaemonSet" and rng.random() < 0.4:
            spec = {"selector": {"matchLabels": labels}} | rng.choice(BUDGETS)
            made.append(b.thing("policy/v1", "PodDisruptionBudget", name, spec=spec))
        return made


def forecast(folder, objects, change):
    arguments = ["--snapshot", save(folder / "cluster.json", objects), *change.options]
    if change.manifests:
        arguments += ["-f", save(folder / "change.json", change.manifests)]
    result = run("simulate", *arguments)
    assert result.exit_code in (0, 1), result.output
    return result.exit_code == 0, result.stdout


def can_end_so(fits, folder, objects, change):
    """Real controllers race, and the scheduler breaks ties at random. The snapshot's order
    does both here, so another order may give another answer."""
    orders = (random.Random(seed).sample(objects, len(objects)) for seed in range(SHUFFLES))
    return any(forecast(folder, order, change)[0] == fits for order in orders)


@pytest.mark.timeout(120 + 15 * CHANGES)
def test_simulate_foresees_whether_everything_will_run(plane, tmp_path):
    plane.create(b.priority_class(100))
    plane.create_all(
        [
            b.node(name, cpu, zone=name[0])
            for name, cpu in {"x1": 4, "x2": 3, "y1": 4, "y2": 5}.items()
        ]
    )
    tally, disagreements = Counter(), []
    with running_world(plane) as world:
        planner = Planner(world, random.Random(SEED))
        for number in range(CHANGES):
            change = planner.next_change()
            objects = orjson.loads(run("snapshot", "--kubeconfig", plane.kubeconfig).stdout)[
                "items"
            ]
            foreseen, text = forecast(tmp_path, objects, change)
            planner.make(change)
            fits = world.settle(patience=5 if foreseen else 0.7)
            if fits == foreseen:
                tally[change.kind, "fits" if fits else "does not fit"] += 1
            elif can_end_so(fits, tmp_path, objects, change):
                tally[change.kind, "depends on the order"] += 1
            else:
                saved = save(tmp_path / f"cluster-{number}.json", objects)
                disagreements.append(f"{change} on {saved}: really fits: {fits}\n{text}")
                print(disagreements[-1])
            planner.recover(change)
    print(*(f"{n:4} {kind}: {end}" for (kind, end), n in sorted(tally.items())), sep="\n")
    assert not disagreements
    by_chance = sum(n for (_, end), n in tally.items() if end == "depends on the order")
    assert by_chance <= 1 + CHANGES // 20
