"""Shared GPUs behind the real 1.34 scheduler. There is no device plugin, and no GPU."""

import re
import subprocess
from collections import Counter

import orjson
import pytest

from extender.gpu.cards import COUNT, MEMORY, PREFIX
from extender.gpu.fit import REASON_NO_ROOM, REASON_SEVERAL_CONTAINERS, REASON_UNHEALTHY
from extender.model.gang import MIN_MEMBERS
from tests import builders as b
from tests.live import binaries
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


def test_a_manifest_copied_from_another_pod_moves_no_charge_even_across_a_restart(plane):
    def apply(manifest):
        command = [binaries.kubectl(), f"--kubeconfig={plane.kubeconfig}"]
        command += [f"--cache-dir={plane.directory}", "apply", "--validate=false", "-f", "-"]
        subprocess.run(command, input=orjson.dumps(manifest), check=True, capture_output=True)

    def is_refused(name):
        plane.create(asking(name, 8))
        bound, _ = settled(plane, REASON_NO_ROOM)
        return name not in [pod["metadata"]["name"] for pod in bound]

    plane.create(machine("n", cards=3))
    # Without a receipt, as version 0.1.0 bound it.
    plane.create(asking("older", 12, on="n", meta={"annotations": {INDEX: "2"}}))
    with scheduling(plane, "decide") as first:
        plane.create(asking("original", 12))
        node_of(plane, "original")
        copied = plane.get("Pod", "original")["metadata"]["annotations"]
        apply(copy := asking("copy", 12, meta={"annotations": copied}))
        node_of(plane, "copy")
        assert card_of(plane.get("Pod", "copy")) == ("n", "1")
        apply(copy)
        assert card_of(plane.get("Pod", "copy")) == ("n", "0")
        assert is_refused("before")
        first.stop()
        with Extender(plane.directory, "--kubeconfig", plane.kubeconfig, port=first.port):
            assert is_refused("after")


def test_no_pod_is_bound_that_the_device_plugin_might_give_a_bad_card_or_none(plane):
    sick = machine("n", cards=2)
    sick["status"]["allocatable"] = sick["status"]["capacity"] | {MEMORY: "16"}
    plane.create(sick)
    pair = b.pod("pair", containers=[b.container(name, {MEMORY: "2"}) for name in "ab"])
    with scheduling(plane, "decide"):
        plane.create_all([asking("small", 4), asking("large", 12), pair])
        reasons = {"small": REASON_UNHEALTHY, "large": REASON_UNHEALTHY}
        reasons["pair"] = REASON_SEVERAL_CONTAINERS
        wait_for(lambda: all(why in refusal(plane.get("Pod", n)) for n, why in reasons.items()))
        healed = plane.get("Node", "n")
        healed["status"]["allocatable"] = healed["status"]["capacity"]
        plane.request("PUT", "/api/v1/nodes/n/status", healed)
        assert node_of(plane, "small") == node_of(plane, "large") == "n"
    assert plane.get("Pod", "large")["metadata"]["annotations"][f"{PREFIX}DEV"] == "16"
    assert placements(plane)["pair"] is None


@pytest.mark.parametrize("way", ["advise", "ahead", "gang"])
def test_equal_pods_reach_their_node_in_the_order_that_the_device_plugin_serves(plane, proxy, way):
    # The plugin gives each arrival the card of the waiting pod with the oldest ASSUME_TIME.
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "1", "controller": True}
    gang = {"annotations": {MIN_MEMBERS: "6"}, "ownerReferences": [owner]} if way == "gang" else {}
    plane.create_all([machine("n", cards=6), *(asking(f"p{n}", 12, meta=gang) for n in range(6))])
    proxy.delay_request("/binding", 0.6, times=1)
    proxy.answer("/binding", 429, times=1)
    proxy.delay_request("/binding", 0.3, times=1)
    mode = "advise" if way == "advise" else "decide"
    with scheduling(plane, mode, kubeconfig=proxy.kubeconfig) as extender:
        wait_for(lambda: all(placements(plane).values()))
        ahead = re.search(r"^\w+placed_ahead_total (.+)", extender.http.get("/metrics").text, re.M)
    assert bool(float(ahead[1])) == (mode == "decide")
    pods = sorted(plane.list("Pod"), key=lambda pod: int(pod["metadata"]["resourceVersion"]))
    times = [int(pod["metadata"]["annotations"][f"{PREFIX}ASSUME_TIME"]) for pod in pods]
    assert times == sorted(set(times))
    assert sorted(map(card_of, pods)) == [("n", card) for card in "012345"]
