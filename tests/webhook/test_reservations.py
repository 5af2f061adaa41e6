import asyncio

import pytest

from extender.actions.backend import Failure
from extender.actions.callers import Mode
from extender.feed.stores import stores_for
from extender.kube.errors import ApiError, Unreachable
from extender.ledger.reservations import WRITE_TIMEOUT
from extender.model.storage import SELECTED_NODE
from extender.webhook import bind_order
from tests import builders as b
from tests.virtual_time import in_virtual_time
from tests.webhook.support import REFUSED, Rig

WEB, RIVAL = b.pod("web", cpu=4), b.pod("rival", cpu=4)


def tied_to(node):
    claim = b.claim("provisioning", storage_class="late")
    claim["metadata"]["annotations"] = {SELECTED_NODE: node}
    return claim


@in_virtual_time
async def test_decide_reserves_and_a_new_filter_replaces_the_reservation():
    rig = Rig(b.node("a"), b.node("b"))
    assert (await rig.filter(WEB, names=["a"])).names == ["a"]
    assert (await rig.filter(RIVAL, names=["a"])).failed == {"a": "Insufficient cpu"}
    assert (await rig.filter(WEB, names=["b"])).names == ["b"]
    assert (await rig.filter(RIVAL)).names == ["a"]


@in_virtual_time
async def test_tied_nodes_take_turns():
    rig = Rig(b.node("a"), b.node("b"), b.node("c"), priorities=[])
    chosen = [(await rig.filter(b.pod(f"p{i}"))).names[0] for i in range(6)]
    assert "".join(chosen) == "abcabc"


@pytest.mark.parametrize(
    ("spec", "seconds"),
    [
        ({}, 30),
        ({"volumes": b.mounts("bound")}, 30),
        ({"volumes": b.mounts("waiting")}, 30),
        ({"volumes": b.mounts("provisioning")}, 630),
        ({"resourceClaims": [{"name": "gpu"}], "status": REFUSED}, 30),
        ({"resourceClaims": [{"name": "gpu"}]}, 630),
    ],
)
@in_virtual_time
async def test_an_unclaimed_reservation_expires(spec, seconds):
    claims = [b.claim("bound", "v"), b.volume("v"), b.claim("waiting", storage_class="late")]
    claims.append(tied_to("a"))
    rig = Rig(b.node("a"), b.storage_class("late"), *claims)
    rig.see(web := b.pod("web", **spec))
    await rig.filter(web)
    await asyncio.sleep(seconds - 1)
    assert list(rig.ledger.cluster.pods) == ["default/web"]
    await asyncio.sleep(2)
    assert not rig.ledger.cluster.pods


@in_virtual_time
async def test_advise_reserves_only_for_a_pod_that_awaits_a_device():
    rig = Rig(b.node("a"), b.node("b", cpu=8))
    assert (await rig.filter(WEB, Mode.ADVISE)).names == ["a", "b"]
    assert not rig.ledger.reservations
    slow = b.pod("slow", cpu=1, resourceClaims=[{"name": "gpu"}])
    assert (await rig.filter(slow, Mode.ADVISE)).names == ["b"]
    assert rig.ledger.reservations["default/slow"].node == "b"


@in_virtual_time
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
        (lambda rig: setattr(rig.feed, "unready", "gone stale"), "gone stale"),
    ],
)
@in_virtual_time
async def test_bind_is_refused_if_the_reservation_no_longer_holds(event, error):
    rig = Rig(b.node("a"))
    await rig.filter(WEB)
    event(rig)
    with pytest.raises(Failure, match=error):
        await rig.bind("web", "a")
    assert (rig.ledger.reservations, rig.written("bind")) == ({}, [])


@in_virtual_time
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
@in_virtual_time
async def test_a_write_that_may_yet_land_holds_its_room_until_it_cannot(fault, in_doubt):
    rig = Rig(b.node("a"), WEB)
    rig.backend.faults["bind", "web"] = fault
    await rig.filter(WEB)
    with pytest.raises(Failure, match=str(fault)):
        await rig.bind("web", "a")
    if in_doubt:
        assert not (await rig.filter(RIVAL)).names
        with pytest.raises(Failure, match="not settled"):
            await rig.filter(WEB)
        await asyncio.sleep(WRITE_TIMEOUT)
        assert rig.held() == {"web": "a"}
        await asyncio.sleep(3)
    assert (await rig.filter(RIVAL)).names == ["a"]


@in_virtual_time
async def test_a_pod_bound_and_deleted_while_the_watch_was_away_is_released():
    rig = Rig(b.node("a"))
    await rig.filter(WEB)
    await rig.bind("web", "a")
    await asyncio.sleep(31)
    assert not rig.ledger.cluster.pods


@pytest.mark.parametrize("mode", Mode)
@in_virtual_time
async def test_a_hold_ends_as_soon_as_the_provisioner_gives_up(mode):
    rig = Rig(b.node("a"), b.storage_class("late"), tied_to("a"), predicates=["PodFitsResources"])
    rig.see(db := b.pod("db", volumes=b.mounts("provisioning")))
    await rig.filter(db, mode)
    await asyncio.sleep(100)
    assert rig.held() == {"db": "a"}
    stores_for(rig.ledger)["PersistentVolumeClaim"].put(tied_to(""))
    await asyncio.sleep(1)
    assert rig.held() == {}


@in_virtual_time
async def test_a_slow_read_does_not_delay_another_expiry():
    rig = Rig(b.node("a"), b.node("b"))
    rig.backend.read_pod = lambda *_: asyncio.sleep(1000)
    await rig.filter(WEB, names=["a"])
    await rig.bind("web", "a")
    await asyncio.sleep(5)
    await rig.filter(RIVAL)
    await asyncio.sleep(31)
    assert rig.held() == {"web": "a"}


@in_virtual_time
async def test_bind_checks_again_after_a_change_on_another_node():
    zone = {"labels": {"zone": "z"}}
    rig = Rig(b.node("a", **zone), b.node("b", **zone))
    alone = b.away_from(b.term({"app": "db"}) | {"topologyKey": "zone"})
    await rig.filter(b.pod("web", affinity=alone), names=["a"])
    rig.see(b.pod("db", on="b", labels={"app": "db"}))
    with pytest.raises(Failure, match="anti-affinity"):
        await rig.bind("web", "a")


@in_virtual_time
async def test_a_throttled_bind_is_retried_only_while_the_scheduler_waits():
    rig = Rig(b.node("a"))
    rig.backend.faults["bind", "web"] = ApiError(429, "slow down", retry_after=1.5)
    await rig.filter(WEB)
    with pytest.raises(Failure, match="slow down"):
        await rig.bind("web", "a")
    assert len(rig.backend.tries) == 3


@in_virtual_time
async def test_no_room_is_held_for_long_for_a_pod_that_our_watch_never_shows():
    claim = b.claim("data", storage_class="fast")
    claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] = "a"
    rig = Rig(b.node("a"), b.storage_class("fast", "csi.test"), claim)
    await rig.filter(b.pod("deleted", volumes=b.mounts("data")))
    assert rig.held() == {"deleted": "a"}
    await asyncio.sleep(31)
    assert rig.held() == {}
