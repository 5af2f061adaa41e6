"""However an object is damaged, it gives a record that rules can use, or a FieldError."""

import random
from collections import Counter, defaultdict

import orjson
import pytest

from extender.engine import builtin
from extender.engine.pipeline import Engine
from extender.engine.preemption import best_candidate
from extender.feed.kinds import KINDS
from extender.feed.stores import stores_for
from extender.model.fields import FieldError
from extender.model.pod import parse_pod
from tests import builders as b
from tests.live.differential.random_cluster import random_cluster

ODD_VALUES = [
    None,
    True,
    0,
    -1,
    2**63,
    10**400,
    1.5,
    "",
    "x",
    "-1",
    "1e400",
    "Gt",
    "\ud800",
    "0001-01-01T00:00:00+23:59",
    [],
    [None],
    [[]],
    ["x"],
    [{}],
    {},
    {"": None},
    {"x": []},
]
WORKLOAD = {"selector": {"matchLabels": {"app": "web"}}, "replicas": 2, "parallelism": 2}
HELD = {"resources": {"requests": {"cpu": "2"}}, "allocatedResources": {"cpu": "1"}}
OTHER_KINDS = [
    *(b.thing("apps/v1", kind, "w", spec=WORKLOAD) for kind in ("Deployment", "DaemonSet")),
    b.thing("batch/v1", "Job", "w", spec=WORKLOAD),
    b.thing("resource.k8s.io/v1", "DeviceClass", "c", spec={"extendedResourceName": "a.b/gpu"}),
    b.node("new", status={"declaredFeatures": ["VolumeBindMountOptions"]}),
    b.pod(
        "new",
        on="new",
        containers=[b.container(restartPolicyRules=[{"action": "RestartAllContainers"}])],
        resources=HELD["resources"],
        volumes=[{"name": "v", "image": {"reference": "app:1"}}],
        status=HELD | {"containerStatuses": [{"name": "main", **HELD}]},
    ),
]
EVERY_RULE = b.policy_of(
    sorted(builtin.PREDICATE_NAMES), sorted(builtin.PRIORITY_NAMES), always_check_all=True
)


def paths(value, path=()):
    children = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from paths(child, (*path, key))


def mutated(dice, obj):
    """A copy with one value replaced or removed, and the path to that value."""
    copy = parent = orjson.loads(orjson.dumps(obj))
    path = dice.choice(list(paths(copy)))
    for step in path[:-1]:
        parent = parent[step]
    if dice.random() < 0.1:
        del parent[path[-1]]
    else:
        parent[path[-1]] = dice.choice(ODD_VALUES)
    return copy, path


def judge(engine, pod):
    everyone = engine.cluster.nodes.present
    engine.totals(pod, everyone)
    best_candidate(engine, pod, everyone ^ engine.filter(pod, everyone).feasible)


@pytest.mark.parametrize("seed", range(2))
def test_a_mutation_is_read_or_named(seed):
    dice, by_kind = random.Random(seed), defaultdict(list)
    ledger = b.ledger_of()
    stores, engine = stores_for(ledger), Engine(ledger.cluster, EVERY_RULE)
    for obj in [*random_cluster(seed + 1, 40), *OTHER_KINDS]:
        if obj["kind"] in stores:
            by_kind[obj["kind"]].append(obj)
            stores[obj["kind"]].load(obj)
    assert by_kind.keys() >= {name for name, kind in KINDS.items() if name in stores and kind.parse}
    outcomes = Counter()
    for _ in range(1200):
        kind = dice.choice([*by_kind, *["Pod"] * 8])
        obj, path = mutated(dice, dice.choice(by_kind[kind]))
        try:
            stores[kind].load(obj)  # It stays, so later pods are judged on a damaged cluster.
        except FieldError as error:
            shared = min(len(path), len(error.path))
            assert shared and error.path[:shared] == path[:shared]
            outcomes["named"] += 1
            continue
        outcomes["read"] += 1
        if kind == "Pod":
            judge(engine, parse_pod(obj)._replace(uid="judged", node_name=""))
    assert min(outcomes["named"], outcomes["read"]) > 200
