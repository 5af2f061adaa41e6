import asyncio

import pytest

from extender.actions.backend import Failure
from extender.actions.callers import Mode
from extender.kube.errors import ApiError
from extender.ledger import nominations
from extender.model.gang import GROUP_LABEL, MIN_MEMBERS
from extender.model.node import parse_node
from extender.model.pod import parse_pod
from extender.webhook.placer import Placer
from tests import builders as b
from tests.virtual_time import in_virtual_time
from tests.webhook.support import LEAVING, Rig

URGENT = b.pod("urgent", cpu=4, priority=100)


def full_cluster(*more):
    placed = [b.pod("low", cpu=4, on="a", priority=1), b.pod("mid", cpu=4, on="b", priority=2)]
    return Rig(b.node("a"), b.node("b"), *placed, URGENT, *more)


def nominated_to(node):
    return URGENT | {"status": {"nominatedNodeName": node}}


async def review(rig, pod=URGENT, **proposed):
    uids = {node: [f"default/{name}" for name in names] for node, names in proposed.items()}
    accepted = await rig.scheduler.preempt(parse_pod(pod), uids)
    return {
        node: ([uid.removeprefix("default/") for uid in uids], violations)
        for node, (uids, violations) in accepted.items()
    }


@in_virtual_time
async def test_no_new_victims_until_the_watch_shows_the_old_ones_gone():
    rig = full_cluster()
    for _ in range(3):
        assert not (await rig.filter(URGENT)).names
    rig.see(b.pod("low", cpu=4, on="a", priority=1, meta=LEAVING))
    await asyncio.sleep(10 * nominations.PATIENCE)
    assert not (await rig.filter(URGENT)).names
    assert rig.written("evict") == [("low",)]

    rig.ledger.remove_pod("default/low")
    assert not (await rig.filter(b.pod("equal", cpu=1, priority=100), names=["a"])).names
    assert (await rig.filter(URGENT)).names == ["a"]


@in_virtual_time
async def test_a_higher_priority_may_take_the_room_and_the_pod_then_preempts_afresh():
    rig = full_cluster()
    await rig.filter(URGENT)
    rig.ledger.remove_pod("default/low")
    rig.see(top := b.pod("top", cpu=4, priority=101))
    assert (await rig.filter(top)).names == ["a"]
    await rig.filter(nominated_to("a"), names=["a"])
    await rig.filter(nominated_to("a"))
    assert rig.written("evict") == [("low",), ("mid",)]
    assert rig.written("nominate")[-1] == ("urgent", "b")


@in_virtual_time
async def test_the_try_of_the_nominated_node_alone_evicts_nothing_while_another_node_is_free():
    rig = full_cluster(b.node("free"))
    assert not (await rig.filter(nominated_to("a"), names=["a"])).names
    assert (await rig.filter(nominated_to("a"))).names == ["free"]
    assert rig.written("evict") == []


@in_virtual_time
async def test_a_nomination_that_leads_nowhere_is_withdrawn():
    rig = Rig(b.node("a"), b.node("b", cpu=1), b.pod("top", cpu=1, on="a", priority=101))
    rig.see(nominated_to("a"))
    assert not (await rig.filter(b.pod("small", cpu=2))).names
    await rig.filter(nominated_to("a"))
    await asyncio.sleep(1)
    assert rig.written("nominate") == [("urgent", "")]
    assert (await rig.filter(b.pod("small", cpu=2))).names == ["a"]


@in_virtual_time
async def test_lower_nominees_of_the_node_lose_their_nomination():
    rig = full_cluster(b.pod("hopeful", cpu=4, priority=50, status={"nominatedNodeName": "a"}))
    await rig.filter(URGENT)
    assert set(rig.written("nominate")) == {("urgent", "a"), ("hopeful", "")}
    assert list(rig.ledger.cluster.nominees) == ["default/urgent"]


@in_virtual_time
async def test_nothing_is_evicted_for_policy_never_or_while_a_node_is_unknown():
    never = b.pod("never", cpu=4, priority=100, preemptionPolicy="Never")
    rig = full_cluster(never)
    await rig.filter(never)
    await rig.filter(URGENT, names=["a", "b", "new"])
    assert await review(rig, never, a=["low"]) == {}
    assert rig.backend.writes == []


