"""extender explain, on snapshots."""

import random

import pytest

from extender.model.pod import parse_pod
from extender.rules.predicates.pod_affinity import REASON_EXISTING
from extender.whatif.explanation import Explainer
from extender.whatif.explanation import explain as explain_pod
from tests import builders as b
from tests.cli.asking import ask, run, save, with_port, workload

TAINT = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
WEB = {"app": "web"}
PLUGIN = """
from extender import outside_data, predicate

@outside_data(every=60)
def seats():
    return 1

@predicate("Seats")
def has_seat(pod, node):
    if sum("licence" in p.labels for p in node.pods) >= seats.value:
        return "node(s) had no seat"
    assert "broken" not in node.labels
"""


@pytest.fixture
def explain(tmp_path):
    return lambda cluster, pod, *arguments: ask(tmp_path, "explain", cluster, [pod], *arguments)


def details(answer):
    return {m["node"]: [o["detail"] for o in m["obstacles"]] for m in answer["nearest"]}


def changes(answer):
    return {one["change"]: one["opens"] for one in answer["relaxations"]}


def test_every_failing_rule_is_shown_beside_the_schedulers_counts(explain):
    cluster = [
        b.node("busy"),
        b.node("both", cpu=1, taints=[TAINT]),
        b.node("tainted", taints=[TAINT]),
        b.node("cordoned", unschedulable=True, taints=[CORDON]),
        b.pod("old", cpu="2500m", on="busy"),
        b.priority_class(5),
    ]
    answer = explain(cluster, b.pod("new", cpu=2, priorityClassName="p5"))
    assert (answer["fits"], answer["best"]) == ([], None)
    assert answer["reasons"] == {
        "Insufficient cpu": 1,
        "node(s) had untolerated taint(s)": 2,
        "node(s) were unschedulable": 1,
    }
    assert {f["reason"]: f["nodes"] for f in answer["failures"]}["Insufficient cpu"] == [
        "busy",
        "both",
    ]
    assert list(details(answer).items())[:2] == [
        ("tainted", ["taint gpu=yes:NoSchedule"]),
        ("busy", ["needs 2 CPU, 1.5 free of 4"]),
    ]
    assert changes(answer) == {
        "uncordon cordoned": 1,
        "tolerate gpu=yes:NoSchedule": 1,
        "request less cpu (the first node opens at 1.5)": 1,
    }
    victims = [{"pod": "default/old", "priority": 0}]
    assert answer["preemption"] == {"node": "busy", "victims": victims, "violations": 0}
    assert "default/old (priority 0)" in answer["text"]


MISSES = {
    "host port": (
        b.pod("holder", on="a", containers=with_port(80)),
        {"containers": with_port(80)},
        "needs 80/TCP; blocked by default/holder",
        {"drop hostPort 80/TCP": 1},
    ),
    "own anti-affinity, from elsewhere in the zone": (
        b.pod("holder", on="shut", labels=WEB),
        {"affinity": b.away_from(b.term(WEB, b.ZONE))},
        "blocked by default/holder",
        {"drop pod anti-affinity term 1 (topology.kubernetes.io/zone)": 1},
    ),
    "another pod's anti-affinity": (
        b.pod("holder", on="shut", affinity=b.away_from(b.term(WEB, b.ZONE))),
        {},
        "blocked by default/holder",
        {f"waive MatchInterPodAffinity: {REASON_EXISTING}": 1},
    ),
    "one of two selector keys": (
        b.pod("other", on="a"),
        {"nodeSelector": {b.ZONE: "z", "disk": "ssd"}},
        "needs disk=ssd, has no such label",
        {"drop nodeSelector disk=ssd": 1},
    ),
    "spread": (
        b.pod("peer", on="a", labels=WEB),
        {"topologySpreadConstraints": [b.spread(WEB, b.HOSTNAME)]},
        "1 matching in kubernetes.io/hostname=a, 0 in the emptiest, maxSkew 1",
        {"drop the spread over kubernetes.io/hostname": 1, "uncordon shut": 1},
    ),
    "a byte too much": (
        b.pod("other", on="a"),
        {"memory": 2**34 + 1},
        "needs 17179869185 memory, 16Gi free of 16Gi",
        {"request less memory (the first node opens at 16Gi)": 1},
    ),
}


