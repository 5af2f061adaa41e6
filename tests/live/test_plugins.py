"""Users' rules, as the docs show them, behind the real 1.34 scheduler."""

from collections import Counter

import orjson
import pytest

from tests import builders as b
from tests.live.custom_kinds import node_metrics, usage
from tests.live.extender import Extender, node_of, placements, refusal, scheduling, settled
from tests.live.process import wait_for
from tests.plugins.examples import write_examples

LICENSED = {"licence": "cad"}
NO_SEAT = "node(s) had no free licence seat"

FRAGILE = """\
from extender import predicate

@predicate("Fragile")
def fragile(pod, node):
    if "fragile" in pod.labels:
        return node.labels[node.name]
"""
GATED = """\
from pathlib import Path
from extender import outside_data, predicate

@outside_data(every=0.1)
def gate():
    return Path(__file__).with_name("gate").read_text()

@predicate("Gate", reads=["labels[gated]"])
def gated(pod, node):
    if "gated" in pod.labels and gate.value != "open":
        return "node(s) were behind the gate"
"""


@pytest.fixture
def folder(tmp_path):
    write_examples(tmp_path)
    (tmp_path / "fragile.py").write_text(FRAGILE)
    (tmp_path / "gated.py").write_text(GATED)
    return tmp_path


@pytest.mark.parametrize("mode", ["advise", "decide"])
def test_a_burst_fills_every_seat_and_no_more(plane, folder, mode):
    plane.create_all([b.priority_class(100), *(b.node(f"n{n}") for n in range(30))])
    with scheduling(plane, mode, "--plugin", folder / "seats.py"):
        plane.create_all([b.pod(f"p{n}", labels=LICENSED) for n in range(100)])
        # No pod leaves, so a node that ever held four would still hold them.
        bound, refused = settled(plane, f"30 {NO_SEAT}")
        assert Counter(pod["spec"]["nodeName"] for pod in bound) == {f"n{n}": 3 for n in range(30)}
        assert len(refused) == 10
        if mode == "advise":
            return
        plane.create(b.pod("urgent", labels=LICENSED, priorityClassName="p100"))
        node_of(plane, "urgent")
        after = placements(plane)
    assert len(after) == 100
    assert Counter(after.values()) == {None: 10} | {f"n{n}": 3 for n in range(30)}


def test_a_rule_that_raises_fails_its_pod_alone_and_a_refresh_wakes_a_pod(plane, folder):
    plane.create_all([b.node(f"n{n}") for n in range(30)])
    (folder / "gate").write_text("shut")
    plugins = ["--plugin", folder / "fragile.py", "--plugin", folder / "gated.py"]
    with scheduling(plane, "decide", *plugins) as extender:
        plane.create(b.pod("fragile", labels={"fragile": ""}))
        message = wait_for(lambda: refusal(plane.get("Pod", "fragile")))
        assert message.startswith(f"rule Fragile failed at {folder}/fragile.py:6: KeyError: 'n")
        assert message.endswith("'(Count=30)")
        plane.delete("Pod", "fragile")
        logged = [orjson.loads(line) for line in extender.log().splitlines() if "Fragile" in line]
        assert logged[0]["exception"].count('fragile.py", line 6') == 1

        plane.create(b.pod("sound"))
        node_of(plane, "sound")
        plane.create(b.pod("gated", labels={"gated": ""}))
        wait_for(lambda: "30 node(s) were behind the gate" in refusal(plane.get("Pod", "gated")))
        (folder / "gate").write_text("open")
        node_of(plane, "gated")
        assert "kube-extender.io/woken-at" in plane.get("Pod", "gated")["metadata"]["annotations"]


def test_with_a_snapshot_the_server_is_ready_once_it_has_its_outside_data(folder):
    (folder / "cluster.json").write_bytes(orjson.dumps(b.node("n")))
    arguments = ["--snapshot", folder / "cluster.json", "--plugin", folder / "gated.py"]
    with Extender(folder, *arguments, wait=False) as extender:
        gated = b.pod("gated", labels={"gated": ""})
        assert extender.status("/readyz") == 503
        assert "waiting for the first value of gate" in extender.filter(gated, ["n"])["Error"]
        (folder / "gate").write_text("open")
        wait_for(lambda: extender.filter(gated, ["n"])["NodeNames"] == ["n"])


@pytest.fixture
def metrics_path(plane):
    with node_metrics(plane) as path:
        yield path


def test_the_load_rule_reads_the_metrics_api(plane, folder, metrics_path):
    in_use = {"busy": "3900m", "calm": "123456789n", "warm": "2"}
    for name, cpu in in_use.items():
        plane.create(b.node(name))
        plane.request("POST", metrics_path, usage(name, cpu))
    arguments = ["--kubeconfig", plane.kubeconfig, "--plugin", folder / "load.py"]
    with Extender(folder, *arguments) as extender:

        def grades():
            reply = extender.post("/prioritize", {"Pod": b.pod("p"), "NodeNames": list(in_use)})
            return {entry["Host"]: entry["Score"] for entry in reply}

        wait_for(lambda: grades() == {"busy": 0, "calm": 10, "warm": 5})