@in_virtual_time
async def test_a_victim_that_is_only_reserved_is_not_bound_afterwards():
    rig = Rig(b.node("a"), b.node("b"), URGENT)
    rig.see(low := b.pod("low", cpu=4))
    await asyncio.sleep(10)  # Until the node that is never offered is no longer new.
    await rig.filter(low, names=["a"])
    await rig.filter(URGENT, names=["a"])
    with pytest.raises(Failure, match="being preempted"):
        await rig.bind("low", "a")
    with pytest.raises(Failure, match="being preempted"):
        await rig.filter(low)
    assert (rig.written("evict"), rig.written("bind")) == ([("low",)], [])


@in_virtual_time
async def test_an_eviction_that_keeps_failing_is_given_up_and_tried_afresh():
    rig = full_cluster()
    rig.backend.faults["evict", "low"] = ApiError(500, "broken")
    await rig.filter(URGENT)
    await asyncio.sleep(10)
    assert rig.written("evict") == []
    last = rig.scheduler.history.of("default/urgent")[-1]
    assert (last.outcome, last.pod, last.message) == ("eviction failed", "default/low", "broken")
    rig.backend.faults.clear()
    await rig.filter(URGENT)
    assert rig.written("evict") == [("low",)]


@pytest.mark.parametrize(
    ("owner", "victim_meta", "evicted"),
    [
        ("default/urgent", LEAVING, []),
        ("default/urgent", {}, [("low",)]),
        ("copied", LEAVING, [("low",)]),
    ],
    ids=["victim leaving", "stopped before evicting", "another pod's annotation"],
)
@in_virtual_time
async def test_after_a_restart_the_annotation_says_whether_to_wait(owner, victim_meta, evicted):
    annotations = {nominations.ANNOTATION: f"{owner} b default/mid"}
    pod = b.pod("urgent", cpu=4, priority=100, meta={"annotations": annotations})
    rig = full_cluster(pod, b.pod("mid", cpu=4, on="b", priority=2, meta=victim_meta))
    await rig.filter(pod)
    assert rig.written("evict") == evicted


@in_virtual_time
async def test_the_preempt_verb_drops_nodes_adds_victims_and_recounts_budgets():
    rig = Rig(
        *(b.node(name) for name in ("as-is", "needs-more", "hopeless", "no-victims")),
        b.pod("p1", cpu=4, on="as-is", labels={"app": "db"}),
        b.pod("p2", cpu=4, on="needs-more"),
        b.pod("enemy", on="needs-more", priority=5, labels={"app": "enemy"}),
        b.pod("bystander", on="needs-more"),
        b.pod("p3", cpu=4, on="hopeless"),
        b.pod("strong-enemy", on="hopeless", priority=100, labels={"app": "enemy"}),
        b.budget("db", {"app": "db"}),
    )
    pod = b.pod("urgent", cpu=4, priority=100, affinity=b.away_from(b.term({"app": "enemy"})))
    proposed = {"as-is": ["p1"], "needs-more": ["p2"], "hopeless": ["p3"], "no-victims": []}
    assert await review(rig, pod, unknown=["p4"], **proposed) == {
        "as-is": (["p1"], 1),
        "needs-more": (["enemy", "p2"], 0),
    }
    assert len(rig.ledger.cluster.pods) == 6


@in_virtual_time
async def test_advise_gives_no_second_set_of_victims_and_keeps_the_nominated_node_resolvable():
    rig = full_cluster()
    both = {"a": (["low"], 0), "b": (["mid"], 0)}
    assert await review(rig, a=["low"], b=["mid"]) == both
    assert await review(rig, a=["low"], b=["mid"]) == both

    # The scheduler evicted on a, and has seen the victim go. We have not.
    filtered = await rig.filter(nominated_to("a"), Mode.ADVISE)
    assert (list(filtered.failed), list(filtered.unresolvable)) == (["a", "b"], ["b"])
    assert await review(rig, nominated_to("a"), b=["mid"]) == {}

    rig.ledger.remove_pod("default/low")
    assert not (await rig.filter(b.pod("small", cpu=1), Mode.ADVISE)).names
    assert (await rig.filter(URGENT, Mode.ADVISE)).names == ["a"]


@in_virtual_time
async def test_victims_that_the_scheduler_never_evicts_are_not_awaited_for_ever():
    rig = full_cluster()
    await review(rig, a=["low"])
    assert await review(rig, b=["mid"]) == {}
    await asyncio.sleep(nominations.PATIENCE + 1)
    assert await review(rig, b=["mid"]) == {"b": (["mid"], 0)}