@pytest.mark.parametrize(("placed", "wants", "detail", "opens"), MISSES.values(), ids=MISSES)
def test_a_near_miss_says_what_is_in_the_way(explain, placed, wants, detail, opens):
    nodes = [b.node("a", zone="z"), b.node("shut", zone="z", unschedulable=True)]
    answer = explain(
        [*nodes, b.pod("bystander", on="a"), placed], b.pod("new", labels=WEB, **wants)
    )
    assert details(answer)["a"] == [detail]
    assert opens.items() <= changes(answer).items()


def test_a_missing_claim_hides_no_other_rule(explain):
    answer = explain([b.node("a")], b.pod("new", cpu=9, volumes=b.mounts("data")))
    missing = 'persistentvolumeclaim "data" not found'
    assert answer["reasons"] == {missing: 1}
    assert [failure["reason"] for failure in answer["failures"]] == ["Insufficient cpu", missing]
    assert answer["relaxations"] == []


def test_a_gate_leads_though_the_pod_fits(explain):
    answer = explain([b.node("a")], b.pod("new", schedulingGates=[{"name": "example.com/quota"}]))
    assert answer["text"].startswith("default/new cannot start: Scheduling is blocked")
    assert answer["fits"] == ["a"]
    assert answer["advice"][0].startswith('remove "example.com/quota" from')


CLAIMS = {
    'create the claim "data" in namespace default': [],
    'create a volume for the claim "data"': [b.claim("data")],
    'create the volume "v", which the claim "data" names': [b.claim("data", "v")],
    'create the StorageClass "fast", or a volume for the claim "data"': [
        b.claim("data", storage_class="fast")
    ],
    'see the events of the claim "data" for why csi.test has made no volume': [
        b.claim("data", storage_class="fast"),
        b.storage_class("fast", "csi.test", volumeBindingMode="Immediate"),
    ],
}


@pytest.mark.parametrize("advice", CLAIMS)
def test_a_claim_that_no_node_can_serve_leads_with_the_thing_to_do(explain, advice):
    answer = explain([b.node("a"), *CLAIMS[advice]], b.pod("new", volumes=b.mounts("data")))
    assert answer["advice"] == [advice]
    assert answer["text"].startswith(f"default/new cannot start: {answer['cause']}.")


def test_advice_about_a_node_names_it(explain):
    key = "node.kubernetes.io/not-ready"
    down = b.node("down", taints=[{"key": key, "effect": e} for e in ("NoSchedule", "NoExecute")])
    cluster = [down, b.node("node-7", unschedulable=True), b.node("full", extra={"pods": "0"})]
    assert sorted(explain(cluster, b.pod("new"))["advice"]) == [
        "move a pod off full, or raise maxPods there",
        "repair down: not-ready",
        "uncordon node-7",
    ]


@pytest.mark.parametrize("command", ["explain", "simulate"])
def test_a_pod_of_a_scheduler_that_the_configuration_lacks_cannot_be_judged(tmp_path, command):
    (policy := tmp_path / "scheduler.yaml").write_text(
        "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
        "profiles: [{schedulerName: ours}]"
    )

    def status(name, *more):
        pod = b.pod("p", schedulerName=name)
        return ask(tmp_path, command, [b.node("a")], [pod], "--policy", policy, *more)["status"]

    assert [status(name) for name in ("ours", "default-scheduler", "other")] == [0, 0, 3]
    assert status("other", "--scheduler-name", "ours") == 0


def test_a_brief_explanation_has_the_advice_alone():
    engine = b.engine_of(b.node("a", unschedulable=True))
    explainer = Explainer(engine.cluster, engine.policy, parse_pod(b.pod("p")))
    list(explainer.steps(brief=True))
    assert (explainer.explanation.advice, explainer.explanation.nearest) == (["uncordon a"], [])


def test_a_full_gpu_node_is_nearer_than_one_without_gpus(explain):
    gpus = {"a.b/gpu": "2"}
    cluster = [*(b.node(f"n{n}", 8) for n in range(5)), b.node("gpu", 4, extra=gpus)]
    answer = explain([*cluster, b.pod("busy", 4, on="gpu", extra=gpus)], b.pod("p", 1, extra=gpus))
    assert answer["nearest"][0]["node"] == "gpu"


def test_a_smaller_request_is_given_for_the_first_and_the_last_node(explain):
    answer = explain([b.node("a", 3), b.node("b", 1)], b.pod("p", 4))
    assert changes(answer) == {"request less cpu (the first node opens at 3, the last at 1)": 2}


