"""Shared GPUs behind the real 1.34 scheduler. There is no device plugin, and no GPU."""

from collections import Counter

import pytest

from extender.gpu.cards import COUNT, MEMORY, PREFIX
from extender.gpu.fit import REASON_NO_ROOM
from tests import builders as b
from tests.live.extender import Extender, node_of, placements, refusal, scheduling, settled
from tests.live.process import wait_for

INDEX = f"{PREFIX}IDX"


def machine(name, cards):
    return b.node(name, extra={COUNT: str(cards), MEMORY: str(16 * cards)})


def asking(name, memory, **fields):
    return b.pod(name, extra={MEMORY: memory}, **fields)


def card_of(pod):
    return pod["spec"]["nodeName"], pod["metadata"]["annotations"][INDEX]


@pytest.mark.parametrize("mode", ["advise", "decide"])
def test_a_burst_across_a_crash_overbooks_no_card(plane, mode):
    # A card takes two pods of 6, though a node's total would take ten on its four cards.
    plane.create_all([machine(f"n{n}", cards=4) for n in range(10)])
    with scheduling(plane, mode) as first:
        plane.create_all([asking(f"early-{n}", 6) for n in range(10)])
        wait_for(lambda: any(placements(plane).values()))
        for number in range(80):
            plane.create(asking(f"p{number}", 6))
            if number == 30:
                first.stop()
        assert 0 < sum(map(bool, placements(plane).values())) < 80
        with Extender(plane.directory, "--kubeconfig", plane.kubeconfig, port=first.port):
            bound, refused = settled(plane, f"10 {REASON_NO_ROOM}")
    assert Counter(map(card_of, bound)) == {(f"n{n}", c): 2 for n in range(10) for c in "0123"}
    assert len(refused) == 10


def test_a_pod_preempts_for_a_card_which_is_then_held_for_it(plane):
    plane.create_all([machine("n", cards=2), *map(b.priority_class, (1, 2, 100))])
    for name, card, rank in [("victim", "0", 1), ("senior", "1", 2)]:
        fields = {"priorityClassName": f"p{rank}", "terminationGracePeriodSeconds": 600}
        plane.create(asking(name, 7, on="n", meta={"annotations": {INDEX: card}}, **fields))
    with scheduling(plane, "decide"):
        plane.create(asking("urgent", 12, priorityClassName="p100"))
        wait_for(lambda: "deletionTimestamp" in plane.get("Pod", "victim")["metadata"])
        plane.create(asking("rival", 6))
        wait_for(lambda: REASON_NO_ROOM in refusal(plane.get("Pod", "rival")))
        assert placements(plane)["urgent"] is None  # A terminating pod still holds its card.
        plane.delete("Pod", "victim")  # The kubelet's part.
        node_of(plane, "urgent")
        node_of(plane, "rival")
    pods = {pod["metadata"]["name"]: pod for pod in plane.list("Pod")}
    assert {name: card_of(pod)[1] for name, pod in pods.items()} == {
        "urgent": "0",
        "senior": "1",
        "rival": "1",
    }
    assert "deletionTimestamp" not in pods["senior"]["metadata"]
