import asyncio

from extender.actions.callers import Mode
from extender.kube.errors import ApiError
from tests import builders as b
from tests.virtual_time import in_virtual_time
from tests.webhook.support import LEAVING, REFUSED, Rig

CALLER = b.pod("caller", priority=100)


def born(name, second, **fields):
    return b.pod(name, meta={"creationTimestamp": f"2026-01-01T00:00:{second:02}Z"}, **fields)


def bound(rig):
    return [name for name, _ in rig.written("bind")]


@in_virtual_time
async def test_pods_go_by_priority_and_then_by_age_and_the_first_is_left_to_the_scheduler():
    pods = [
        born("young", 9),
        born("old", 1),
        born("high", 5, priority=1),
        born("top", 7, priority=2),
    ]
    rig = Rig(b.node("a"), *pods)
    assert (await rig.filter(CALLER, ahead=True)).names == ["a"]
    assert bound(rig) == ["high", "old", "young"]
    assert (await rig.filter(pods[-1], ahead=True)).names == ["a"]


@in_virtual_time
async def test_a_pod_that_arrives_alone_waits_for_nothing():
    rig, clock = Rig(b.node("a"), CALLER), asyncio.get_running_loop().time
    started = clock()
    await rig.filter(CALLER, ahead=True)
    assert clock() - started < 0.002


@in_virtual_time
async def test_the_answer_comes_in_time_however_slow_the_api_server_is():
    rig = Rig(b.node("a"), *(b.pod(f"p{i}") for i in range(100)))
    rig.backend.delay, clock = 8, asyncio.get_running_loop().time
    started = clock()
    await rig.filter(CALLER, ahead=True)
    assert clock() - started < 4


@in_virtual_time
async def test_no_pod_goes_ahead_of_a_more_important_one_that_only_the_scheduler_can_place():
    waiting = b.pod("db", priority=5, volumes=b.mounts("data"))
    storage = [b.storage_class("fast", "csi.test"), b.claim("data", storage_class="fast")]
    rig = Rig(b.node("a"), *storage, waiting, *(b.pod(f"p{i}") for i in range(3)))
    await rig.filter(CALLER, ahead=True)
    assert bound(rig) == []
    await rig.filter(waiting, ahead=True)
    assert bound(rig) == ["p1", "p2"]


@in_virtual_time
async def test_terminating_gated_and_foreign_pods_are_not_placed():
    gated = b.pod("gated", schedulingGates=[{"name": "quota"}])
    pods = [gated, b.pod("leaving", meta=LEAVING), b.pod("foreign", schedulerName="another")]
    rig = Rig(b.node("a"), *pods)
    await rig.filter(CALLER, ahead=True)
    assert (bound(rig), list(rig.held())) == ([], ["caller"])


@in_virtual_time
async def test_a_call_about_a_pod_that_we_bound_gets_its_node_and_the_scheduler_announces_it():
    pods = [b.pod(f"p{i}") for i in range(3)]
    rig = Rig(b.node("a"), b.node("b"), *pods)
    await rig.filter(CALLER, ahead=True)
    node = dict(rig.written("bind"))["p1"]
    assert (await rig.filter(pods[1])).names == [node]
    await rig.bind("p1", node)
    await asyncio.sleep(2)
    assert bound(rig) == ["p1", "p2"]
    assert rig.written("event") == [("p2", "Scheduled")]


@in_virtual_time
async def test_a_failed_binding_frees_the_room_and_is_not_announced():
    rig = Rig(b.node("a"), b.pod("p0"), b.pod("p1"))
    rig.backend.faults["bind", "p1"] = ApiError(403, "denied by a webhook")
    await rig.filter(CALLER, ahead=True)
    await asyncio.sleep(2)
    assert "p1" not in rig.held()
    assert rig.written("event") == []


@in_virtual_time
async def test_a_false_condition_on_a_bound_pod_is_repaired():
    rig = Rig(b.node("a"))
    await rig.filter(CALLER, ahead=True)
    rig.see(b.pod("ours", on="a", status=REFUSED))
    rig.see(b.pod("foreign", on="a", status=REFUSED, schedulerName="another"))
    await asyncio.sleep(1)
    assert rig.written("repair") == [("ours",)]


@in_virtual_time
async def test_without_a_volume_rule_claims_are_left_to_the_scheduler_and_pin_nothing():
    db = b.pod("db", volumes=b.mounts("data"))
    storage = [b.volume("disk"), b.claim("data", "disk")]
    rig = Rig(b.node("a"), b.node("b"), *storage, db, predicates=["PodFitsResources"])
    await rig.filter(CALLER, ahead=True)
    assert "db" not in rig.held()
    assert (await rig.filter(db, Mode.ADVISE)).names == ["a", "b"]
