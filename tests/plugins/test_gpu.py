import random
import time
from collections import Counter

import pytest

from extender.engine.pipeline import Engine
from extender.engine.preemption import best_candidate
from extender.gpu import SharedGpuFits, SharedGpuPacking
from extender.gpu.cards import COUNT, MEMORY, PREFIX
from extender.gpu.fit import REASON_NO_CARDS, REASON_NO_ROOM, REASON_NO_WHOLE_CARDS
from extender.model.pod import parse_pod
from extender.policy.plugins import load_plugins
from extender.testing import Cluster, node, pod
from tests import builders as b

INDEX = f"{PREFIX}IDX"
RULES = [SharedGpuFits, SharedGpuPacking]


def machine(name="n", cards=2, size=16, cpu=64):
    return node(name, allocatable={COUNT: cards, MEMORY: cards * size, "cpu": cpu})


def asking(memory=0, cards=0, cpu=0, **fields):
    return pod(requests={MEMORY: memory, COUNT: cards, "cpu": cpu}, **fields)


def holding(card, memory=0, cards=0, on="n", **fields):
    return asking(memory, cards, annotations={INDEX: str(card)}, on=on, **fields)


def test_a_pod_gets_the_device_plugins_annotations_for_the_tightest_card():
    before = time.time_ns()
    annotations = dict(Cluster(RULES, [machine()], [holding(1, 10)]).place(asking(6)).annotations)
    assert before <= int(annotations.pop("ALIYUN_COM_GPU_MEM_ASSUME_TIME")) <= time.time_ns()
    assert annotations == {
        "ALIYUN_COM_GPU_MEM_IDX": "1",
        "ALIYUN_COM_GPU_MEM_POD": "6",
        "ALIYUN_COM_GPU_MEM_DEV": "16",
        "ALIYUN_COM_GPU_MEM_ASSIGNED": "false",
    }


CASES = {
    "room in total but on no card": ([holding(c, 10) for c in range(3)], asking(7), REASON_NO_ROOM),
    "larger than a card": ([], asking(17), REASON_NO_ROOM),
    "whole cards": ([holding(1, 1)], asking(cards=2), "0,2"),
    "whole cards with their memory": ([], asking(32, cards=2), "0,1"),
    "more memory than its cards": ([], asking(33, cards=2), REASON_NO_WHOLE_CARDS),
    "too few idle cards": ([holding(0, 1), holding(1, 1)], asking(cards=2), REASON_NO_WHOLE_CARDS),
    "whole cards are not shared": ([holding("0,1", 2, cards=2)], asking(1), "2"),
    "one card and no memory is a whole card": ([holding(0, cards=1)], asking(1), "1"),
    "one card and some memory is a share": ([holding(2, 4)], asking(4, cards=1), "2"),
    "a copied annotation is replaced": ([holding(1, 4)], holding(2, 4, on=""), "1"),
    "no annotation may mean any card": ([asking(10, on="n")], asking(7), REASON_NO_ROOM),
    "but it leaves what is certain": ([asking(10, on="n")], asking(6), "0"),
    **{f"index {i!r}": ([holding(i, 10)], asking(7), REASON_NO_ROOM) for i in (-1, 3, "x", "")},
    "too few indexes": ([holding(0, cards=2)], asking(1), REASON_NO_ROOM),
}


@pytest.mark.parametrize(("placed", "new", "outcome"), CASES.values(), ids=CASES)
def test_the_card_or_the_reason(placed, new, outcome):
    cluster = Cluster(RULES, [machine(cards=3)], placed)
    assert (cluster.reasons(new)["n"] or cluster.place(new).annotations[INDEX]) == outcome


@pytest.mark.parametrize("cards", [0, 17, 10**9])
def test_a_node_without_a_credible_card_count_takes_no_gpu_pod(cards):
    cluster = Cluster(RULES, [node("n", allocatable={MEMORY: 16, COUNT: cards})])
    assert cluster.reasons(asking(1)) == {"n": REASON_NO_CARDS}


def test_other_pods_are_left_alone():
    cluster = Cluster(RULES, [machine(), node("plain")], [holding(0, 16), holding(1, 16)])
    assert cluster.scores(pod()) == {"n": 0, "plain": 0}
    assert cluster.place(pod()).annotations == {}