def test_a_bound_pod_is_judged_off_its_node_and_gets_each_rules_score(tmp_path):
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    bound = b.pod("web", cpu=3, on="a", namespace="shop", resourceClaims=claims)
    answer = ask(tmp_path, "explain", [b.node("a"), b.node("big", cpu=32), bound], (), "shop/web")
    assert (answer["fits"], answer["best"]) == (["a", "big"], "big")
    assert [ranked["node"] for ranked in answer["ranking"]] == ["big", "a"]
    assert all(sum(ranked["scores"].values()) == ranked["total"] for ranked in answer["ranking"])
    assert answer["ranking"][0]["scores"]["TaintTolerationPriority"] == 300
    assert "device claims" in answer["text"]


def test_a_pod_that_names_its_node_meets_only_the_kubelet(explain):
    cluster = [b.node("a", taints=[TAINT]), b.node("other")]
    assert explain(cluster, b.pod("new", cpu=1, on="a"))["fits"] == ["a"]
    assert explain(cluster, b.pod("new", cpu=5, on="a"))["fits"] == []


def test_users_rules_get_their_outside_data_and_name_the_pod_in_the_way(explain, tmp_path):
    (plugin := tmp_path / "seats.py").write_text(PLUGIN)
    cluster = [
        b.node("a"),
        b.node("tainted", labels={"broken": "yes"}, taints=[TAINT]),
        b.pod("seated", on="a", labels={"licence": "x"}),
    ]
    answer = explain(cluster[::2], b.pod("new"), "--plugin", plugin)
    assert details(answer) == {"a": ["blocked by default/seated"]}
    assert changes(answer) == {"waive Seats: node(s) had no seat": 1}
    assert "rule Seats failed" in explain(cluster, b.pod("new"), "--plugin", plugin)["notes"][0]

    broken = save(tmp_path / "broken.json", [b.node("a", labels={"broken": "yes"}), b.pod("p")])
    result = run("explain", "p", "--snapshot", broken, "--plugin", plugin)
    assert (result.exit_code, "Seats" in result.stderr) == (2, True)


def test_text_from_the_cluster_cannot_drive_the_terminal(explain):
    taint = {"key": "\x1b]0;x\x07[red]", "effect": "NoSchedule"}
    assert r"taint \x1b]0;x\x07[red]" in explain([b.node("a", taints=[taint])], b.pod("p"))["text"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a pod"),
        (["web"], "there is no pod web in namespace default; try -n shop"),
        (["-f", "app.json"], "deployment/one, job/two"),
        (["web", "--kubeconfig", "app.json"], "not both"),
    ],
)
def test_an_unclear_question_is_refused(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "cluster.json", [b.node("a"), b.pod("web", namespace="shop")])
    save(tmp_path / "app.json", [workload("Deployment", "one"), workload("Job", "two")])
    result = run("explain", "--snapshot", "cluster.json", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert run("explain", "two", "-f", "app.json", "--snapshot", "cluster.json").exit_code == 0


@pytest.mark.parametrize("seed", range(20))
def test_explaining_agrees_with_the_engine_and_changes_nothing(seed):
    rng = random.Random(seed)

    def pod(name, **fields):
        wishes = [
            {"affinity": b.away_from(b.term(WEB, b.ZONE))},
            {"affinity": b.near(b.term({"app": "db"}))},
            {"topologySpreadConstraints": [b.spread(WEB)]},
            {"containers": with_port(80)},
        ]
        labels, priority = rng.choice([WEB, {}]), rng.randrange(3)
        return b.pod(
            name, rng.randrange(4), labels=labels, priority=priority, **fields, **rng.choice(wishes)
        )

    nodes = [b.node(f"n{i}", zone=rng.choice(["x", "y", None])) for i in range(6)]
    engine = b.engine_of(*nodes, *(pod(f"p{i}", on=f"n{rng.randrange(6)}") for i in range(12)))
    before, raw = dict(engine.cluster.pods), pod("new")
    found = explain_pod(engine.cluster, engine.policy, parse_pod(raw))
    explain_pod(engine.cluster, engine.policy, before["default/p0"])
    verdicts = b.verdicts(engine, raw)
    assert set(found.fits) == {node for node, reason in verdicts.items() if not reason}
    assert {n for f in found.failures for n in f.nodes} == verdicts.keys() - set(found.fits)
    assert engine.cluster.pods == before
