import random
from collections import Counter

import pytest

from extender.engine.decision import Plan
from extender.engine.gangs import SEARCHES_A_STEP, plan_gang, search_for_gang
from extender.engine.preemption import best_candidate
from extender.model.gang import GROUP_LABEL, MIN_MEMBERS, WITHIN
from extender.model.node import parse_node
from extender.model.pod import parse_pod
from tests import builders as b


def member(name, minimum, cpu=1, within="", **fields):
    notes = {MIN_MEMBERS: str(minimum)} | ({WITHIN: within} if within else {})
    labels = {GROUP_LABEL: "train"} | fields.pop("labels", {})
    return b.pod(name, cpu, labels=labels, meta={"annotations": notes}, **fields)


def planned(objects, members, **options):
    engine = b.engine_of(*objects)
    before = dict(engine.cluster.pods)
    plan = plan_gang(engine, list(map(parse_pod, members)), **options)
    assert engine.cluster.pods == before
    return plan


def nodes_in(plan):
    return {placement.pod.name: placement.node for placement in plan.placements}


def test_the_large_member_chooses_first():
    members = [member("small", 2, cpu=2), member("large", 2, cpu=4)]
    plan = planned([b.node("a", 4), b.node("b", 2)], members)
    assert nodes_in(plan) == {"large": "a", "small": "b"}


def test_a_member_may_need_another_beside_it():
    follower = member("follower", 2, cpu=2, affinity=b.near(b.term({"role": "chief"})))
    plan = planned(
        [b.node("a"), b.node("b")], [follower, member("chief", 2, labels={"role": "chief"})]
    )
    assert len(set(nodes_in(plan).values())) == 1


def test_members_beyond_the_minimum_are_placed_if_they_fit():
    assert len(planned([b.node("a", 3)], [member(f"m{i}", 2) for i in range(5)]).placements) == 3


def test_a_replacement_joins_the_running_members_in_their_zone():
    nodes = [b.node("a", 64, zone="east"), b.node("b", 1, zone="west")]
    running = member("m0", 2, within=b.ZONE, on="a")
    assert nodes_in(planned([*nodes, running], [member("m1", 2, within=b.ZONE)])) == {"m1": "a"}


@pytest.mark.parametrize("text", ["0", "-1", "two", "2.5", "", "9" * 5000])
def test_a_minimum_that_is_no_number_is_named(text):
    assert MIN_MEMBERS in planned([b.node("a")], [member("m", text)])


def test_kubernetes_own_pod_group_gives_the_minimum_and_the_domain():
    spec = {
        "schedulingPolicy": {"gang": {"minCount": 2}},
        "schedulingConstraints": {"topology": [{"key": b.ZONE}]},
    }
    meta = {"namespace": "default"}
    group = b.thing("scheduling.k8s.io/v1alpha2", "PodGroup", "train", meta=meta, spec=spec)
    members = [b.pod(f"m{i}", 4, schedulingGroup={"podGroupName": "train"}) for i in range(2)]
    nodes = [b.node("a", zone="east"), b.node("b", zone="west")]
    assert planned(nodes, members) == 'PodGroup.scheduling.k8s.io "train" not found'
    assert "fewer than 2 members" in planned([*nodes, group], members[:1])
    assert "no room for 2 members within one" in planned([*nodes, group], members)
    plan = planned([*nodes, b.node("c", zone="west"), group], members)
    assert set(nodes_in(plan).values()) == {"b", "c"}


def test_a_victim_that_would_take_its_gang_with_it_costs_the_whole_gang():
    running = [member(f"m{i}", 3, cpu=4, on=f"n{i}") for i in range(3)]
    loners = [b.pod(f"p{i}", 2, on="n3") for i in range(2)]
    engine = b.engine_of(*(b.node(f"n{i}") for i in range(4)), *running, *loners)
    urgent, nodes = parse_pod(b.pod("urgent", 4, priority=1)), engine.cluster.nodes

    def victims(among):
        return sorted(victim.name for victim in best_candidate(engine, urgent, among).victims)

    assert victims(nodes.present) == ["p0", "p1"]
    assert victims(nodes.bit("n0")) == ["m0", "m1", "m2"]


@pytest.mark.parametrize("seed", range(40))
def test_equal_members_start_exactly_when_one_zone_can_seat_them(seed):
    dice = random.Random(seed)
    size, cpu, preempt = dice.randint(2, 8), dice.randint(1, 3), dice.random() < 0.5
    objects, seats = [], Counter()
    for number in range(8):
        name, zone, used = f"n{number}", f"z{number % 3}", dice.randint(0, 6)
        ranks = [dice.choice([0, 9]) for _ in range(used)]
        objects += [b.node(name, 6, zone=zone)]
        objects += [b.pod(f"{name}-{i}", 1, on=name, priority=rank) for i, rank in enumerate(ranks)]
        seats[zone] += (6 - (ranks.count(9) if preempt else used)) // cpu
    members = [member(f"m{i}", size, cpu, b.ZONE, priority=5) for i in range(size)]
    plan = planned(objects, members, preempt=preempt)
    assert isinstance(plan, Plan) == (max(seats.values()) >= size)
    if isinstance(plan, Plan):
        assert len({int(node[1]) % 3 for node in nodes_in(plan).values()}) == 1
        assert len(plan.placements) == size
        assert all(victim.priority == 0 for victim in plan.victims)


def test_a_long_search_for_victims_leaves_the_cluster_as_it_was_between_its_steps():
    size = 3 * SEARCHES_A_STEP
    objects = [b.node(f"n{i}") for i in range(size + 1)]
    objects += [b.pod(f"low-{i}", 4, on=f"n{i}") for i in range(size + 1)]
    engine = b.engine_of(*objects)
    cluster = engine.cluster
    members = [parse_pod(member(f"m{i}", size, cpu=4, priority=5)) for i in range(size)]
    steps = search_for_gang(engine, members, {})
    before = dict(cluster.pods)
    assert (next(steps), cluster.pods) == (None, before)

    # Another node takes the slot of one that the search has not reached.
    late = SEARCHES_A_STEP + 5
    cluster.set_pod(f"default/low-{late}", None)
    cluster.set_node(f"n{late}", None)
    cluster.set_node("newcomer", parse_node(b.node("newcomer")))
    plan = [*steps][-1]
    assert set(nodes_in(plan).values()) == {f"n{i}" for i in range(size + 1) if i != late}
    assert len(plan.victims) == size
