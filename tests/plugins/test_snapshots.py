"""What a snapshot carries for rules, and what it is known to lack."""

from tests import builders as b
from tests.cli.asking import ask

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
