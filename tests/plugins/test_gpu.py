import random
import time
from collections import Counter

import pytest

from extender.engine.pipeline import Engine
from extender.engine.preemption import best_candidate
from extender.feed.trimming import trim
from extender.gpu import SharedGpuFits, SharedGpuPacking, fit
from extender.gpu.cards import COUNT, MEMORY, PREFIX
from extender.gpu.fit import REASON_NO_CARDS, REASON_NO_ROOM, REASON_NO_WHOLE_CARDS
from extender.gpu.gaps import Gaps
from extender.model.node import parse_node
from extender.model.pod import parse_pod
from extender.model.receipt import with_receipt
from extender.policy.plugins import load_plugins
from extender.testing import Cluster, node, pod
from extender.whatif.explanation import explain
from tests import builders as b

INDEX = f"{PREFIX}IDX"
RULES = [SharedGpuFits, SharedGpuPacking]
CUSTOM_PLUGIN = {"SharedGpuFits": {"plugin": "custom"}}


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
    cluster = Cluster(RULES, [machine(cards=3)], placed, arguments=CUSTOM_PLUGIN)
    assert (cluster.reasons(new)["n"] or cluster.place(new).annotations[INDEX]) == outcome


@pytest.mark.parametrize("cards", [0, 17, 10**9])
def test_a_node_without_a_credible_card_count_takes_no_gpu_pod(cards):
    cluster = Cluster(RULES, [node("n", allocatable={MEMORY: 16, COUNT: cards})])
    assert cluster.reasons(asking(1)) == {"n": REASON_NO_CARDS}


