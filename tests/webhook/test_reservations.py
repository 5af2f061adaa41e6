import asyncio

import pytest

from extender.actions import binder
from extender.actions.backend import Failure
from extender.kube.errors import ApiError, Unreachable
from extender.webhook import bind_order
from extender.webhook.scheduler import Mode
from tests import builders as b
from tests.webhook.support import Rig, in_event_loop

WEB, RIVAL = b.pod("web", cpu=4), b.pod("rival", cpu=4)


@in_event_loop
async def test_decide_reserves_and_a_new_filter_replaces_the_reservation():
    rig = Rig(b.node("a"), b.node("b"))
    assert (await rig.filter(WEB, names=["a"])).names == ["a"]
    assert (await rig.filter(RIVAL, names=["a"])).failed == {"a": "Insufficient cpu"}
    assert (await rig.filter(WEB, names=["b"])).names == ["b"]
    assert (await rig.filter(RIVAL)).names == ["a"]


@in_event_loop
async def test_tied_nodes_take_turns():
    rig = Rig(b.node("a"), b.node("b"), b.node("c"), priorities=[])
    chosen = [(await rig.filter(b.pod(f"p{i}"))).names[0] for i in range(6)]
    assert "".join(chosen) == "abcabc"


@pytest.mark.parametrize(
    ("spec", "seconds"),
    [
        ({}, 30),
        ({"volumes": b.mounts("bound")}, 30),
        ({"volumes": b.mounts("waiting")}, 630),
        ({"resourceClaims": [{"name": "gpu"}]}, 630),
    ],
)
@in_event_loop
async def test_an_unclaimed_reservation_expires(clock, spec, seconds):
    claims = [b.claim("bound", "v"), b.volume("v"), b.claim("waiting", storage_class="late")]
    rig = Rig(b.node("a"), b.storage_class("late"), *claims)
    await rig.filter(b.pod("web", **spec))
    rig.ledger.expire(clock.now + seconds - 1)
    assert list(rig.ledger.cluster.pods) == ["default/web"]
    rig.ledger.expire(clock.now + seconds)
    assert not rig.ledger.cluster.pods


@in_event_loop
async def test_advise_reserves_only_for_a_pod_that_awaits_a_device():
    rig = Rig(b.node("a"), b.node("b", cpu=8))
    assert (await rig.filter(WEB, Mode.ADVISE)).names == ["a", "b"]
    assert not rig.ledger.reservations
    slow = b.pod("slow", cpu=1, resourceClaims=[{"name": "gpu"}])
    assert (await rig.filter(slow, Mode.ADVISE)).names == ["b"]
    assert rig.ledger.reservations["default/slow"].node == "b"


@in_event_loop
async def test_an_advise_filter_lets_the_last_pods_bind_arrive_first(monkeypatch):
    monkeypatch.setattr(bind_order, "MAX_WAIT", 600)
    rig = Rig(b.node("a"), b.node("b"), b.node("c"))
    # Until a bind has come through us, nothing is waited for.
    await rig.filter(b.pod("unbound"), Mode.ADVISE)
    await rig.filter(b.pod("first", cpu=4), Mode.ADVISE)
    await rig.bind("first", "c", Mode.ADVISE)

    await rig.filter(WEB, Mode.ADVISE)
    overtaking = asyncio.create_task(rig.filter(RIVAL, Mode.ADVISE))
    await asyncio.sleep(0.01)
    await rig.bind("web", "a", Mode.ADVISE)
    assert (await overtaking).names == ["b"]

    monkeypatch.setattr(bind_order, "MAX_WAIT", 0.001)
    assert (await rig.filter(b.pod("after-a-bind-that-never-came"), Mode.ADVISE)).names
    monkeypatch.setattr(bind_order, "MAX_WAIT", 600)
    assert (await rig.filter(b.pod("not-kept-waiting"), Mode.ADVISE)).names


@pytest.mark.parametrize(
    ("event", "error"),
    [
        (lambda rig: rig.see(b.pod("intruder", cpu=1, on="a")), "Insufficient cpu"),
        (lambda rig: rig.ledger.observe_node("a", None), "node a is not known"),
        (lambda rig: setattr(rig.backend, "unready", "gone stale"), "gone stale"),
    ],
)
@in_event_loop
async def test_bind_is_refused_if_the_reservation_no_longer_holds(event, error):
    rig = Rig(b.node("a"))
    await rig.filter(WEB)
    event(rig)
    with pytest.raises(Failure, match=error):
        await rig.bind("web", "a")
    assert (rig.ledger.reservations, rig.written("bind")) == ({}, [])


@in_event_loop
async def test_bind_repeated_while_in_flight_writes_once():
    rig = Rig(b.node("a"))
    await rig.filter(WEB)
    await asyncio.gather(rig.bind("web", "a"), rig.bind("web", "a"))
    assert rig.written("bind") == [("web", "a")]


@pytest.mark.parametrize(
    ("fault", "in_doubt"),
    [
        (Unreachable("timed out", sent=True), True),
        (ApiError(504, "gateway timeout"), True),
        (Unreachable("still queued", sent=False), False),
        (ApiError(409, "being deleted"), False),
        (ApiError(429, "slow down"), False),
    ],
)
@in_event_loop
async def test_a_write_that_may_yet_land_holds_its_room_until_it_cannot(clock, fault, in_doubt):
    rig = Rig(b.node("a"), WEB)
    rig.backend.faults["bind", "web"] = fault
    await rig.filter(WEB)
    with pytest.raises(Failure, match=str(fault)):
        await rig.bind("web", "a")
    if in_doubt:
        assert not (await rig.filter(RIVAL)).names
        with pytest.raises(Failure, match="not settled"):
            await rig.filter(WEB)
        assert rig.ledger.expire(clock.now + binder.WRITE_TIMEOUT) == []
        (overdue,) = rig.ledger.expire(clock.now + binder.DOUBT)
        await rig.scheduler.binder.settle(overdue, final=True)
    assert (await rig.filter(RIVAL)).names == ["a"]


@in_event_loop
async def test_a_pod_bound_and_deleted_while_the_watch_was_away_is_released(clock):
    rig = Rig(b.node("a"))
    await rig.filter(WEB)
    await rig.bind("web", "a")
    (overdue,) = rig.ledger.expire(clock.now + binder.CONFIRM_WITHIN)
    await rig.scheduler.binder.settle(overdue, final=True)
    assert not rig.ledger.cluster.pods
