"""The record of decisions: what the log lines hold, and what is kept in memory."""

import tracemalloc
from dataclasses import replace

import pytest
import structlog
from structlog.testing import capture_logs

from extender.actions.callers import Mode
from extender.engine.decision import Placement
from extender.engine.verdict import Rejection, Verdict
from extender.model.pod import Pod
from extender.telemetry import history
from extender.telemetry.history import History, Limit, Outcome
from tests import builders as b
from tests.virtual_time import in_virtual_time
from tests.webhook.support import Rig

NODES = [b.node("roomy", cpu=8), b.node("snug", cpu=4), b.node("tiny", cpu=1)]
WEB = b.pod("web", cpu=2, memory="4Gi")


@pytest.fixture
def lines(monkeypatch):
    """The history's log, whatever level an earlier test has left."""
    logger = structlog.wrap_logger(None, wrapper_class=structlog.make_filtering_bound_logger(0))
    monkeypatch.setattr(history, "log", logger)
    with capture_logs() as captured:
        yield lambda event: [line for line in captured if line["event"] == event]


def rig_of(*objects):
    rig = Rig(*objects, priorities=["LeastRequestedPriority"])
    rig.scheduler.use(replace(rig.scheduler.policy, digest="first"))
    return rig


@pytest.mark.parametrize("mode", Mode)
@in_virtual_time
async def test_a_placement_is_logged_and_kept_with_its_scores(lines, mode):
    rig = rig_of(*NODES, WEB)
    await rig.filter(WEB, mode)
    await rig.bind("web", "roomy", mode)
    facts = {
        "scores": {"LeastRequestedPriority": 75},
        "runner_up": {"node": "snug", "total": 62},
        "feasible": 2,
        "rejected": {"Insufficient cpu": 1},
        "rules": "first",
        "ahead": False,
    }
    names = {"pod": "default/web", "uid": "default/web", "node": "roomy"}
    assert lines("placed") == [{"event": "placed", "log_level": "info", **names, **facts}]
    assert [entry.facts for entry in rig.scheduler.history.of("default/web")] == [facts]


@in_virtual_time
async def test_scores_and_digest_are_the_decisions_though_things_change_before_the_bind(lines):
    rig = rig_of(*NODES, WEB)
    await rig.filter(WEB)
    rig.see(b.pod("later", cpu=4, on="roomy"))
    rig.scheduler.use(replace(b.policy_of(), digest="second"))
    await rig.bind("web", "roomy")
    [line] = lines("placed")
    assert (line["scores"], line["rules"]) == ({"LeastRequestedPriority": 75}, "first")


@in_virtual_time
async def test_an_eviction_is_logged_and_kept_under_both_pods(lines):
    # The first pod that the scheduler brings is another, so this one preempts with no refusal.
    caller, urgent = b.pod("caller", priority=200), b.pod("urgent", cpu=4, priority=100)
    rig = rig_of(*NODES[1:], b.pod("low", cpu=4, on="snug", priority=1), caller, urgent)
    await rig.filter(caller, ahead=True)
    assert lines("evicted") == [
        {"event": "evicted", "log_level": "info", "pod": "default/low", "uid": "default/low"}
        | {"node": "snug", "priority": 1, "preemptor": "default/urgent", "preemptor_priority": 100}
        | {"rejected": {"Insufficient cpu": 2}, "victims": 1, "budget_violations": 0}
        | {"rules": "first"}
    ]
    [eviction] = rig.scheduler.history.of("default/low")
    assert eviction in rig.scheduler.history.of("default/urgent")


def test_a_reason_for_each_node_does_not_make_a_huge_line(lines):
    rejections = [Rejection("Chatty", f"node {n} is busy", 1 << n) for n in range(1, 501)]
    History().placed(Placement(Pod("a", "b", "c"), "n", verdict=Verdict(1, rejections)), ahead=True)
    rejected = lines("placed")[0]["rejected"]
    assert (len(rejected), rejected["other reasons"], sum(rejected.values())) == (21, 480, 500)


def test_refusals_and_failures_push_out_no_bind(lines):
    kept = History()
    kept.placed(Placement(Pod("first", "ns", "uid"), "node"), ahead=False)
    for number in range(2 * history.LIMITS[Outcome.FAILED].entries):
        kept.refused(Pod(f"p{number}", "ns", f"{number}"), "no room")
        kept.failed(f"ns/p{number}", f"{number}", "broken")
    assert [entry.node for entry in kept.of("ns/first")] == ["node"]
    assert len(kept.kept(Outcome.FAILED)) == history.LIMITS[Outcome.FAILED].entries
    assert not kept.of("ns/p0")


@pytest.mark.parametrize("text", ["", "x" * 100_000, "\N{GRINNING FACE}" * 3000], ids=len)
def test_memory_stays_within_the_limit_in_bytes(monkeypatch, text):
    limit = Limit(entries=10**9, bytes=500_000)
    monkeypatch.setitem(history.LIMITS, Outcome.FAILED, limit)
    kept = History()
    tracemalloc.start()
    try:
        for number in range(3000):
            kept.failed(f"ns/{number}{text}", f"{number}{text}", f"{number}{text}", f"n{number}")
        used = sum(
            trace.size
            for trace in tracemalloc.take_snapshot().traces
            if "history" in trace.traceback[0].filename
        )
    finally:
        tracemalloc.stop()
    assert limit.bytes / 2 < used <= limit.bytes