@pytest.mark.parametrize("resource", [MEMORY, COUNT])
def test_a_node_with_an_unhealthy_card_takes_no_gpu_pod_and_evicts_for_none(resource):
    raw = b.node("n", extra={COUNT: "2", MEMORY: "32"})
    healthy = raw["status"]["capacity"]
    raw["status"]["allocatable"] = healthy | {resource: str(int(healthy[resource]) // 2)}
    cluster = Cluster(RULES, [parse_node(raw)], [holding(0, 4)])
    for memory in (4, 12):
        assert cluster.reasons(asking(memory)) == {"n": fit.REASON_UNHEALTHY}
        assert cluster.victims(asking(memory, priority=9)) == []
    assert cluster.place(pod(requests={"cpu": 1}))


def of_containers(*amounts, init=(), **init_fields):
    def containers(kind, amounts, **fields):
        return [
            b.container(f"{kind}{n}", {MEMORY: str(a)}, **fields) for n, a in enumerate(amounts)
        ]

    spec = {"containers": containers("c", amounts), "priority": 9}
    return parse_pod(b.pod("p", initContainers=containers("i", init, **init_fields), **spec))


UNSERVED = {
    "two containers": (of_containers(2, 2), fit.REASON_SEVERAL_CONTAINERS),
    "an init container": (of_containers(4, init=[4]), fit.REASON_INIT_CONTAINER),
    "a sidecar": (of_containers(0, init=[4], restartPolicy="Always"), fit.REASON_INIT_CONTAINER),
    "several cards": (asking(32, cards=2, priority=9), fit.REASON_WHOLE_CARDS),
    "a card without memory": (asking(cards=1, priority=9), fit.REASON_WHOLE_CARDS),
}


@pytest.mark.parametrize(("new", "reason"), UNSERVED.values(), ids=UNSERVED)
def test_what_gpushare_cannot_serve_needs_another_plugin(new, reason):
    cluster = Cluster(RULES, [machine(cards=3)], [holding(0, 4)])
    # An equal amount in one container is asked about first: its cached answer must not be used.
    assert cluster.reasons(of_containers(4, 0, init=[0])) == {"n": None}
    assert (cluster.reasons(new), cluster.victims(new)) == ({"n": reason}, [])
    assert Cluster(RULES, [machine()], arguments=CUSTOM_PLUGIN).place(new)


def test_other_pods_are_left_alone_until_a_gpu_is_shared():
    cluster = Cluster(RULES, [machine(), node("plain")], [holding(0, 16), holding(1, 16)])
    assert cluster.scores(pod()) == {"n": 0, "plain": 0}
    assert cluster.place(pod()).annotations == {}


def test_preemption_frees_one_card_and_no_more_of_it_than_is_needed():
    sizes = {"a": (0, 8, 3), "b": (0, 8, 1), "c": (1, 12, 4), "d": (1, 4, 0)}
    pods = [holding(c, size, name=name, priority=p) for name, (c, size, p) in sizes.items()]
    cluster = Cluster(RULES, [machine()], pods, arguments=CUSTOM_PLUGIN)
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


def with_gaps_of_nine_and_seven(usual):
    """An engine that has placed 16 pods of the usual size, all gone since."""
    engine = b.engine_of(
        *(b.node(name, extra={COUNT: "1", MEMORY: "16"}) for name in ("nine", "seven")),
        b.pod("a", extra={MEMORY: 7}, on="nine", meta={"annotations": {INDEX: "0"}}),
        b.pod("b", extra={MEMORY: 9}, on="seven", meta={"annotations": {INDEX: "0"}}),
        registry=load_plugins(),
    )
    for number in range(16):
        earlier = asking(usual, name=f"earlier-{number}")
        assert b.place(engine, earlier)
        engine.cluster.set_pod(earlier.uid, None)
    return engine


@pytest.mark.parametrize(("usual", "chosen"), [(7, "nine"), (9, "seven")])
def test_packing_keeps_the_gaps_that_the_pods_placed_so_far_can_use(usual, chosen):
    assert b.place(with_gaps_of_nine_and_seven(usual), asking(2)) == chosen


def test_explaining_teaches_the_packer_nothing():
    engine = with_gaps_of_nine_and_seven(usual=9)
    before = b.totals(engine, b.pod("next", extra={MEMORY: 2}))
    for _ in range(64):  # Placing these would turn the choice around.
        assert explain(engine.cluster, engine.policy, asking(7)).fits
    assert b.totals(engine, b.pod("next", extra={MEMORY: 2})) == before
    assert b.place(engine, asking(2)) == "seven"


@pytest.mark.parametrize("unit", [1, 1024, 1 << 30])
def test_a_gap_is_judged_by_what_would_be_left_of_it_in_any_unit(unit):
    gaps = Gaps(16 * unit, {6 * unit: 0.5, 4 * unit: 0.5})
    left = [16 * gaps.left_empty(gap * unit) for gap in (0, 3, 4, 5, 7, 10, 16)]
    assert left == pytest.approx([0, 3, 0, 1, 1, 0, 0], abs=1e-6)


def test_a_pod_without_a_gpu_keeps_off_the_cpu_that_idle_cards_need():
    nodes = [machine("idle", cpu=20), machine("busy", cards=1, cpu=24), node("plain")]
    cluster = Cluster(RULES, nodes, [holding(0, 16, on="idle")])
    cluster.remove(cluster.place(asking(16, cpu=8)))
    scores = cluster.scores(pod(requests={"cpu": 16}))
    assert scores["idle"] < scores["busy"] == scores["plain"]


def test_packing_does_not_strand_cards_on_a_node_without_cpu():
    cluster = Cluster(RULES, [machine("lean", cpu=8), machine("ample", cpu=32)])
    assert cluster.place(asking(16, cpu=8)).node_name == "ample"


@pytest.mark.parametrize("seed", range(3))
def test_no_card_is_overbooked_through_churn_and_restarts(seed):
    chance, placed = random.Random(seed), []
    nodes = [machine(f"n{n}", cards=chance.choice([1, 2, 4])) for n in range(6)]
    for step in range(300):
        if step % 50 == 0:
            cluster = Cluster(RULES, nodes, placed, arguments=CUSTOM_PLUGIN)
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


def bound(uid, annotations):
    return b.pod("p", on="n", meta={"uid": uid, "annotations": annotations})


@pytest.mark.parametrize("seed", range(5))
def test_whatever_a_rule_wrote_outlasts_a_copied_manifest_and_a_snapshot(seed):
    chance = random.Random(seed)

    def written():
        keys = chance.sample([INDEX, "example.com/seat", "slot"], chance.randint(1, 3))
        return {key: "".join(chance.choices('0,"\\\né{', k=chance.randint(0, 6))) for key in keys}

    given = written()
    copied = with_receipt("original", written()) | {"note": "the user's own"}
    edited = bound("copy", with_receipt("copy", given) | copied)
    assert parse_pod(edited).annotations == parse_pod(trim(edited)).annotations == copied | given


@pytest.mark.parametrize("damage", ["", "[]", '{"a": 1}', "[" * 10_000], ids=range(4))
def test_a_damaged_receipt_leaves_the_annotations_as_they_are(damage):
    annotations = dict.fromkeys(with_receipt("u", {INDEX: "0"}), damage) | {INDEX: "1"}
    assert parse_pod(bound("u", annotations)).annotations == annotations
