import pytest

from extender.model.fields import FieldError
from extender.model.selector import label_selector, matches, parse_node_term
from tests import builders as b
from tests.live.differential.dice import NODE_LABELS, POD_LABELS, Dice


def selector(operator, *values):
    expression = {"key": "k", "operator": operator, "values": list(values)}
    return label_selector({"selector": {"matchExpressions": [expression]}}, "selector")


@pytest.mark.parametrize(
    ("selector", "absent", "empty", "equal"),
    [
        (selector("In", "v"), False, False, True),
        (selector("In", ""), False, True, False),
        (selector("NotIn", "v"), True, True, False),
        (selector("Exists"), False, True, True),
        (selector("DoesNotExist"), True, False, False),
        (label_selector({}, "selector"), False, False, False),
        (label_selector({"selector": {}}, "selector"), True, True, True),
    ],
)
def test_operators(selector, absent, empty, equal):
    assert [matches(selector, labels) for labels in ({}, {"k": ""}, {"k": "v"})] == [
        absent,
        empty,
        equal,
    ]


def test_only_nodes_are_compared_by_number():
    with pytest.raises(FieldError, match=r"selector.matchExpressions\[0\].operator: must be In"):
        selector("Gt", "1")


def test_the_node_index_finds_what_matching_each_node_finds():
    dice = Dice(1)
    labels = {f"n{i}": dice.labels(NODE_LABELS, 0.7) for i in range(40)}
    nodes = b.ledger_of(*(b.node(name, labels=own) for name, own in labels.items())).cluster.nodes
    for _ in range(500):
        term = parse_node_term(dice.node_term(list(labels)))
        assert nodes.names(nodes.matching_term(term)) == [
            name
            for name, own in labels.items()
            if matches(term.labels, own) and matches(term.names, {"metadata.name": name})
        ]


def test_joined_selectors_match_what_both_match():
    dice = Dice(2)
    for _ in range(1000):
        one, other = (label_selector({"s": dice.selector()}, "s") for _ in range(2))
        labels = dice.labels(POD_LABELS, 0.7)
        assert matches(one + other, labels) == (matches(one, labels) and matches(other, labels))
