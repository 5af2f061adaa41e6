import random

import pytest

from extender.engine.preemption import best_candidate, cost_of
from extender.engine.registry import Registration, Registry
from extender.engine.victims import amend, select_victims
from extender.model.pod import parse_pod
from extender.rules.contract import Predicate, RuleError
from extender.rules.predicates.resources import Resources
from tests import builders as b
from tests.live.differential.random_cluster import random_cluster

NODES = [b.node("a", cpu=2), b.node("b", cpu=2)]
DB = {"app": "db"}


def held(name, priority, cpu=2, year=2020, **fields):
    """On the node that its name starts with."""
    status = {"startTime": f"{year}-01-01T00:00:00Z"}
    return b.pod(name, cpu, on=name[0], priority=priority, status=status, **fields)


def urgent(cpu=2, **fields):
    return parse_pod(b.pod("urgent", cpu, priority=10, **fields))


def names(candidate):
    return candidate and [victim.name for victim in candidate.victims]


CASES = {
    "the lowest priority": ([held("a1", 2), held("b1", 1)], urgent(), ["b1"]),
    "equals are safe": ([held("a1", 10), held("b1", 11)], urgent(), None),
    "never": ([held("a1", 1), held("b1", 1)], urgent(preemptionPolicy="Never"), None),
    "too large for any node": ([held("a1", 1), held("b1", 1)], urgent(3), None),
    "a budget outweighs priority": (
        [held("a1", 2), held("b1", 1, labels=DB), b.budget("db", DB)],
        urgent(),
        ["a1"],
    ),
    "a budget is no veto": (
        [held("a1", 10), held("b1", 1, labels=DB), b.budget("db", DB)],
        urgent(),
        ["b1"],
    ),
    "two small before one important": (
        [held("a1", 2), held("b1", 1, 1), held("b2", 0, 1)],
        urgent(),
        ["b1", "b2"],
    ),
    "fewer, even at negative priorities": (
        [held("a1", -1), held("b1", -1, 1), held("b2", -1, 1)],
        urgent(),
        ["a1"],
    ),
    "the latest to start": ([held("a1", 1), held("b1", 1, year=2021)], urgent(), ["b1"]),
    "the senior pod is reprieved": (
        [held("a1", 1, 1, 2021), held("a2", 1, 1), held("b1", 10)],
        urgent(1),
        ["a1"],
    ),
    "an enemy, though there is room": (
        [held("a1", 1, 0, labels=DB), held("a2", 0, 0), held("b1", 10)],
        urgent(affinity=b.away_from(b.term(DB))),
        ["a1"],
    ),
    "not the pod that it must be near": (
        [held("a1", 1, labels=DB), held("b1", 10)],
        urgent(affinity=b.near(b.term(DB))),
        None,
    ),
    "not for a missing claim": (
        [held("a1", 1), held("b1", 1)],
        urgent(volumes=b.mounts("gone")),
        None,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_victims(case):
    objects, pod, victims = CASES[case]
    engine = b.engine_of(*NODES, *objects)
    assert names(best_candidate(engine, pod, engine.cluster.nodes.present)) == victims


def test_amending_adds_what_is_needed_and_recounts_violations():
    engine = b.engine_of(*NODES, held("a1", 1, 1), held("a2", 2, 1, labels=DB), b.budget("db", DB))
    node, proposed = engine.cluster.nodes.get("a"), [engine.cluster.pods["default/a1"]]
    assert names(amend(engine, urgent(1), node, proposed)) == ["a1"]
    amended = amend(engine, urgent(2), node, proposed)
    assert (names(amended), amended.budget_violations) == (["a2", "a1"], 1)
    assert amend(engine, urgent(3), node, proposed) is None


def state_of(cluster):
    nodes = cluster.nodes.states(cluster.nodes.present)
    totals = [(dict(n.pods), dict(n.requested), dict(n.scored)) for n in nodes]
    indexes = [cluster.pods, cluster.by_priority, cluster.by_host_port, cluster.by_disk]
    return totals, list(map(dict, indexes)), {k: set(v) for k, v in cluster.claim_users.items()}


@pytest.mark.parametrize("seed", range(1, 7))
def test_pruning_never_changes_the_answer_and_the_cache_is_restored(seed):
    objects = random_cluster(seed, 25, preempting=True)
    engine = b.engine_of(
        *(o for o in objects if o["kind"] not in ("PriorityClass", "RuntimeClass"))
    )
    nodes, before, found = engine.cluster.nodes, state_of(engine.cluster), 0
    for pod in (parse_pod(o) for o in objects if o["metadata"]["name"].startswith("probe")):
        verdict = engine.filter(pod, nodes.present)
        full = nodes.present ^ verdict.feasible
        candidates = filter(
            None, (select_victims(engine, pod, node) for node in nodes.states(full))
        )
        best = best_candidate(engine, pod, full)
        assert best == min(candidates, key=cost_of, default=None), pod.name
        assert engine.filter(pod, nodes.present) == verdict
        found += bool(best)
    assert found
    assert state_of(engine.cluster) == before


@pytest.mark.parametrize("seed", range(30))
def test_pruning_finds_the_cheapest_among_crowded_nodes(seed):
    rng, guarded = random.Random(seed), {"labels": DB}
    objects = [b.budget("db", DB)]
    for node in "abcdefgh":
        sizes = [(rng.randint(1, 5), rng.randint(1, 5)) for _ in range(6)]
        cpu, memory = map(sum, zip(*sizes, strict=True))
        objects.append(b.node(node, cpu=cpu, memory=memory))
        for number, (cpu, memory) in enumerate(sizes):
            fields = {"memory": memory} | (guarded if rng.random() < 0.3 else {})
            year = rng.randint(2000, 2020)
            objects.append(held(f"{node}{number}", rng.randint(1, 3), cpu, year, **fields))
    engine = b.engine_of(*objects)
    nodes = engine.cluster.nodes
    for cpu in range(1, 9):
        pod = urgent(cpu, memory=rng.randint(1, 8))
        candidates = [select_victims(engine, pod, node) for node in nodes.states(nodes.present)]
        assert cost_of(best_candidate(engine, pod, nodes.present)) == min(
            cost_of(candidate) for candidate in candidates if candidate
        )


def test_a_large_pod_of_higher_priority_does_not_lower_a_floor():
    small = [held(f"a{number}", 1, 1) for number in range(3)]
    engine = b.engine_of(b.node("a", cpu=6), *small, held("a3", 2, 3))
    evictable = list(engine.cluster.pods.values())
    node = engine.cluster.nodes.get("a")
    assert Resources().eviction_floor(urgent(3), node, evictable, engine.cluster) == (3, 3)


def test_the_cache_is_restored_when_a_rule_raises():
    class Fragile(Predicate):
        def reject(self, pod, nodes, cluster):
            if "default/a2" in cluster.pods and "default/a1" not in cluster.pods:
                raise ValueError("halfway")
            return {}

    registry = Registry()
    registry.add_predicate("Fragile", Registration(lambda _: Fragile()))
    engine = b.engine_of(NODES[0], held("a1", 1, 1), held("a2", 2, 1), registry=registry)
    before = state_of(engine.cluster)
    with pytest.raises(RuleError, match="rule Fragile failed: ValueError: halfway"):
        best_candidate(engine, urgent(1), engine.cluster.nodes.present)
    assert state_of(engine.cluster) == before