def test_preemption_frees_one_card_and_no_more_of_it_than_is_needed():
    sizes = {"a": (0, 8, 3), "b": (0, 8, 1), "c": (1, 12, 4), "d": (1, 4, 0)}
    pods = [holding(c, size, name=name, priority=p) for name, (c, size, p) in sizes.items()]
    cluster = Cluster(RULES, [machine()], pods)
    assert cluster.victims(asking(8, priority=9)) == ["b"]
    assert cluster.victims(asking(16, priority=9)) == ["a", "b"]
    assert cluster.victims(asking(cards=2, priority=9)) == ["a", "b", "c", "d"]
    assert cluster.victims(asking(16, priority=2)) == []


def with_a_nominee(memory, *placed):
    """Two cards of 16. The nominee carries a misleading annotation, as a copied manifest would."""
    ledger = b.ledger_of(b.node("n", extra={COUNT: "2", MEMORY: "32"}))
    nominee = holding(1, memory, on="", priority=9)._replace(nominated_node="n")
    for each in (*placed, nominee):
        ledger.observe_pod(each)
    return Engine(ledger.cluster, b.policy_of(registry=load_plugins()))


def test_a_card_that_is_being_freed_for_a_nominee_is_not_given_away():
    engine = with_a_nominee(10, holding(0, 7), holding(1, 9, priority=99))
    assert b.verdicts(engine, b.pod("low", extra={MEMORY: 1})) == {"n": REASON_NO_ROOM}
    assert b.verdicts(engine, b.pod("higher", extra={MEMORY: 1}, priority=10)) == {"n": None}


def test_a_pod_is_steered_away_from_the_nominees_card():
    engine = with_a_nominee(10, holding(0, 6), holding(1, 3))
    low = parse_pod(b.pod("low", extra={MEMORY: 8}))
    assert engine.fits(low, 1)
    assert engine.annotations(low, engine.cluster.nodes.get("n"))[INDEX] == "1"


def test_a_second_preemptor_evicts_only_for_its_own_card():
    engine = with_a_nominee(16, holding(1, 8, name="kept", priority=2), holding(1, 8, name="goes"))
    candidate = best_candidate(engine, asking(8, priority=9), 1)
    assert [victim.name for victim in candidate.victims] == ["goes"]


def test_packing_keeps_the_gaps_that_the_pods_seen_so_far_can_use():
    def choice(usual):
        nodes = [machine("nine", cards=1), machine("seven", cards=1)]
        pods = [holding(0, 7, on="nine"), holding(0, 9, on="seven")]
        cluster = Cluster(RULES, nodes, pods)
        for _ in range(16):
            cluster.scores(asking(usual))
        return cluster.place(asking(2)).node_name

    assert (choice(usual=7), choice(usual=9)) == ("nine", "seven")


def test_packing_does_not_strand_cards_on_a_node_without_cpu():
    cluster = Cluster(RULES, [machine("lean", cpu=8), machine("ample", cpu=32)])
    assert cluster.place(asking(16, cpu=8)).node_name == "ample"


@pytest.mark.parametrize("seed", range(3))
def test_no_card_is_overbooked_through_churn_and_restarts(seed):
    chance, placed = random.Random(seed), []
    nodes = [machine(f"n{n}", cards=chance.choice([1, 2, 4])) for n in range(6)]
    for step in range(300):
        if step % 50 == 0:
            cluster = Cluster(RULES, nodes, placed)
        new = asking(cards=2) if chance.random() < 0.1 else asking(chance.randint(1, 16))
        used = Counter({(n.name, str(c)): 0 for n in nodes for c in range(n.allocatable[COUNT])})
        for old in placed:
            for card in old.annotations[INDEX].split(","):
                used[old.node_name, card] += old.requests[MEMORY] or 16
        assert max(used.values()) <= 16
        result = cluster.place(new)
        if new.requests[MEMORY]:
            assert bool(result) == (min(used.values()) + new.requests[MEMORY] <= 16)
        placed += [result] if result else []
        if placed and chance.random() < 0.4:
            cluster.remove(placed.pop(chance.randrange(len(placed))))
