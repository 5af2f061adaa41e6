import copy
import random
from pathlib import Path

import orjson
import pytest

from extender.engine.registry import Registration, Registry
from extender.model.node import parse_node
from extender.rules.contract import Predicate, RuleError
from tests import builders as b
from tests.web.support import Site

WIRE = Path(__file__).parent / "wire"  # Bodies as the real schedulers sent them.
VERSIONS = ["1.9.8", "1.22.4", "1.34.3"]
FORMS = ["names", "nodes"]


def captured(version, verb, form="names"):
    return orjson.loads((WIRE / f"{version}-{verb}-{form}.json").read_bytes())


def site_with_n0_full(*more):
    nodes = [b.node(f"n{i}", 4, "128Gi") for i in range(3)]
    return Site(*nodes, b.pod("big", cpu=4, on="n0"), b.pod("small", cpu=1, on="n1"), *more)


def fitting(reply):
    if reply["Nodes"] is None:
        return sorted(reply["NodeNames"])
    assert reply["NodeNames"] is None
    return sorted(node["metadata"]["name"] for node in reply["Nodes"]["items"])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("version", VERSIONS)
def test_captured_filter_and_prioritize(version, form):
    site, body = site_with_n0_full(), captured(version, "filter", form)
    reply = site.post("/filter", body)
    assert (fitting(reply), reply["Error"]) == (["n1", "n2"], "")
    assert reply["FailedNodes"] == reply["FailedAndUnresolvableNodes"] == {"n0": "Insufficient cpu"}
    if form == "nodes":
        assert all(node in body["Nodes"]["items"] for node in reply["Nodes"]["items"])

    reply = site.post("/decide/filter", body)
    assert (fitting(reply), reply["FailedNodes"]) == (["n2"], {})

    scores = site.post("/prioritize", captured(version, "prioritize", form))
    assert {score["Host"]: score["Score"] for score in scores} == {"n0": 0, "n1": 7, "n2": 10}


