"""A mistake in one rule stays small: it fails, runs too long, or has the wrong types."""

import asyncio
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import orjson
import pytest

from extender import predicate
from extender.engine.gangs import plan_gang
from extender.engine.pipeline import Engine
from extender.telemetry.metrics import Metrics
from extender.telemetry.watchdog import Watchdog
from extender.testing import RuleError, gang
from tests import builders as b
from tests.live.extender import Extender
from tests.live.process import wait_for
from tests.plugins.test_cluster_view import policy_with

NODES = ["a", "b", "bare"]
RULES = """\
import re, time
from extender import predicate, priority

@priority("Tier", weight=100)
def tier(pod, node):
    return int(node.labels["tier"]) if "tiered" in pod.labels else 0

@predicate("Strict")
def strict(pod, node):
    if "strict" in pod.labels and node.labels["tier"] != pod.labels["strict"]:
        return "node(s) were of another tier"

@predicate("Loops")
def loops(pod, node):
    while "loops" in pod.labels: pass

@predicate("Sleeps")
def sleeps(pod, node):
    if "sleeps" in pod.labels: time.sleep(3600)

@predicate("Backtracks")
def backtracks(pod, node):
    if "backtracks" in pod.labels: re.match("(a+)+b", "a" * 99)

@predicate("Stubborn")
def stubborn(pod, node):
    while "stubborn" in pod.labels:
        try: time.sleep(3600)
        except: pass

@predicate("Burst")
def burst(pod, node):
    while "burst" in pod.labels: pass
"""
BUDGET = 0.5


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistakes")
    nodes = [b.node("a", labels={"tier": "1"}), b.node("b", labels={"tier": "2"}), b.node("bare")]
    (folder / "cluster.json").write_bytes(orjson.dumps({"kind": "List", "items": nodes}))
    (folder / "rules.py").write_text(RULES)
    options = ["--snapshot", folder / "cluster.json", "--plugin", folder / "rules.py"]
    with Extender(folder, *options, "--rule-budget", BUDGET) as extender:
        yield extender
        extender.stop(signal.SIGTERM)
        assert "stopping" in extender.log()


def ask(server, name, labels, names=NODES, prefix="/decide"):
    return server.filter(b.pod(name, labels=labels, meta={"uid": name}), names, prefix)


def metric(server, name, rule):
    text = server.http.get("/metrics").text
    return float(re.search(rf'extender_{name}{{rule="{rule}"}} (\S+)', text)[1])


def test_a_node_where_a_priority_fails_scores_0_and_the_failure_shows_once(server):
    for number in range(10):
        assert ask(server, f"tiered-{number}", {"tiered": ""})["NodeNames"] == ["b"]
    assert metric(server, "rule_failures_total", "Tier") == 10
    assert 1 <= server.log().count('"rule":"Tier"') <= 2
    ready = server.http.get("/readyz")
    assert ready.status_code == 200
    assert re.match(r"ok\n.*rule Tier failed at \S+rules.py:6: KeyError: 'tier'", ready.text, re.S)


@pytest.mark.parametrize("prefix", ["", "/decide"])
def test_a_failing_predicate_is_an_error_only_if_no_other_node_fits(server, prefix):
    reply = ask(server, f"fits{prefix[1:]}", {"strict": "1"}, prefix=prefix)
    assert (reply["NodeNames"], reply.get("Error", "")) == (["a"], "")
    reply = ask(server, "misfit", {"strict": "3"}, prefix=prefix)
    assert re.fullmatch(r"rule Strict failed at \S+:10: KeyError: 'tier'", reply["Error"])


@pytest.mark.parametrize(
    ("rule", "lines"),
    [("Loops", "15"), ("Sleeps", "19"), ("Backtracks", "23"), ("Stubborn", "2[789]")],
)
def test_a_rule_that_runs_too_long_is_stopped_and_not_run_for_that_pod_again(server, rule, lines):
    label = rule.lower()
    error = ask(server, label, {label: ""})["Error"]
    assert re.match(rf"rule {rule} failed at \S+:{lines}: it ran past its time budget", error)
    # Had the rule been run, this pod would fit: it no longer has the label.
    assert ask(server, label, {})["Error"] == error
    # On a busy machine a sound run can miss the short budget of a rule that has just overrun.
    wait_for(lambda: ask(server, f"sound-{time.monotonic()}", {}).get("NodeNames"))


def test_a_burst_of_unrelated_pods_does_not_cost_the_budget_for_each(server):
    for number in range(40):
        assert "time budget" in ask(server, f"burst-{number}", {"burst": ""})["Error"]
    assert metric(server, "rule_seconds_total", "Burst") < 40 * BUDGET / 2


def test_the_runs_for_one_gang_share_a_budget():
    slow = predicate("Slow")(lambda pod, node: time.sleep(0.04))
    engine = Engine(b.ledger_of(b.node("a")).cluster, policy := policy_with(slow))

    async def plan():
        with Watchdog(Metrics().rules, budget=0.2).installed() as watchdog:
            watchdog.supervise(policy)
            plan_gang(engine, gang("train", 100))

    with pytest.raises(RuleError, match="ran past its time budget"):
        asyncio.run(plan())


TYPED = """\
from extender import Cluster, Node, Pod, predicate, priority

@predicate("Sound")
def sound(pod: Pod, node: Node, cluster: Cluster, limit: int = 1) -> str | None:
    return "full" if cluster.count(owner=pod.owner) > limit else None

@priority("SoundClass")
class SoundClass:
    def __call__(self, pod: Pod, node: Node) -> int: return 1

@predicate("Bool")  # wrong
def gives_bool(pod: Pod, node: Node) -> bool: return True

@priority("Text")  # wrong
def gives_text(pod: Pod, node: Node) -> str: return "high"

@predicate("Swapped")  # wrong
def swapped(node: Node, pod: Pod) -> None: return None
"""


def test_mypy_refuses_wrong_answers_and_swapped_parameters(tmp_path):
    (file := tmp_path / "typed.py").write_text(TYPED)
    options = ["--strict", "--follow-imports=silent", "--config-file=", f"--cache-dir={tmp_path}"]
    command, root = [sys.executable, "-m", "mypy", *options, file], Path(__file__).parents[2]
    output = subprocess.run(command, capture_output=True, text=True, cwd=root).stdout
    wrong = [n for n, line in enumerate(TYPED.splitlines(), 1) if line.endswith("# wrong")]
    assert list(map(int, re.findall(r"typed.py:(\d+): error", output))) == wrong, output
