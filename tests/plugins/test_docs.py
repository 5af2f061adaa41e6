import importlib
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from extender.cli.options import DEFAULT_PROVIDER, chosen_policy
from extender.documents.reading import read_objects
from extender.engine.pipeline import Engine
from extender.testing import Cluster, node, pod
from tests import builders as b
from tests.plugins.examples import DOCS, write_examples


@pytest.fixture
def example(tmp_path):
    names = write_examples(tmp_path)
    sys.path.insert(0, str(tmp_path))
    yield importlib.import_module
    for name in names:
        sys.modules.pop(name.removesuffix(".py"), None)


def test_the_label_rules(example):
    teams = example("teams")
    nodes = [
        node("red", labels={"team": "red"}),
        node("blue", labels={"team": "blue"}),
        node("shared", labels={"power": "cheap"}),
    ]
    cluster = Cluster([teams.same_team, teams.cheap_power], nodes)
    red = pod(labels={"team": "red"})
    assert cluster.reasons(red)["blue"] == "node(s) belonged to another team"
    assert cluster.scores(red) == {"red": 0, "shared": 200}


def test_the_counting_rule_passes_the_test_shown(example, tmp_path):
    runpy.run_path(tmp_path / "test_seats.py")["test_a_fourth_pod_needs_another_node"]()


def test_the_budget_rule_adds_up_each_namespace(example):
    spot = [node(name, labels={"capacity": "spot"}) for name in "ab"]
    cluster = Cluster([example("budget").spot_budget], spot)
    placed = [cluster.place(pod(namespace=name, requests={"cpu": 3})) for name in "xxxy"]
    assert list(map(bool, placed)) == [True, True, False, True]


def test_the_option_sets_the_number_of_seats(example, tmp_path):
    settings = re.findall(r"seats.py --set (\S+)", (DOCS / "writing-rules.md").read_text())
    policy = chosen_policy(None, [tmp_path / "seats.py"], DEFAULT_PROVIDER, settings=settings)
    licensed = {"licence": "cad"}
    ledger = b.ledger_of(b.node("a"), b.node("b"), b.pod("old", labels=licensed, on="a"))
    found = b.verdicts(Engine(ledger.cluster, policy), b.pod("new", labels=licensed))
    assert found == {"a": "node(s) had no free licence seat", "b": None}


def test_the_slot_rule_reuses_a_freed_slot(example):
    slots = example("slots")
    cluster = Cluster([slots.CaptureSlot], [node("a")])
    first, second, third = [cluster.place(pod(labels={"capture": ""})) for _ in range(3)]
    assert [first.annotations, second.annotations] == [{slots.SLOT: "0"}, {slots.SLOT: "1"}]
    assert third is None
    assert cluster.place(pod()).annotations == {}
    cluster.remove(first)
    assert cluster.place(pod(labels={"capture": ""})).annotations == {slots.SLOT: "0"}


def test_the_load_rule_follows_the_metrics(example):
    load = example("load")
    cluster = Cluster([load.low_load], [node(name, allocatable={"cpu": 4}) for name in "abc"])
    assert cluster.scores(pod()) == {"a": 100, "b": 100, "c": 100}
    usage = {"a": "1000000000n", "b": "5"}
    items = [{"metadata": {"name": name}, "usage": {"cpu": cpu}} for name, cpu in usage.items()]
    load.cpu_in_use.set(load.cpu_in_use.fetch(SimpleNamespace(get=lambda _: {"items": items})))
    assert cluster.scores(pod()) == {"a": 150, "b": 0, "c": 100}


def test_the_gpu_examples(tmp_path):
    write_examples(tmp_path, "gpu-sharing.md")
    (manifest,) = read_objects(tmp_path / "pod.yaml")
    cards = {"aliyun.com/gpu-count": "2", "aliyun.com/gpu-mem": "10"}
    cluster = b.ledger_of(b.node("a", extra=cards)).cluster
    default = Engine(cluster, chosen_policy(None, None, DEFAULT_PROVIDER))
    assert b.verdicts(default, manifest.data) == {"a": "node(s) had no GPU with enough free memory"}

    page = (Path(__file__).parents[2] / "docs/gpu-sharing.md").read_text()
    settings = re.findall(r"--set (Shared[\w.]+=[\w./]+)", page)
    renamed = chosen_policy(None, None, DEFAULT_PROVIDER, settings=settings)
    cluster = b.ledger_of(b.node("a", extra={"example.com/gpus": "2", "example.com/vram": "10"}))
    found = b.verdicts(Engine(cluster.cluster, renamed), b.pod("p", extra={"example.com/vram": 6}))
    assert found == {"a": "node(s) had no GPU with enough free memory"}