@pytest.mark.parametrize(
    "late_news",
    [
        lambda rig: rig.ledger.remove_pod("default/mid"),
        lambda rig: rig.ledger.remove_pod("default/urgent"),
        lambda rig: rig.ledger.observe_node("new", parse_node(b.node("new"))),
        lambda rig: rig.ledger.observe_node("a", parse_node(b.node("a", unschedulable=True))),
        lambda rig: setattr(rig.feed, "unready", "gone stale"),
    ],
    ids=["room elsewhere", "preemptor deleted", "node added", "node cordoned", "watch lost"],
)
@in_virtual_time
async def test_nobody_is_evicted_on_a_view_that_was_behind(late_news):
    rig = full_cluster()
    rig.feed.behind.append(lambda: late_news(rig))
    await rig.filter(URGENT)
    assert (rig.backend.writes, rig.nominees()) == ([], {})


@in_virtual_time
async def test_advise_accepts_no_victims_for_a_pod_that_only_our_late_view_refused():
    rig = full_cluster()
    await rig.filter(URGENT, Mode.ADVISE, names=["b"])
    rig.feed.behind.append(lambda: rig.ledger.remove_pod("default/mid"))
    assert await review(rig, a=["low"]) == {}


@pytest.mark.parametrize("node", [None, b.node("a", unschedulable=True)], ids=["gone", "closed"])
@pytest.mark.parametrize("mode", Mode)
@in_virtual_time
async def test_a_pod_whose_nominated_node_is_lost_preempts_elsewhere(mode, node):
    rig = full_cluster()
    await (rig.filter(URGENT) if mode is Mode.DECIDE else review(rig, a=["low"]))
    rig.see(nominated_to("a"), b.pod("low", cpu=4, on="a", priority=1, meta=LEAVING))
    rig.ledger.observe_node("a", node and parse_node(node))
    if mode is Mode.DECIDE:
        await rig.filter(nominated_to("a"))
        assert rig.written("evict") == [("low",), ("mid",)]
    else:
        assert await review(rig, nominated_to("a"), b=["mid"]) == {"b": (["mid"], 0)}


@in_virtual_time
async def test_a_nominee_that_is_never_brought_back_loses_its_room_even_if_the_write_fails():
    rig = full_cluster()
    await rig.filter(URGENT)
    rig.see(nominated_to("a"))
    rig.ledger.remove_pod("default/low")
    rig.backend.faults["nominate", "urgent"] = ApiError(403, "no")
    await asyncio.sleep(nominations.PATIENCE + 2)
    for _ in range(10):
        rig.see(nominated_to("a"))
        assert rig.nominees() == {}
        await asyncio.sleep(10)
    rig.backend.faults.clear()
    await asyncio.sleep(6)
    assert rig.written("nominate")[-1] == ("urgent", "")


@pytest.mark.parametrize("victim", ["nobody", "default/low"])
@in_virtual_time
async def test_an_annotation_whose_victims_are_not_leaving_holds_nothing(victim):
    annotations = {nominations.ANNOTATION: f"default/urgent a {victim}"}
    rig = full_cluster()
    rig.see(b.pod("urgent", cpu=4, priority=100, meta={"annotations": annotations}))
    assert rig.nominees() == {}


@in_virtual_time
async def test_evictions_wait_as_the_server_asks_and_do_not_hold_up_binds():
    nodes = [b.node(f"n{i}") for i in range(100)]
    low = [b.pod(f"low{i}", cpu=4, on=f"n{i}") for i in range(100)]
    high = [b.pod(f"high{i}", cpu=4, priority=9) for i in range(100)]
    rig = Rig(*nodes, *low, *high, b.node("spare", cpu=1))
    rig.backend.delay = 1
    rig.backend.faults["evict", "low0"] = ApiError(429, "slow down", retry_after=7)
    for pod in high:
        await rig.filter(pod)
    await rig.filter(b.pod("plain", cpu=1))
    await rig.bind("plain", "spare")
    assert rig.written("evict") == []
    await asyncio.sleep(30)
    first, second, *_ = [at for at, *what in rig.backend.tries if what == ["evict", "low0"]]
    assert second - first >= 7
    assert len(rig.written("evict")) == 99


@in_virtual_time
async def test_nobody_is_evicted_while_a_node_that_the_scheduler_has_not_seen_has_room():
    rig = full_cluster(b.node("new"))
    await rig.filter(URGENT, names=["a", "b"])
    assert rig.written("evict") == []

    await asyncio.sleep(10)  # By now the scheduler has reasons of its own to leave it out.
    await rig.filter(URGENT, names=["a", "b"])
    assert rig.written("evict") == [("low",)]


