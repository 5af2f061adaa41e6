import pytest

from extender.actions.backend import Failure
from extender.kube.errors import ApiError
from extender.webhook import waker
from extender.webhook.scheduler import Mode
from tests import builders as b
from tests.webhook.support import Rig, in_event_loop

WEB = b.pod("web", cpu=4)


@pytest.fixture(autouse=True)
def no_pause_between_wakes(monkeypatch):
    monkeypatch.setattr(waker, "BETWEEN_WAKES", 0)


async def woken(rig, clock, seconds=5):
    """The pods woken over the next seconds."""
    before = len(rig.written("wake"))
    for _ in range(seconds * 2):
        await rig.scheduler.waker.make_round()
        clock.now += 0.5
    return [name for (name,) in rig.written("wake")[before:]]


def full_node(*more):
    return Rig(b.node("a"), b.pod("holder", cpu=4, on="a"), WEB, *more)


@pytest.mark.parametrize("mode", Mode)
@in_event_loop
async def test_a_refused_pod_is_woken_once_when_it_would_fit_and_others_are_not(clock, mode):
    rig = full_node(b.pod("refused-by-another-process", cpu=1))
    await rig.filter(WEB, mode)
    assert await woken(rig, clock) == []
    rig.ledger.remove_pod("default/holder")
    assert await woken(rig, clock, 60) == ["web"]


@in_event_loop
async def test_a_pod_that_comes_back_by_itself_is_left_alone(clock):
    rig = full_node()
    await rig.filter(WEB, Mode.ADVISE)
    rig.ledger.remove_pod("default/holder")
    assert await woken(rig, clock, 1) == []
    await rig.filter(WEB, Mode.ADVISE)
    assert await woken(rig, clock) == []


@in_event_loop
async def test_an_expired_reservation_wakes_the_pod_that_it_kept_out(clock):
    rig = Rig(b.node("a"), WEB)
    await rig.filter(b.pod("abandoned", cpu=4))
    await rig.filter(WEB)
    assert await woken(rig, clock, 30) == []
    rig.ledger.expire(clock.now)
    assert await woken(rig, clock) == ["web"]


@in_event_loop
async def test_room_on_a_node_that_the_scheduler_withheld_wakes_nobody(clock):
    rig = full_node(b.node("withheld"))
    await rig.filter(WEB, Mode.ADVISE, ["a"])
    assert await woken(rig, clock) == []


@in_event_loop
async def test_an_error_is_made_good_once_the_cache_is_ready(clock):
    rig = Rig(b.node("a"), WEB)
    rig.backend.unready = "not synced"
    with pytest.raises(Failure, match="not synced"):
        await rig.filter(WEB)
    assert await woken(rig, clock) == []
    rig.backend.unready = None
    assert await woken(rig, clock) == ["web"]


@in_event_loop
async def test_a_pod_that_could_now_preempt_is_woken(clock):
    urgent = b.pod("urgent", cpu=4, priority=9)
    rig = Rig(
        b.node("a"), b.pod("peer", cpu=2, on="a", priority=9), b.pod("low", cpu=2, on="a"), urgent
    )
    await rig.filter(urgent)
    assert await woken(rig, clock) == []
    rig.ledger.remove_pod("default/peer")
    assert await woken(rig, clock) == ["urgent"]


@pytest.mark.parametrize(("status", "tries"), [(404, 1), (500, waker.MAX_FAILURES)])
@in_event_loop
async def test_a_wake_up_that_fails_is_given_up(clock, status, tries):
    rig = full_node()
    rig.backend.faults["wake", "web"] = ApiError(status, "no")
    await rig.filter(WEB)
    rig.ledger.remove_pod("default/holder")
    await woken(rig, clock, 600)
    assert rig.scheduler.waker.refusals["default/web"].wakes == tries


@in_event_loop
async def test_pods_that_are_bound_gone_or_never_seen_are_forgotten(clock):
    gone, unseen = b.pod("gone", cpu=4), b.pod("unseen", cpu=4)
    rig = full_node(gone)
    for pod in (WEB, gone, unseen):
        await rig.filter(pod)
    rig.see(b.pod("web", cpu=4, on="a"))
    rig.ledger.remove_pod("default/gone")
    assert await woken(rig, clock, 70) == []
    assert rig.scheduler.waker.refusals == {}
