"""A large List is read item by item, and its replicas by a short cut. The result is the same."""

import random
from collections import Counter
from contextlib import suppress

import msgspec
import orjson
import pytest

from extender.documents import json_syntax
from extender.feed.replicas import ReplicaReader
from extender.model.pod import parse_pod
from extender.model.receipt import with_receipt
from extender.model.releases import DEFAULT_RELEASE
from tests import builders as b
from tests.bench import cluster
from tests.cli.asking import ask, run, running, save, workload
from tests.live.differential.random_cluster import random_cluster
from tests.model.test_mutations import OTHER_KINDS, mutated


def another_replica(pod, number):
    uid = f"uid-{number}"
    meta = {"name": f"p{number}", "uid": uid, "creationTimestamp": f"2026-01-01T00:00:0{number}Z"}
    meta["annotations"] = with_receipt("uid-1", {"card": "1"}) | {"card": str(number)}
    status = pod.get("status", {}) | {"startTime": f"2026-01-0{number}T01:00:00+02:00"}
    spec = pod["spec"] | {"nodeName": f"n{number}" if number < 3 else ""}
    return pod | {"metadata": pod["metadata"] | meta, "spec": spec, "status": status}


@pytest.mark.parametrize("seed", range(2))
def test_the_short_cut_gives_the_same_pod_or_none(seed):
    dice, reader, outcomes = random.Random(seed), ReplicaReader(lambda pod: True), Counter()
    ephemeral = b.pod("e", volumes=[{"name": "scratch", "ephemeral": {}}])
    typical = [*cluster.placed_pods(3, cluster.nodes(3)), ephemeral, *OTHER_KINDS]
    objects = [*random_cluster(seed + 1, 20), *typical * 5]
    for _ in range(400):
        original = dice.choice([obj for obj in objects if obj["kind"] == "Pod"])
        replicas = [another_replica(original, number) for number in (1, 2, 3)]
        damaged = [mutated(dice, replica)[0] for replica in replicas]
        for obj in [*replicas, *damaged, dice.choice(objects)]:
            with suppress(orjson.JSONEncodeError):
                pod = reader.read(msgspec.Raw(orjson.dumps(obj)), DEFAULT_RELEASE)
                assert pod is None or (obj["kind"], pod) == ("Pod", parse_pod(obj))
                outcomes[pod is None] += 1
    assert min(outcomes[True], outcomes[False]) > 300


@pytest.fixture
def all_files_are_large(monkeypatch):
    monkeypatch.setattr(json_syntax, "HAND_WRITTEN_BYTES", 0)


def test_a_replica_that_is_not_ready_still_holds_up_a_drain(tmp_path, all_files_are_large):
    live, *pods = running(workload("Deployment", "web", 3), "abb")
    for pod, ready in zip(pods, ["True", "True", "False"], strict=True):
        pod["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}
    spec = {"selector": {"matchLabels": {"app": "web"}}, "minAvailable": 2}
    objects = [b.node("a"), b.node("b"), live, *pods]
    objects.append(b.thing("policy/v1", "PodDisruptionBudget", "web", spec=spec))
    assert list(ask(tmp_path, "simulate", objects, (), "--drain", "a")["blocked"]) == [
        "default/web-0"
    ]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (b'"priority":"high"', ":3: items[1].spec.priority: expected an integer"),
        (b'"priority":1e999', ":3: not valid JSON"),
        (b'"priority":"\xff"', ":3: not UTF-8"),
        (b'"priority":', ":3: not valid JSON"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, all_files_are_large, written, message):
    path = save(
        tmp_path / "c.json", [b.node("a"), b.pod("p", priority=1, status={"phase": "Pending"})]
    )
    lines = path.read_bytes().replace(
        b'{"apiVersion":"v1","kind":"', b'\n{"apiVersion":"v1","kind":"'
    )
    path.write_bytes(lines.lstrip().replace(b'"priority":1', written))
    result = run("explain", "p", "--snapshot", path)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


def test_a_list_whose_kind_is_miswritten_is_not_dropped(tmp_path, all_files_are_large):
    path = save(tmp_path / "c.json", [b.node("a"), b.pod("p")])
    path.write_bytes(path.read_bytes().replace(b'"List"', b'"list"'))
    assert "kind: unknown kind; did you mean List?" in run("audit", "--snapshot", path).stderr
