"""Ceilings save work, and never change which node is chosen."""

import random

import pytest

from extender.cache.nodeset import from_indexes
from extender.engine import pipeline, ranking
from extender.engine.pipeline import Engine
from extender.engine.spec import RuleChoice
from extender.engine.verdict import Verdict
from extender.model.pod import parse_pod
from tests import builders as b

RULES = ("LeastRequestedPriority", "MostRequestedPriority", "BalancedResourceAllocation")


def random_pod(rng, name, **fields):
    cpu = rng.choice([None, "0", "256m", f"{rng.randrange(600)}m", f"{rng.randrange(9000)}m"])
    memory = rng.choice([None, "0", "1Gi", rng.randrange(2**31), rng.randrange(2**35)])
    return b.pod(name, cpu, memory, **fields)


def random_ledger(rng):
    sizes = [(rng.choice([0, 1, 4, 16, 64]), f"{rng.choice([0, 2, 16, 256])}Gi") for _ in range(4)]
    nodes = [b.node(f"n{i}", *rng.choice(sizes), zone=rng.choice("ab")) for i in range(60)]
    count = rng.choice([0, 30, 200])
    return b.ledger_of(*nodes, *(random_pod(rng, f"p{i}", on=f"n{i % 53}") for i in range(count)))


@pytest.mark.parametrize("seed", range(20))
def test_no_score_exceeds_its_ceiling(seed):
    rng = random.Random(seed)
    cluster = random_ledger(rng).cluster
    for number in range(20):
        pod, nodes = parse_pod(random_pod(rng, f"new-{number}")), cluster.nodes.present
        for priority in b.policy_of(priorities=RULES).priorities:
            scores = priority.rule.score(pod, nodes, cluster)
            ceilings = priority.rule.ceiling(pod, nodes, cluster)
            assert [i for i in range(60) if scores.at(i) > ceilings.at(i)] == []


@pytest.mark.parametrize("seed", range(20))
def test_the_same_node_wins_as_when_all_are_scored(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(ranking, "SAMPLE_SLOTS", rng.choice([1, 8, 100]))
    weighted = [RuleChoice(name, weight=rng.randint(1, 5)) for name in rng.sample(RULES, 2)]
    policy = b.policy_of(priorities=[*weighted, "EvenPodsSpreadPriority"])
    ledger = random_ledger(rng)
    hasty, thorough = Engine(ledger.cluster, policy), Engine(ledger.cluster, policy)
    soft = [b.spread({"app": "a"}) | {"whenUnsatisfiable": "ScheduleAnyway"}]
    for number in range(60):
        spreads = rng.choice([[], soft])
        raw = random_pod(
            rng, f"new-{number}", labels={"app": "a"}, topologySpreadConstraints=spreads
        )
        pod, nodes = parse_pod(raw), from_indexes(rng.sample(range(60), rng.choice([3, 40, 60])))
        monkeypatch.setattr(pipeline, "FEW_NODES", 0)
        chosen = hasty.choose(pod, Verdict(nodes, []))
        monkeypatch.setattr(pipeline, "FEW_NODES", 60)
        expected = thorough.choose(pod, Verdict(nodes, []))
        # Of the nodes that tie for second place, either may be named.
        assert chosen._replace(runner_up=expected.runner_up) == expected
        second = ledger.cluster.nodes.bit(chosen.runner_up.node)
        assert chosen.runner_up.node != chosen.node
        assert thorough.totals(pod, nodes).total(second) == expected.runner_up.total
        assert chosen.runner_up.total == expected.runner_up.total
        ledger.observe_pod(chosen.placed)
        hasty.committed(chosen.placed)
        thorough.committed(chosen.placed)