@in_virtual_time
async def test_a_call_about_a_deleted_pod_holds_nothing():
    rig = full_cluster(b.node("free"))
    rig.ledger.remove_pod("default/urgent")
    with pytest.raises(Failure, match="has been deleted"):
        await rig.filter(nominated_to("a"))
    assert (rig.held(), rig.nominees()) == ({}, {})


@in_virtual_time
async def test_no_member_is_replaced_alone_while_its_gang_is_being_evicted():
    marks = {"labels": {GROUP_LABEL: "train"}, "meta": {"annotations": {MIN_MEMBERS: "2"}}}
    running = [b.pod(f"m{i}", cpu=2, on="a", **marks) for i in range(2)]
    rig = Rig(b.node("a"), b.node("small", cpu=2), *running, URGENT)
    await rig.filter(URGENT)
    rig.ledger.remove_pod("default/m0")
    refusal = await rig.filter(b.pod("replacement", cpu=2, **marks))
    assert set(refusal.failed.values()) == {'gang "train" is being preempted'}


@in_virtual_time
async def test_in_advise_mode_a_pod_is_woken_once_victims_that_we_refused_would_do():
    rig = full_cluster()
    await rig.filter(URGENT, Mode.ADVISE, names=["b"])
    rig.ledger.observe_node("a", parse_node(b.node("a", unschedulable=True)))
    assert await review(rig, a=["low"]) == {}
    rig.ledger.observe_node("a", parse_node(b.node("a")))
    await asyncio.sleep(3)
    assert rig.written("wake") == [("urgent",)]


@pytest.mark.parametrize("is_overtaken", [False, True])
@in_virtual_time
async def test_a_gang_evicts_only_if_its_whole_plan_still_holds(is_overtaken, monkeypatch):
    marks = {"labels": {GROUP_LABEL: "train"}, "meta": {"annotations": {MIN_MEMBERS: "2"}}}
    members = [b.pod(f"m{i}", cpu=4, priority=5, **marks) for i in range(2)]
    rig = full_cluster(*members)
    search, searches = Placer.search_for_gang, []

    def search_while_a_pod_is_bound(*args):
        yield from search(*args)
        searches.append(args)
        if is_overtaken and len(searches) == 2:
            rig.see(b.pod("bound-by-hand", cpu=1, on="a", priority=9))

    monkeypatch.setattr(Placer, "search_for_gang", search_while_a_pod_is_bound)
    await rig.filter(members[0])
    assert sorted(rig.written("evict")) == ([] if is_overtaken else [("low",), ("mid",)])


@in_virtual_time
async def test_a_reserved_pod_that_is_no_victim_is_bound_while_the_victims_leave():
    urgent, spared = b.pod("urgent", cpu=3, priority=100), b.pod("spared", cpu=1, priority=5)
    rig = Rig(b.node("a"), b.pod("low", cpu=3, on="a"), urgent, spared)
    await rig.filter(spared)
    await rig.filter(urgent)
    rig.ledger.observe_outside_change()
    await rig.bind("spared", "a")
    assert (rig.written("evict"), rig.written("bind")) == ([("low",)], [("spared", "a")])


@in_virtual_time
async def test_a_gang_that_has_lost_a_member_is_evicted_whole_through_an_outage():
    marks = {"labels": {GROUP_LABEL: "train"}, "meta": {"annotations": {MIN_MEMBERS: "2"}}}
    rig = Rig(b.node("a"), *(b.pod(f"m{i}", cpu=2, on="a", **marks) for i in range(2)), URGENT)
    rig.backend.faults["evict", "m1"] = ApiError(500, "broken")
    await rig.filter(URGENT)
    await asyncio.sleep(20)
    rig.backend.faults.clear()
    await asyncio.sleep(3)
    assert rig.written("evict") == [("m0",), ("m1",)]


@in_virtual_time
async def test_nobody_is_evicted_for_room_that_went_to_a_pod_which_our_watch_has_not_shown():
    rig = full_cluster(b.node("c"))
    replacement = b.pod("replacement", cpu=4, priority=100)
    assert (await rig.filter(replacement)).names == ["c"]
    await rig.filter(URGENT)
    assert rig.written("evict") == []

    rig.see(replacement)  # Had it replaced a pod, the watch would have shown that one's end first.
    await rig.filter(URGENT)
    assert rig.written("evict") == [("low",)]
