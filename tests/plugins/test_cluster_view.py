"""What rules see of the cluster, and that no cached answer outlives what it read."""

import math
import os
import random
import re
import time
from collections import Counter
from types import ModuleType

import pytest

from extender import outside_data, predicate, priority, to_units, watch
from extender.engine.pipeline import Engine
from extender.engine.registry import Registry
from extender.engine.shadow import shadow_results
from extender.feed.stores import stores_for
from extender.feed.watched_kinds import watched_store
from extender.model.pod import parse_pod
from extender.model.selector import matches
from extender.policy.plugins import register
from extender.rules.user.declarations import rules_among
from extender.rules.user.owners import REASON_NAMESPACE, REASON_OWNER
from extender.rules.user.selector_text import parse_selector
from extender.testing import Cluster, RuleError, node, owner, pod
from tests import builders as b
from tests.plugins.cookbook import dataset, labelled_namespace, owned_by, workload

datasets = watch("data.example.com/v1", "Dataset")
WEB = owner("Deployment", "web", replicas=3)


def policy_with(*rules, **options):
    register(rules_among(rules), registry := Registry())
    return b.policy_of(registry=registry, **options)


def answer_to(question):
    answers = []

    @predicate("Asks")
    def asks(pod, node, cluster):
        answers.append(question(pod, cluster))

    spot = node("spot", labels={"capacity": "spot"})
    pods = [
        pod("w1", labels={"app": "web"}, requests={"cpu": 1}, owner=WEB, on="spot"),
        pod("w2", labels={"app": "web"}, requests={"cpu": 2}, owner=WEB, on="plain"),
        pod("db", labels={"app": "db"}, requests={"cpu": 4}, namespace="data", on="spot"),
    ]
    Cluster([asks], [spot, node("plain")], pods).reasons(pod(labels={"app": "web"}, owner=WEB))
    return answers[0]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (lambda pod, cluster: cluster.count(), 3),
        (lambda pod, cluster: cluster.count(labels={"app": "web"}), 2),
        (lambda pod, cluster: cluster.count(labels=pod.labels), 2),
        (lambda pod, cluster: cluster.count(labels="app notin (web)"), 1),
        (lambda pod, cluster: cluster.count(namespace="data"), 1),
        (lambda pod, cluster: cluster.count(owner=pod.owner, nodes="capacity=spot"), 1),
        (lambda pod, cluster: cluster.count(nodes={"capacity": None}), 1),
        (lambda pod, cluster: cluster.count(nodes={"capacity": "other"}), 0),
        (lambda pod, cluster: cluster.total("cpu", nodes={"capacity": "spot"}), 5000),
        (lambda pod, cluster: [p.name for p in cluster.pods()], ["db", "w1", "w2"]),
        (lambda pod, cluster: [p.node_name for p in cluster.pods(nodes="!capacity")], ["plain"]),
        (lambda pod, cluster: [p.owner for p in cluster.pods()], [None, WEB, WEB]),
        (lambda pod, cluster: [n.name for n in cluster.nodes()], ["plain", "spot"]),
        (lambda pod, cluster: cluster.nodes("capacity")[0].requested["cpu"], 5000),
        (lambda pod, cluster: cluster.node("gone"), None),
    ],
)
def test_questions_about_the_cluster(question, expected):
    assert answer_to(question) == expected


@pytest.mark.parametrize(
    ("question", "problem"),
    [
        (lambda pod, cluster: cluster.count(labels="a==="), "cannot read the label selector"),
        (lambda pod, cluster: cluster.count(labels=["a"]), "selected by a mapping or by text"),
        (lambda pod, cluster: cluster.count(nodes={"gpus": 8}), "gpus must be text, not 8"),
        (lambda pod, cluster: cluster.count(owner="web"), "must be a pod's owner"),
    ],
)
def test_a_wrong_question_is_an_error(question, problem):
    with pytest.raises(RuleError, match=problem):
        answer_to(question)


