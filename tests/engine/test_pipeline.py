import pytest

from extender.engine.registry import Registration, Registry
from extender.engine.verdict import unschedulable_message
from extender.model.pod import parse_pod
from extender.rules.contract import Priority, RuleError
from tests import builders as b

POD = parse_pod(b.pod("p", 2, "1Gi"))


def test_a_node_reports_its_first_failure_unless_the_policy_wants_all():
    node, pod = b.node("n", cpu=1, unschedulable=True), b.pod("p", 2)
    assert b.verdicts(b.engine_of(node), pod) == {"n": "node(s) were unschedulable"}
    assert b.verdicts(b.engine_of(node, always_check_all=True), pod) == {
        "n": "node(s) were unschedulable, Insufficient cpu"
    }


def test_counts_are_sorted_as_text():
    assert unschedulable_message(12, {"a": 2, "b": 10}) == "0/12 nodes are available: 10 b, 2 a."


def test_tied_nodes_take_turns():
    engine = b.engine_of(b.node("a"), b.node("small", cpu=2), b.node("b"))
    chosen = []
    for _ in range(4):
        placement = engine.decide(POD, engine.cluster.nodes.present)
        assert engine.decide(POD, engine.cluster.nodes.present) == placement
        engine.committed(placement.placed)
        chosen.append((placement.node, placement.runner_up.node))
        assert sum(placement.scores.values()) == placement.runner_up.total
    assert chosen == [("a", "b"), ("b", "a")] * 2


def test_only_the_best_node_gets_the_top_grade():
    nodes = [b.node(f"n{cpu}", cpu=cpu) for cpu in (2, 50, 100)]
    engine = b.engine_of(*nodes, priorities=["LeastRequestedPriority"])
    grades = engine.grades(POD, engine.cluster.nodes.present)
    assert [grades.at(index) for index in range(3)] == [0, 9, 10]


def test_a_rule_that_raises_is_named_with_its_node_count():
    class Broken(Priority):
        def score(self, pod, nodes, cluster):
            raise ValueError("boom")

    registry = Registry()
    registry.add_priority("Broken", Registration(lambda _: Broken()))
    engine = b.engine_of(b.node("a"), b.node("b"), registry=registry)
    with pytest.raises(RuleError, match=r"^rule Broken failed: ValueError: boom\(Count=2\)$"):
        engine.decide(POD, engine.cluster.nodes.present)
