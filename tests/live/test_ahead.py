"""Placing ahead behind the real scheduler: users must see what they would see without it."""

from collections import Counter

from tests import builders as b
from tests.live.extender import (
    Extender,
    metric,
    node_of,
    placements,
    printed_config,
    scheduling,
    settled,
)
from tests.live.process import wait_for

PLACED_AHEAD = "extender_placed_ahead_total"


def bound(plane):
    return {name for name, node in placements(plane).items() if node}


def scheduled_conditions(plane):
    conditions = (c for pod in plane.list("Pod") for c in pod["status"].get("conditions", []))
    return Counter(c["status"] for c in conditions if c["type"] == "PodScheduled")


def test_each_pod_of_a_backlog_gets_one_event_and_a_true_condition(plane):
    plane.create_all([b.node(f"n{i}") for i in range(20)])
    plane.create_all([b.pod(f"p{i}") for i in range(300)])

    def events():
        announced = [e for e in plane.list("Event", "default") if e["reason"] == "Scheduled"]
        return Counter(event["involvedObject"]["name"] for event in announced)

    with scheduling(plane, "decide") as extender:
        wait_for(lambda: len(events()) == 300, interval=0.5)
        wait_for(lambda: scheduled_conditions(plane) == {"True": 300}, interval=0.5)
        assert metric(extender, PLACED_AHEAD) > 200
    assert set(events().values()) == {1}


def test_the_most_important_pods_get_the_room_and_none_is_evicted(plane):
    plane.create_all([b.node(f"n{i}", cpu=4) for i in range(10)])
    plane.create_all([b.priority_class(value) for value in (1, 2, 3)])
    plane.create_all(
        [b.pod(f"p{i % 3 + 1}-{i}", cpu=1, priorityClassName=f"p{i % 3 + 1}") for i in range(90)]
    )
    with scheduling(plane, "decide") as extender:
        settled(plane, "Insufficient cpu")
        assert metric(extender, "extender_evictions_total") == 0
    assert Counter(name[:2] for name in bound(plane)) == {"p3": 30, "p2": 10}


def test_pods_that_are_not_ours_to_place_are_left_alone(plane):
    plane.create_all(
        [b.node("n"), b.storage_class("local"), b.claim("data", storage_class="local")]
    )
    others = [
        b.pod("foreign", schedulerName="another"),
        b.pod("gated", schedulingGates=[{"name": "example.com/quota"}]),
        b.pod("no-volume", volumes=b.mounts("data")),
        b.pod("no-device", resourceClaims=[{"name": "gpu", "resourceClaimName": "missing"}]),
    ]
    plane.create_all([*others, *(b.pod(f"p{i}") for i in range(30))])
    version = plane.get("Pod", "foreign")["metadata"]["resourceVersion"]
    with scheduling(plane, "decide") as extender:
        wait_for(lambda: len(bound(plane)) >= 30, interval=0.2)
        plane.create(b.pod("last"))
        node_of(plane, "last")
        assert metric(extender, PLACED_AHEAD) > 0
    assert bound(plane) == {"last", *(f"p{i}" for i in range(30))}
    assert plane.get("Pod", "foreign")["metadata"]["resourceVersion"] == version


def test_a_pod_placed_ahead_goes_where_its_volume_is(plane):
    plane.create_all([b.node(f"n{i}") for i in range(20)])
    for i in range(20):
        plane.create_all([b.volume(f"v{i}", on=f"n{19 - i}"), b.claim(f"c{i}", f"v{i}")])
    plane.create_all([b.pod(f"p{i}", volumes=b.mounts(f"c{i}")) for i in range(20)])
    with scheduling(plane, "decide") as extender:
        wait_for(lambda: len(bound(plane)) == 20, interval=0.2)
        assert metric(extender, PLACED_AHEAD) > 0
    assert placements(plane) == {f"p{i}": f"n{19 - i}" for i in range(20)}


def test_a_standby_and_a_configuration_without_placing_ahead_bind_nothing_unasked(plane):
    plane.create_all([b.node("n"), *(b.pod(f"p{i}") for i in range(30))])
    arguments = plane.directory, "--kubeconfig", plane.kubeconfig
    with Extender(*arguments) as working, Extender(*arguments) as standby:
        config = printed_config(working.url, "--mode", "decide", "--no-place-ahead")
        with plane.scheduler(config=config):
            wait_for(lambda: len(bound(plane)) == 30, interval=0.2)
        assert (metric(working, PLACED_AHEAD), metric(standby, PLACED_AHEAD)) == (0, 0)