def test_testing_builds_all_that_a_rule_can_read():
    seen = {}

    @predicate("Reads")
    def reads(pod, node):
        seen["pod"] = pod.images, pod.service_account, pod.node_selector, pod.claims
        seen["keys"] = pod.tolerations[0].key, node.taints[0].key, pod.namespace_labels["env"]
        seen["node"] = node.conditions, node.images

    taint, disk = {"key": "gpu", "effect": "NoSchedule"}, {"disk": "ssd"}
    only = node("a", labels=disk, taints=[taint], conditions={"Hot": "False"}, images={"app:1": 5})
    asking = pod(
        images=["a", "b"],
        service_account="ci",
        node_selector=disk,
        claims=["data"],
        tolerations=[{"key": "gpu", "operator": "Exists"}],
        namespace_labels={"env": "prod"},
    )
    assert Cluster([reads], [only]).reasons(asking) == {"a": None}
    assert seen == {
        "pod": (("a", "b"), "ci", disk, ("data",)),
        "keys": ("gpu", "gpu", "prod"),
        "node": ({"Ready": "True", "Hot": "False"}, {"app:1": 5}),
    }


@predicate("Describes")
def describes(pod, node, cluster):
    top = pod.owner
    return f"{pod.namespace_labels['env']} {top.name} {cluster.count(owner=top)}/{top.replicas}"


def test_a_pod_waits_for_its_namespace_and_for_each_controller_above_it():
    deployment = workload("Deployment", "web", 5)
    old, new = (workload("ReplicaSet", name, 1, owner=deployment) for name in ("old", "new"))
    ledger = b.ledger_of(b.node("a"), old, b.pod("running", on="a", meta=owned_by(old)))
    engine, found = Engine(ledger.cluster, policy_with(describes)), []
    namesake = deployment | {"metadata": deployment["metadata"] | {"uid": "deleted"}}
    for obj in (b.node("a"), labelled_namespace("default", env="prod"), new, namesake, deployment):
        stores_for(ledger)[obj["kind"]].load(obj)
        found += b.verdicts(engine, b.pod("p", meta=owned_by(new))).values()
    assert found == [REASON_NAMESPACE, *[REASON_OWNER] * 3, "prod web 1/5"]


def test_kinds_are_watched_only_for_a_rule_that_is_on_and_reads_them():
    def helper():
        return list(datasets)

    listing = priority("Lists")(lambda pod, node: len(helper()))
    plain = policy_with(describes, listing, predicates=[], priorities=[])
    assert (plain.watches, plain.kinds & {"Deployment", "Namespace"}) == ([], set())
    reading = policy_with(describes, listing)
    assert reading.watches == [datasets] and {"Deployment", "Namespace"} <= reading.kinds


def test_a_nominee_holds_its_seat_on_every_node():
    seats = predicate("Seats")(lambda pod, node, cluster: "taken" if cluster.count("cad") else None)
    ledger = b.ledger_of(b.node("a"), b.node("b"))
    nominee = parse_pod(b.pod("nominee", labels={"cad": ""}, priority=5)).on("a")
    ledger.cluster.nominees[nominee.uid] = nominee
    engine = Engine(ledger.cluster, policy_with(seats))
    assert b.verdicts(engine, b.pod("low")) == {"a": "taken", "b": "taken"}
    assert b.verdicts(engine, b.pod("high", priority=6)) == {"a": None, "b": None}


def test_a_rule_that_draws_lots_is_asked_about_every_node_each_time():
    chance = random.Random(0)
    lottery = priority("Lottery")(lambda pod, node: chance.randrange(100))
    cluster = Cluster([lottery], map(node, "abcdefgh"))
    first, second = cluster.scores(pod()), cluster.scores(pod())
    assert len(set(first.values())) > 1 and first != second


LIMITS = {"a": [1, 2.5, None], ("b",): frozenset("c")}


