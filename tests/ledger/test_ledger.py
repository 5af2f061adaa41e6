import sys

import pytest

from extender.cache.selector_index import SelectorIndex
from extender.engine.decision import Placement
from extender.feed.stores import stores_for
from extender.ledger.reservations import Stage
from extender.model.frozen import FrozenMap
from extender.model.pod import parse_pod
from extender.model.selector import equal_to
from tests import builders as b


def used(ledger, name="n"):
    return ledger.cluster.nodes.get(name).requested.get("cpu", 0)


def test_a_pod_may_arrive_before_its_node_and_outlive_it():
    ledger = b.ledger_of(b.pod("early", cpu=1, on="n"))
    nodes = stores_for(ledger)["Node"]
    assert ledger.cluster.nodes.offer(["n"]) == (0, ("n",), [-1])
    nodes.put(b.node("n"))
    assert used(ledger) == 1000
    nodes.remove(b.node("n"))
    assert ledger.cluster.nodes.offer(["n"]) == (0, ("n",), [-1])
    nodes.put(b.node("n"))
    assert used(ledger) == 1000


def test_a_terminating_pod_holds_everything_and_a_finished_one_nothing():
    ledger = b.ledger_of(
        b.node("n"),
        b.pod("leaving", cpu=1, on="n", meta={"deletionTimestamp": "2026-01-01T00:00:00Z"}),
        b.pod("done", cpu=2, on="n", status={"phase": "Succeeded"}),
    )
    assert used(ledger) == 1000


def test_an_update_that_no_rule_reads_changes_nothing():
    ledger = b.ledger_of(b.node("n"), b.pod("web", cpu=1, on="n"))
    before = (ledger.version, ledger.cluster.journal.version)
    beat = [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:00Z"}]
    stores_for(ledger)["Node"].put(b.node("n", status={"conditions": beat}))
    stores_for(ledger)["Pod"].put(b.pod("web", cpu=1, on="n", status={"conditions": beat}))
    assert (ledger.version, ledger.cluster.journal.version) == before


def test_a_reserved_pod_that_gets_an_annotation_stays_reserved_once():
    ledger = b.ledger_of(b.node("n"))
    reservation = b.reserve(ledger, b.pod("web", cpu=1), "n", FrozenMap(card="0"))
    ledger.observe_pod(parse_pod(b.pod("web", cpu=1, meta={"annotations": {"note": "x"}})))
    assert used(ledger) == 1000
    assert ledger.cluster.pods["default/web"].annotations == {"note": "x", "card": "0"}
    assert ledger.needs_checking(reservation), "a user's rule may read the annotation"


def test_time_frees_a_reservation_unless_a_binding_was_sent():
    ledger = b.ledger_of(b.node("n"))
    b.reserve(ledger, b.pod("held", cpu=1), "n")
    sent = b.reserve(ledger, b.pod("sent", cpu=2), "n")
    ledger.advance(sent, Stage.WRITING, 0)
    ledger.advance(sent, Stage.IN_DOUBT, 18)
    assert (ledger.expire(29), used(ledger)) == ([], 3000)
    assert (ledger.expire(30), used(ledger)) == ([sent], 2000)


def test_only_what_others_do_to_a_node_disturbs_its_reservations():
    ledger = b.ledger_of(b.node("n"), b.node("elsewhere"))
    first = b.reserve(ledger, b.pod("first", cpu=1), "n")
    b.reserve(ledger, b.pod("second", cpu=1), "n")
    ledger.observe_pod(parse_pod(b.pod("second", cpu=1, on="n")))
    ledger.observe_pod(parse_pod(b.pod("far", cpu=1, on="elsewhere")))
    assert not first.node_disturbed
    ledger.observe_pod(parse_pod(b.pod("intruder", cpu=1, on="n")))
    assert first.node_disturbed


def test_a_relist_drops_what_vanished_and_keeps_live_reservations():
    ledger = b.ledger_of(b.node("n"), b.pod("vanished", cpu=1, on="n"))
    b.reserve(ledger, b.pod("newer-than-the-list", cpu=2), "n")
    written = b.reserve(ledger, b.pod("bound-and-deleted-unseen", cpu=4), "n")
    ledger.advance(written, Stage.WRITING, 0)
    ledger.advance(written, Stage.WRITTEN, 0)
    pods = stores_for(ledger)["Pod"]
    pods.begin_list()
    assert used(ledger) == 7000
    pods.end_list()
    assert used(ledger) == 2000


def test_an_unreadable_object_closes_its_node_until_it_is_mended():
    engine = b.engine_of()
    ledger = b.ledger_of(b.node("a"), b.node("b"), b.node("c"))
    engine.cluster = ledger.cluster
    stores = stores_for(ledger)
    stores["Pod"].put(b.pod("odd", cpu="lots", on="a"))
    stores["Node"].put(b.node("b", cpu="lots"))
    assert b.verdicts(engine, b.pod("web")) == {
        "a": "node(s) had a pod that the extender could not read",
        "b": "node(s) could not be read by the extender",
        "c": None,
    }
    stores["Pod"].remove(b.pod("odd", cpu="lots", on="a"))
    stores["Node"].put(b.node("b"))
    assert b.verdicts(engine, b.pod("web")) == dict.fromkeys("abc")


def test_a_label_that_many_selectors_share_does_not_make_them_all_candidates():
    index = SelectorIndex()
    for number in range(1000):
        index.add(number, frozenset(["default"]), equal_to({"env": "prod", "set": str(number)}))
    assert set(index.candidates("default", {"env": "prod", "set": "700"})) == {0, 700}
    assert not set(index.candidates("other", {"env": "prod", "set": "700"}))


def test_a_plan_is_committed_whole_or_not_at_all():
    ledger = b.ledger_of(b.node("n"), b.pod("bound", cpu=1, on="n"))
    plan = [Placement(parse_pod(b.pod(name, cpu=1)), "n") for name in ("new", "bound")]
    with pytest.raises(ValueError, match="already has a node"):
        ledger.commit(plan, Stage.HELD, 0)
    assert (used(ledger), ledger.reservations) == (1000, {})


def test_a_reservation_moves_only_as_the_table_says():
    ledger = b.ledger_of(b.node("n"))
    with pytest.raises(ValueError, match="cannot go from"):
        ledger.advance(b.reserve(ledger, b.pod("web"), "n"), Stage.WRITTEN, 0)


def test_a_deleted_pods_large_annotations_are_not_kept():
    text = "x" * 100_000
    before = sys.getrefcount(text)
    ledger = b.ledger_of(b.node("n"))
    ledger.observe_pod(parse_pod(b.pod("job", on="n", meta={"annotations": {"inputs": text}})))
    ledger.remove_pod("default/job")
    assert sys.getrefcount(text) == before