@pytest.mark.parametrize("prefix", ["", "/decide"])
@pytest.mark.parametrize("version", VERSIONS)
def test_captured_bind(version, prefix):
    site, body = site_with_n0_full(), captured(version, "bind")
    assert "was not found" in site.post(f"{prefix}/bind", body)["Error"]
    site.post(f"{prefix}/filter", captured(version, "filter"))
    for _ in range(2):
        assert site.post(f"{prefix}/bind", body) == {"Error": ""}
    assert site.ledger.bound(body["PodUID"]).node_name == body["Node"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("version", VERSIONS[1:])
def test_captured_preempt(version, form):
    body = captured(version, "preempt", form)
    sent = body["NodeNameToMetaVictims"] or body["NodeNameToVictims"]
    uids = {n: (v := sent[n]["Pods"][0]).get("UID") or v["metadata"]["uid"] for n in sent}
    victims = [b.pod(node, cpu=3, on=node, meta={"uid": uid}) for node, uid in uids.items()]
    site = Site(b.node("n0"), b.node("n1"), b.node("n2", unschedulable=True), *victims)
    assert site.post("/preempt", body)["NodeNameToMetaVictims"] == {
        node: {"Pods": [{"UID": uids[node]}], "NumPDBViolations": 0} for node in ("n0", "n1")
    }


def test_whole_nodes_are_judged_as_sent_with_the_caches_pods_and_not_kept():
    site = site_with_n0_full()
    sent = [b.node("n0", cpu=5), b.node("n1", cpu=1), b.node("new")]
    pod = b.pod("web", cpu=1)
    assert fitting(site.post("/filter", {"Pod": pod, "Nodes": {"items": sent}})) == ["n0", "new"]
    assert site.post("/filter", {"Pod": pod, "NodeNames": ["n0", "n1", "new"]})["FailedNodes"] == {
        "n0": "Insufficient cpu",
        "new": "node(s) were not yet known to the extender",
    }


def test_an_unchanged_name_list_is_still_judged_afresh():
    site = site_with_n0_full()

    def ask(cpu, names):
        return fitting(site.post("/filter", {"Pod": b.pod("web", cpu=cpu), "NodeNames": names}))

    assert ask(1, ["n1", "n2"]) == ["n1", "n2"]
    assert ask(4, ["n1", "n2"]) == ["n2"]
    site.ledger.observe_node("n2", None)
    assert ask(1, ["n1", "n2"]) == ["n1"]
    assert site.send("/filter", b'{"Pod":{"x":"' + b',"NodeNames":["n1","n2"]}').status_code == 400
    assert ask(0, ["n0", "n1", "n2"]) == ["n0", "n1"]


@pytest.mark.parametrize("key", ["NodeNames", "nodenames", "nodeNames", "NODENAMES"])
def test_keys_are_read_in_any_case(key):
    reply = site_with_n0_full().post("/filter", {"pod": b.pod("web"), key: ["n2"], "nodes": None})
    assert reply["NodeNames"] == ["n2"]


@pytest.mark.parametrize("prefix", ["", "/decide"])
def test_no_node_fitting_is_no_error_and_each_node_gets_all_its_reasons(prefix):
    body = {"Pod": b.pod("web", cpu=4, memory="200Gi"), "NodeNames": ["n0", "n2"]}
    reply = site_with_n0_full().post(f"{prefix}/filter", body)
    assert (reply["NodeNames"], reply["Error"]) == ([], "")
    assert reply["FailedNodes"] == {
        "n0": "Insufficient cpu, Insufficient memory",
        "n2": "Insufficient memory",
    }


@pytest.mark.parametrize("offer", [{"NodeNames": []}, {"Nodes": {"items": None}}])
def test_an_empty_offer_gets_an_empty_answer(offer):
    site, body = site_with_n0_full(), {"Pod": b.pod("web")} | offer
    assert fitting(site.post("/decide/filter", body)) == site.post("/prioritize", body) == []


def test_only_the_best_nodes_get_ten():
    site = Site(
        b.node("a", cpu=400), b.node("b", cpu=400), b.node("close", cpu=40), b.node("worst")
    )
    body = {"Pod": b.pod("web", cpu=1), "NodeNames": ["a", "b", "close", "worst", "unknown"]}
    assert [score["Score"] for score in site.post("/prioritize", body)] == [10, 10, 9, 0, 0]
    body["NodeNames"] = ["unknown", "close", "b", "worst", "close"]
    scores = [(score["Host"], score["Score"]) for score in site.post("/prioritize", body)]
    assert scores == [("unknown", 0), ("close", 9), ("b", 10), ("worst", 0), ("close", 9)]


def test_a_rule_that_raises_gives_one_error_and_reserves_nothing():
    class Broken(Predicate):
        def reject(self, pod, nodes, cluster):
            raise KeyError("seats")

    registry = Registry()
    registry.add_predicate("Broken", Registration(lambda argument: Broken()))
    site = Site(b.node("a"), b.node("b"), policy=b.policy_of(registry=registry))
    reply = site.post("/decide/filter", {"Pod": b.pod("web"), "NodeNames": ["a", "b"]})
    assert reply["Error"] == "rule Broken failed: KeyError: 'seats'(Count=2)"
    assert (reply["NodeNames"], site.ledger.reservations) == ([], {})
    assert str(RuleError({"A": 2, "B": 1})) == "[A(Count=2), B]"


@pytest.mark.parametrize(
    ("path", "body", "status", "error"),
    [
        ("/filter", b"{", 400, "the body is not JSON"),
        ("/filter", b"", 400, "the body is not JSON"),
        ("/filter", b'{"Pod": "\xff"}', 400, "the body is not JSON"),
        ("/filter", [], 422, "body: expected an object"),
        ("/filter", {"NodeNames": []}, 422, "Pod: Field required"),
        ("/filter", {"Pod": b.pod("p")}, 422, "body: NodeNames or Nodes is required"),
        ("/filter", {"Pod": b.pod("p"), "NodeNames": ["a", 1]}, 422, "NodeNames[1]: "),
        ("/filter", {"Pod": {}, "NodeNames": []}, 422, "Pod.metadata.name: is required"),
        (
            "/decide/filter",
            {"Pod": b.pod("p", cpu="two"), "NodeNames": []},
            422,
            "Pod.spec.containers[0].resources.requests.cpu: 'two' is not a quantity",
        ),
        (
            "/prioritize",
            {"Pod": b.pod("p"), "Nodes": {"items": [b.node("a"), b.node("b", taints="none")]}},
            422,
            "Nodes.items[1].spec.taints: expected a list, found a string",
        ),
        (
            "/preempt",
            {"Pod": b.pod("p"), "NodeNameToVictims": {"a": {"Pods": [{}]}}},
            422,
            "NodeNameToVictims.a.Pods[0].metadata.name: is required",
        ),
        ("/bind", {"PodName": "p", "PodNamespace": "default", "Node": ""}, 422, "Node: "),
    ],
)
def test_a_malformed_request_is_told_which_field_is_wrong(path, body, status, error):
    response = site_with_n0_full().send(path, body)
    assert response.status_code == status
    assert response.json()["Error"].startswith(error)


def places(value):
    """Every container in a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list) and key != "managedFields":
            yield from places(value[key])


@pytest.mark.parametrize("path", sorted(WIRE.glob("1.34*")), ids=lambda path: path.stem)
def test_no_mutation_of_a_captured_body_is_a_server_error(path):
    rng, site = random.Random(path.stem), site_with_n0_full()
    original, verb = orjson.loads(path.read_bytes()), path.stem.split("-")[1]
    odd = [None, True, -1, 2**63, 1e300, "", "\x00/%", [], [None], [[]], {}, {"a": {}}]
    statuses = set()
    for _ in range(80):
        body = copy.deepcopy(original)
        parent, key = rng.choice(list(places(body)))
        parent[key] = rng.choice(odd)
        statuses.add(site.send(f"{rng.choice(['', '/decide'])}/{verb}", body).status_code)
    assert statuses == {200, 422}


@pytest.mark.parametrize("prefix", ["", "/decide"])
def test_repeated_refusals_follow_the_offer_and_the_cluster(prefix):
    site = Site(b.node("a", cpu=1), b.node("b", cpu=1))

    def failed(*names):
        body = {"Pod": b.pod("stuck", cpu=2), "NodeNames": names}
        return site.post(f"{prefix}/filter", body)["FailedNodes"]

    short, unknown = "Insufficient cpu", "node(s) were not yet known to the extender"
    assert failed("a", "b") == failed("a", "b") == {"a": short, "b": short}
    assert failed("a", "b", "c") == {"a": short, "b": short, "c": unknown}
    site.ledger.observe_node("b", None)
    site.ledger.observe_node("c", parse_node(b.node("c", cpu=1)))  # It takes over b's slot.
    assert failed("a", "b", "c") == {"a": short, "b": unknown, "c": short}
    site.ledger.observe_node("a", parse_node(b.node("a", cpu=1, unschedulable=True)))
    assert failed("a", "b", "c") == {"a": "node(s) were unschedulable", "b": unknown, "c": short}