@pytest.mark.parametrize(
    ("rule", "is_cached"),
    [
        (lambda pod, node: math.ceil(1.5) if re.match("a", node.name) else 0, True),
        (lambda pod, node: len(LIMITS) + to_units("cpu", "1m") + len(Counter()), True),
        (lambda pod, node: int(time.time()) % 2, False),
        (lambda pod, node: len(os.environ.get("NO_SUCH_VARIABLE", "")), False),
        (lambda pod, node: random.randrange(2), False),
    ],
)
def test_only_code_that_reaches_nothing_changeable_is_cached_unasked(rule, is_cached):
    policy = policy_with(priority("Rule")(rule))
    b.totals(Engine(b.ledger_of(b.node("a")).cluster, policy), b.pod("p"))
    (built,) = policy.user_rules
    assert (bool(built._cache), built.supervisor.last_failure) == (is_cached, None)


def test_a_watch_is_found_through_helpers_and_another_module():
    shared = ModuleType("shared")
    shared.base, shared.datasets = 1, datasets

    def inner():
        return len(list(shared.datasets))

    def outer():
        return inner()

    rule = priority("Deep")(lambda pod, node: shared.base + outer())
    assert policy_with(rule).watches == [datasets]


def test_a_change_to_a_constant_is_noticed():
    closed = {"a"}
    rule = predicate("Closed")(lambda pod, node: "closed" if node.name in closed else None)
    cluster = Cluster([rule], map(node, "abc"))
    assert list(cluster.scores(pod())) == ["b", "c"]
    closed.add("b")
    assert list(cluster.scores(pod())) == ["c"]


def test_placed_is_told_of_commitments_and_not_of_questions():
    @priority("Recent")
    class Recent:
        last = ""

        def placed(self, pod):
            self.last = pod.node_name

        def __call__(self, pod, node):
            return 0 if node.name == self.last else 100

    cluster = Cluster([Recent], map(node, "ab"))
    assert cluster.scores(pod()) == cluster.scores(pod()) == {"a": 100, "b": 100}
    assert cluster.place(pod()).node_name == "a"
    assert cluster.scores(pod()) == {"a": 0, "b": 100}


def test_shadow_rules_change_nothing_and_say_what_they_would_do():
    rules = [
        predicate("NotA", enforce=False)(lambda pod, node: "a" if node.name == "a" else None),
        predicate("Nowhere", enforce=False)(lambda pod, node: "no"),
        predicate("Anywhere", enforce=False)(lambda pod, node: None),
        priority("LikesC", 9, enforce=False)(lambda pod, node: 100 * (node.name == "c")),
        priority("LikesA", 9, enforce=False)(lambda pod, node: 100 * (node.name == "a")),
    ]
    ledger = b.ledger_of(*map(b.node, "abc"))
    engine, asking = Engine(ledger.cluster, policy_with(*rules)), parse_pod(b.pod("p"))
    assert b.place(engine, asking) == "a"
    results = shadow_results(engine, asking.on("a"))
    assert {result.rule: (result.effect, result.instead) for result in results} == {
        "NotA": ("moved", "b"),
        "Nowhere": ("refused", ""),
        "Anywhere": ("unchanged", ""),
        "LikesC": ("moved", "c"),
        "LikesA": ("unchanged", ""),
    }


