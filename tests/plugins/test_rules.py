"""Users' rules in the engine: what they see, their cache, and their failures."""

import enum
import random
import sys

import pytest

from extender import outside_data, predicate, priority
from extender.rules.user.adapters import MAX_REASONS
from extender.testing import Cluster, RuleError, node, pod

THIRTY = [node(f"n{number}") for number in range(30)]


def failure(rule, call="scores"):
    with pytest.raises(RuleError) as caught:
        getattr(Cluster([rule], THIRTY), call)(pod(labels={"team": "red"}))
    return str(caught.value)


def test_a_rule_sees_only_the_nodes_that_survive_and_amounts_in_units():
    seen = []

    @predicate("Spy", reads=["requests"])
    def spy(pod, node):
        seen.append((node.name, pod.requests, node.allocatable["cpu"], node.requested, node.pods))

    old = pod(requests={"memory": "1Ki"}, on="big")
    nodes = [node("small", allocatable={"cpu": 1}), node("big", allocatable={"cpu": 2})]
    Cluster([spy], nodes, [old]).reasons(pod(requests={"cpu": "1.5"}))
    assert seen == [("big", {"cpu": 1500}, 2000, {"cpu": 0, "memory": 1024, "pods": 0}, (old,))]


@pytest.mark.parametrize("reads", [None, ["labels", "priority"], ["labels[a]"]])
@pytest.mark.parametrize(
    "change",
    [
        "pod.labels['a'] = 'b'",
        "pod.priority = 1",
        "node.name = 'x'",
        "node.labels.clear()",
        "node.requested['cpu'] = 1",
        "node.allocatable.pop('cpu')",
        "node.pods.append(pod)",
    ],
)
def test_a_rule_cannot_change_what_it_sees(change, reads):
    rule = predicate("Vandal", reads=reads)(lambda pod, node: exec(change))
    assert "rule Vandal failed" in failure(rule)


def test_errors_of_one_line_merge_even_if_their_text_names_the_node():
    @predicate("Broken")
    def broken(pod, node):
        return {}[node.name]

    line = broken.__code__.co_firstlineno + 2
    assert failure(broken) == f"rule Broken failed at {__file__}:{line}: KeyError: 'n0'(Count=30)"


def test_different_errors_are_counted_apart_and_sound_nodes_not_at_all():
    @predicate("Broken")
    def broken(pod, node):
        if node.name in ("n1", "n2"):
            raise ValueError("one\ntwo\ud800")
        return 7 if node.name == "n3" else None

    place, line = f"rule Broken failed at {__file__}", broken.__code__.co_firstlineno
    assert failure(broken) == (
        f"[{place}:{line + 3}: ValueError: one\\ntwo\\ud800(Count=2), "
        f"{place}:{line}: returned 7; expected a reason as text, or None if the pod fits]"
    )


@pytest.mark.parametrize("answer", [True, False, 0, "", " ", ["no"], b"no", "a\nb", "x" * 301])
def test_a_predicate_must_return_a_reason_or_none(answer):
    message = failure(predicate("Wrong")(lambda pod, node: answer))
    assert "; expected " in message and message.endswith("(Count=30)")


@pytest.mark.parametrize("answer", [None, True, -1, 101, 100.5, float("nan"), "50", [1]])
def test_a_priority_must_return_a_number_in_range(answer):
    message = failure(priority("Wrong")(lambda pod, node: answer))
    assert message.endswith(f"returned {answer!r}; expected a number from 0 to 100(Count=30)")


def test_enums_and_fractions_become_plain_values():
    reason = enum.StrEnum("Reason", {"FULL": "full"}).FULL
    full = predicate("Full")(lambda pod, node: reason if node.name == "a" else None)
    cluster = Cluster([full, priority("Third", 2)(lambda pod, node: 200 / 3)], map(node, "ab"))
    assert type(cluster.reasons(pod())["a"]) is str
    assert cluster.scores(pod()) == {"b": 134}


def test_exit_in_a_rule_is_an_error_like_any_other():
    assert failure(predicate("Quits")(lambda pod, node: sys.exit(3))).endswith(
        "SystemExit: 3(Count=30)"
    )


def test_a_failing_applies_is_put_down_to_its_line():
    @priority("Picky")
    class Picky:
        def applies(self, pod):
            return pod.labels["missing"]

        def __call__(self, pod, node): ...

    line = Picky.applies.__code__.co_firstlineno + 1
    assert failure(Picky).endswith(f":{line}: KeyError: 'missing'(Count=30)")


def annotating(name, annotations):
    @predicate(name)
    class Annotating:
        def __call__(self, pod, node): ...

        def annotate(self, pod, node):
            return annotations

    return Annotating


