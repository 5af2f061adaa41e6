import asyncio

import pytest

from extender.actions.backend import Failure
from extender.actions.callers import Mode
from extender.kube.errors import ApiError
from extender.model.gang import GROUP_LABEL, MIN_MEMBERS
from extender.model.node import parse_node
from extender.webhook import waker
from tests import builders as b
from tests.virtual_time import in_virtual_time
from tests.webhook.support import REFUSED, Rig

WEB = b.pod("web", cpu=4)


async def woken(rig, seconds=5):
    """The pods woken over the next seconds."""
    before = len(rig.written("wake"))
    await asyncio.sleep(seconds)
    return [name for (name,) in rig.written("wake")[before:]]


def full_node(*more):
    return Rig(b.node("a"), b.pod("holder", cpu=4, on="a"), WEB, *more)


@pytest.mark.parametrize("mode", Mode)
@in_virtual_time
async def test_a_refused_pod_is_woken_once_when_it_would_fit_and_others_are_not(mode):
    rig = full_node(b.pod("not-tried-yet", cpu=1))
    await rig.filter(WEB, mode)
    assert await woken(rig) == []
    rig.ledger.remove_pod("default/holder")
    assert await woken(rig, 60) == ["web"]


@in_virtual_time
async def test_a_pod_that_comes_back_by_itself_is_left_alone():
    rig = full_node()
    await rig.filter(WEB, Mode.ADVISE)
    rig.ledger.remove_pod("default/holder")
    assert await woken(rig, 1) == []
    await rig.filter(WEB, Mode.ADVISE)
    assert await woken(rig) == []


@in_virtual_time
async def test_an_expired_reservation_wakes_the_pod_that_it_kept_out():
    rig = Rig(b.node("a"), WEB)
    await rig.filter(b.pod("abandoned", cpu=4))
    await rig.filter(WEB)
    assert await woken(rig, 29) == []
    assert await woken(rig) == ["web"]


@in_virtual_time
async def test_room_on_a_node_that_the_scheduler_withheld_wakes_nobody():
    rig = full_node(b.node("withheld"))
    await rig.filter(WEB, Mode.ADVISE, ["a"])
    assert await woken(rig) == []


@in_virtual_time
async def test_an_error_is_made_good_once_the_cache_is_ready():
    rig = Rig(b.node("a"), WEB)
    rig.feed.unready = "not synced"
    with pytest.raises(Failure, match="not synced"):
        await rig.filter(WEB)
    assert await woken(rig) == []
    rig.feed.unready = None
    assert await woken(rig) == ["web"]


@in_virtual_time
async def test_a_pod_that_could_now_preempt_is_woken():
    urgent = b.pod("urgent", cpu=4, priority=9)
    rig = Rig(
        b.node("a"), b.pod("peer", cpu=2, on="a", priority=9), b.pod("low", cpu=2, on="a"), urgent
    )
    await rig.filter(urgent)
    assert await woken(rig) == []
    rig.ledger.remove_pod("default/peer")
    assert await woken(rig) == ["urgent"]


@in_virtual_time
async def test_a_wake_up_that_fails_is_made_again():
    rig = full_node()
    rig.backend.faults["wake", "web"] = ApiError(500, "no")
    await rig.filter(WEB)
    rig.ledger.remove_pod("default/holder")
    assert await woken(rig, 600) == []
    rig.backend.faults.clear()
    assert await woken(rig, 30) == ["web"]


@in_virtual_time
async def test_a_pod_refused_before_a_restart_is_woken_once_and_another_schedulers_never():
    theirs = b.pod("theirs", schedulerName="other", status=REFUSED)
    rig = Rig(b.node("a"), WEB | {"status": REFUSED}, theirs)
    assert await woken(rig, waker.STANDBY_GRACE - 1) == []
    assert await woken(rig, 600) == ["web"]


@in_virtual_time
async def test_a_new_node_in_a_withheld_nodes_slot_is_not_taken_for_withheld():
    rig = full_node(b.node("withheld"))
    await rig.filter(WEB, Mode.ADVISE, ["a"])
    rig.ledger.observe_node("withheld", None)
    rig.ledger.observe_node("new", parse_node(b.node("new")))
    assert await woken(rig) == ["web"]


@in_virtual_time
async def test_pods_that_are_bound_gone_or_never_seen_are_forgotten():
    gone, unseen = b.pod("gone", cpu=4), b.pod("unseen", cpu=4)
    rig = full_node(gone)
    for pod in (WEB, gone, unseen):
        await rig.filter(pod)
    rig.see(b.pod("web", cpu=4, on="a"))
    rig.ledger.remove_pod("default/gone")
    assert await woken(rig, 70) == []
    assert rig.scheduler.waiters.by_uid == {}


@in_virtual_time
async def test_an_early_member_is_woken_once_to_say_why_its_complete_gang_waits():
    marks = {"labels": {GROUP_LABEL: "train"}, "meta": {"annotations": {MIN_MEMBERS: "2"}}}
    early, late = (b.pod(name, cpu=4, **marks) for name in ("early", "late"))
    rig = Rig(b.node("a"), early)
    assert "fewer than 2 members" in (await rig.filter(early)).failed["a"]
    rig.see(late)
    await asyncio.sleep(3)
    assert "no room for 2 members" in (await rig.filter(early)).failed["a"]
    await asyncio.sleep(60)
    assert rig.written("wake") == [("early",)]