def questions(limit):
    """Each reads in another way, and puts what it read into its reason."""
    return [
        lambda pod, node, cluster: f"{cluster.count({'app': pod.labels['app']}) % 7}",
        lambda pod, node, cluster: f"{cluster.count(nodes={'zone': node.labels.get('zone')}) % 7}",
        lambda pod, node, cluster: f"{cluster.total('cpu', owner=pod.owner) % 7}",
        lambda pod, node, cluster: f"{len(cluster.nodes('zone=x'))} {'zone' in node.labels}",
        lambda pod, node, cluster: f"{len(n.pods) if (n := cluster.node('n0')) else None}",
        lambda pod, node, cluster: f"{pod.owner.replicas} {pod.namespace_labels.get('env')}",
        lambda pod, node, cluster: f"{sum(p.owner.replicas for p in node.pods) % 7}",
        lambda pod, node, cluster: f"{len(node.pods) if node.labels.get('zone') == 'x' else 0}",
        lambda pod, node, cluster: (
            f"{node.name in datasets.get(pod.labels['app'])['spec']['nodes']}"
        ),
        lambda pod, node, cluster: f"{sum(len(each['spec']['nodes']) for each in datasets)}",
        lambda pod, node, cluster: f"{limit.value if pod.labels['app'] == 'a' else pod.priority}",
    ]


@pytest.mark.parametrize("seed", range(3))
def test_cached_answers_equal_fresh_ones_whatever_changes(seed):
    chance, limit = random.Random(seed), outside_data(every=1, initial=0)(lambda: 0)
    names, ledger = [f"n{number}" for number in range(16)], b.ledger_of()
    stores = stores_for(ledger) | {"Dataset": watched_store(ledger, datasets)}

    def some_pod(name, on=None):
        app, cpu = chance.choice("ab"), f"{chance.randrange(1, 9)}m"
        fields = {"meta": owned_by(workload("Job", app, 1)), "priority": chance.randrange(2)}
        return b.pod(name, cpu, labels={"app": app}, on=on, **fields)

    def some_objects():
        labels = chance.choice([{}, {"zone": "x"}, {"zone": "y"}])
        yield b.node(chance.choice(names), labels=labels)
        yield some_pod(f"p{chance.randrange(30)}", chance.choice(names))
        yield labelled_namespace("default", env=chance.choice(["prod", "test"]))
        for app in "ab":
            yield workload("Job", app, chance.randrange(1, 4))
            yield dataset(app, chance.sample(names, chance.randrange(4)))

    cached = [policy_with(predicate("Asks")(each)).user_rules[0] for each in questions(limit)]
    for _ in range(30):
        for obj in some_objects():
            stores[obj["kind"]].load(obj)
    for _ in range(60):
        change = chance.choice(list(some_objects()))
        is_removal = change["kind"] in ("Pod", "Node") and chance.random() < 0.3
        (stores[change["kind"]].remove if is_removal else stores[change["kind"]].load)(change)
        if chance.random() < 0.1:
            limit.set(chance.randrange(3))
        asking, cluster = parse_pod(some_pod("asking")), ledger.cluster
        for rule in cached:
            fresh = type(rule)(rule.declaration, {})
            # One at a time, so that no node is answered for with its group.
            bits = [state.bit for state in cluster.nodes.states(cluster.nodes.present)]
            expected = Counter()
            for bit in bits:
                expected.update(fresh.reject(asking, bit, cluster))
            assert rule.reject(asking, cluster.nodes.present, cluster) == expected
            assert not rule.supervisor.last_failure
    assert all(rule._cache for rule in cached)


@pytest.mark.parametrize(
    ("text", "selected"),
    [
        ("", "abc"),
        ("app", "ab"),
        ("!app", "c"),
        ("app=web", "a"),
        (" app == web ", "a"),
        ("app!=web", "bc"),
        ("app in (web, db)", "ab"),
        ("app notin(db),app", "a"),
        ("example.com/gpus>4", "c"),
        ("app=", ""),
    ],
)
def test_selectors_read_as_kubectl_reads_them(text, selected):
    labels = {"a": {"app": "web"}, "b": {"app": "db"}, "c": {"example.com/gpus": "8"}}
    assert "".join(n for n in labels if matches(parse_selector(text), labels[n])) == selected


@pytest.mark.parametrize("text", ["a,", ",a", "a b", "a in b", "a in (b", "=b", "a>b", "!a=b", "é"])
def test_other_text_is_not_a_selector(text):
    with pytest.raises(ValueError, match="cannot read the label selector"):
        parse_selector(text)