@pytest.mark.parametrize(
    ("annotations", "problem"),
    [
        *[
            ({key: "v"}, "expected an annotation key")
            for key in ("", "a b", "a/b/c", "/a", "a/", "-a", "a\n", "é", "a_b/c", "x" * 64, 1)
        ],
        ({"x" * 254 + "/a": "v"}, "expected an annotation key"),
        ({"seat": 1}, "returned 1; expected text as the value of the annotation seat"),
        ({"seat": "\ud800"}, "UnicodeEncodeError"),
        ({"seat": "x" * (256 << 10)}, "would pass 256 KiB"),
        ("seat", "expected annotations as a dict"),
    ],
)
def test_annotations_that_the_api_server_would_refuse_are_errors(annotations, problem):
    assert problem in failure(annotating("Notes", annotations), "place")


def test_rules_may_agree_on_an_annotation_but_not_differ():
    good = {"a": "", "Example.com/A_b.c": "é", "x" * 63: "1"}
    rules = [annotating("One", good), annotating("Two", good)]
    assert Cluster(rules, THIRTY).place(pod()).annotations == good
    with pytest.raises(RuleError, match="Three failed: another rule gave the annotation a a diff"):
        Cluster([*rules, annotating("Three", {"a": "b"})], THIRTY).place(pod())


def test_reasons_that_keep_changing_stop_doing_so():
    numbers = iter(range(10_000))
    cluster = Cluster([predicate("Chatty")(lambda pod, node: f"try {next(numbers)}")], THIRTY)
    attempts = [set(cluster.reasons(pod()).values()) for _ in range(10)]
    assert len(set().union(*attempts)) == MAX_REASONS + 1
    assert attempts[-1] == {"node(s) were rejected by Chatty"}


@pytest.mark.parametrize(
    ("expression", "entry"),
    [
        ("pod.name", "name"),
        ("getattr(pod, 'priority', None)", "priority"),
        ("pod.requests.get('cpu')", "requests[cpu]"),
        ("pod.labels.get('app')", "labels[app]"),
        ("'app' in pod.labels", "labels[app]"),
        ("len(pod.labels)", "labels"),
        ("dict(pod.labels)", "labels"),
    ],
)
def test_a_cached_rule_cannot_read_what_it_did_not_declare(expression, entry):
    @predicate("Sly", reads=["labels[team]"])
    def sly(pod, node):
        try:
            eval(expression)
        except Exception:
            return "hidden"

    assert f"add {entry!r} to the rule's reads(Count=30)" in failure(sly)


@pytest.mark.parametrize(
    ("reads", "calls"), [(None, [2 * 30, 30, 30, 30]), (["labels[team]"], [30, 1, 30, 30])]
)
def test_a_rule_with_state_is_cached_only_if_it_declares_its_reads(reads, calls):
    """The first run shows that it has state, and so is not used."""
    data, seen, made = outside_data(every=1, initial=0)(lambda: 0), [], []
    spy = predicate("Spy", reads=reads)(lambda _, node: seen.append((node.name, data.value)))
    cluster = Cluster([spy], THIRTY)
    for number, team in enumerate(["red", "red", "blue", "blue"]):
        if number == 3:
            data.set(1)
        cluster.place(pod(labels={"team": team, "ordinal": str(number)}))
        made.append(len(seen))
        seen.clear()
    assert made == calls


@pytest.mark.parametrize("seed", range(3))
def test_cached_and_uncached_rules_agree_with_a_direct_count(seed):
    chance, limit = random.Random(seed), outside_data(every=1, initial=2)(lambda: 0)

    def seats(pod, node):
        peers = sum(other.labels["app"] == pod.labels["app"] for other in node.pods)
        return "full" if peers >= limit.value else None

    names = [f"n{number}" for number in range(40)]
    rules = [
        predicate("Seats", reads=reads)(lambda pod, node: seats(pod, node))
        for reads in (None, ["labels[app]"])
    ]
    clusters, placed = [Cluster([rule], map(node, names)) for rule in rules], []
    for _ in range(300):
        new = pod(labels={"app": chance.choice("ab")}, priority=chance.randrange(3))
        peers = [old.node_name for old in placed if old.labels == new.labels]
        expected = {name: "full" if peers.count(name) >= limit.value else None for name in names}
        assert [cluster.reasons(new) for cluster in clusters] == [expected] * 2
        assert clusters[0].victims(new) == clusters[1].victims(new)
        placed += filter(None, {cluster.place(new) for cluster in clusters})
        if chance.random() < 0.3:
            gone = placed.pop(chance.randrange(len(placed)))
            for cluster in clusters:
                cluster.remove(gone)
        if chance.random() < 0.05:
            limit.set(chance.randint(1, 2))


def test_preemption_evicts_only_for_a_rule_that_eviction_can_satisfy():
    @predicate("Quiet")
    def quiet(pod, node):
        return "no" if "banned" in node.labels or node.requested["cpu"] > 1000 else None

    nodes = [node("a", labels={"banned": ""}), node("b")]
    pods = [
        pod("cheapest", priority=-5, on="a"),
        pod("idle", priority=-1, on="b"),
        pod("noisy", requests={"cpu": 2}, on="b"),
    ]
    assert Cluster([quiet], nodes, pods).victims(pod(priority=1)) == ["noisy"]
