"""What a snapshot carries for rules, and what it is known to lack."""

from collections import Counter

from tests import builders as b
from tests.cli.asking import ask, workload
from tests.plugins.cookbook import dataset, labelled_namespace, plugin_options, write_cookbook

BY_ACCOUNT = """
from extender import predicate

@predicate("NoBuilds")
def no_builds(pod, node):
    return "no builds" if pod.service_account == "ci" else None
"""
BY_OUTSIDE_DATA = """
from extender import outside_data, predicate

@outside_data(every=60)
def closed(api):
    return {item["name"] for item in api.get("/closed")["items"]}

@predicate("Open")
def is_open(pod, node):
    return "closed" if node.name in closed.value else None
"""


def explain(folder, rule, cluster):
    (folder / "rule.py").write_text(rule)
    return ask(folder, "explain", cluster, (), "p", "--plugin", folder / "rule.py")


def test_a_snapshot_without_service_accounts_cannot_tell(tmp_path):
    answer = explain(tmp_path, BY_ACCOUNT, [b.node("a"), b.pod("p")])
    assert "the service accounts of pods, which the snapshot lacks" in answer["cannot_tell"][0]
    saved = [b.node("a"), b.pod("p", serviceAccountName="ci")]
    assert explain(tmp_path, BY_ACCOUNT, saved)["status"] == 1


def test_saved_outside_data_is_used_in_place_of_a_fetch(tmp_path):
    record = b.thing("kube-extender.io/v1", "OutsideData", "closed", value="{'a'}")
    cluster = [b.node("a"), b.node("b"), b.pod("p"), record]
    assert explain(tmp_path, BY_OUTSIDE_DATA, cluster)["fits"] == ["b"]


def test_simulate_follows_every_rule_of_the_cookbook_at_once(tmp_path):
    def node(number):
        labels = {"rack": f"r{number // 4}", "env": "prod" if number else "test"}
        labels |= {"sandbox": str(number != 1).lower(), "capacity": "spot" * (number == 3)}
        return b.node(f"n{number}", zone=f"z{number % 2}", labels=labels)

    def saved(kind, name, **fields):
        return b.thing("kube-extender.io/v1", kind, name, **fields)

    # Rack r0 wins by its data. Of its nodes only n3, a spot node, passes every predicate.
    cluster = [*map(node, range(8)), labelled_namespace("default", env="prod")]
    cluster += [dataset("genes", ["n3"]), saved("OutsideData", "cpu_in_use", value="{'n2': 4000}")]
    worker = b.pod("worker", containers=[b.container(image="vendor.example.com/solver")])
    job = workload("Job", "train", 10, worker)
    job["spec"]["template"]["metadata"]["labels"] |= {"dataset": "genes"}
    others = [
        *(b.pod(f"cad-{n}", labels={"licence": "cad"}) for n in range(3)),
        *(b.pod(f"red-{n}", labels={"team": "red"}) for n in range(9)),
    ]
    options = plugin_options(write_cookbook(tmp_path, seats=2))
    answer = ask(tmp_path, "simulate", cluster, [job, *others], *options)
    placed = Counter(name.removeprefix("default/").split("-")[0] for name in answer["placed"])
    assert (answer["status"], placed) == (1, {"train": 3, "cad": 2, "red": 8})
    assert {node for name, node in answer["placed"].items() if "train" in name} == {"n3"}
