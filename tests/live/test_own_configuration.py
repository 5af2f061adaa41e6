"""Adding the extender to a scheduler's configuration leaves placement as it was."""

import subprocess
from collections import Counter
from contextlib import contextmanager

import orjson
import pytest

from extender.install.scheduler_config import scheduler_config
from extender.policy.reading import read_scheduler_file
from tests import builders as b
from tests.live.binaries import binary
from tests.live.differential.random_config import random_config
from tests.live.extender import Extender, node_of, printed_config
from tests.live.process import free_port
from tests.live.test_doctor import doctor

GPU, TOKEN = "example.com/gpu", "example.com/token"
IN_THE_POOL = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["mine"]}]}
ARGS = {
    "NodeResourcesFit": {
        "ignoredResources": [TOKEN],
        "scoringStrategy": {"type": "MostAllocated", "resources": [{"name": GPU, "weight": 5}]},
    },
    "PodTopologySpread": {
        "defaultingType": "List",
        "defaultConstraints": [
            {"maxSkew": 1, "topologyKey": b.ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        ],
    },
    "NodeAffinity": {"addedAffinity": {b.REQUIRED: {"nodeSelectorTerms": [IN_THE_POOL]}}},
}
OWN = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "profiles": [
        {
            "schedulerName": "default-scheduler",
            "plugins": {"score": {"enabled": [{"name": "NodeResourcesFit", "weight": 5}]}},
            "pluginConfig": [{"name": name, "args": args} for name, args in ARGS.items()],
        },
        {"schedulerName": "plain"},
    ],
}
ZONES = dict(zip("123456", "aaaabc", strict=True))


def written(path, document):
    path.write_bytes(orjson.dumps(document))
    return path


@contextmanager
def installed(plane, folder, mode, config=OWN, *, reads_it=True):
    """A scheduler on that configuration, with the extender added unless the mode is stock."""
    if mode == "stock":
        with plane.scheduler(config):
            yield
        return
    port, own = free_port(), written(folder / "own.json", config)
    joined = printed_config(f"http://127.0.0.1:{port}", "--from", own, "--mode", mode)
    file = written(folder / "joined.json", joined)
    arguments = ["--kubeconfig", plane.kubeconfig, *(["--policy", file] if reads_it else [])]
    with Extender(folder, *arguments, port=port), plane.scheduler(joined):
        yield


def nodes_of(plane, prefix, count, **fields):
    pods = [b.pod(f"{prefix}-{number}", **fields) for number in range(count)]
    plane.create_all(pods)
    return [node_of(plane, pod["metadata"]["name"]) for pod in pods]


@pytest.mark.parametrize("mode", ["stock", "advise", "decide"])
def test_each_argument_and_each_profile_is_obeyed(plane, tmp_path, mode):
    pool = {"labels": {"pool": "mine"}, "extra": {GPU: "8"}}
    plane.create_all([b.node(name, zone=zone, **pool) for name, zone in ZONES.items()])
    plane.create(b.node("roomy", cpu=64, memory="256Gi", zone="a", extra={GPU: "1"}))
    plane.create(b.service("web", {"app": "web"}))
    with installed(plane, tmp_path, mode):
        packed = nodes_of(plane, "gpu", 6, extra={GPU: 1})
        spread = nodes_of(plane, "web", 12, cpu="100m", labels={"app": "web"})
        with_token = nodes_of(plane, "token", 1, extra={TOKEN: 1})
        assert len(set(packed)) == 1
        assert {*packed, *spread, *with_token} <= ZONES.keys()
        assert Counter(ZONES[name] for name in spread) == {"a": 4, "b": 4, "c": 4}
        assert nodes_of(plane, "plain", 1, cpu=2, memory="1Gi", schedulerName="plain") == ["roomy"]
        if mode != "stock":
            status, output = doctor(plane, "--scheduler-config", tmp_path / "joined.json")
            assert (status, "follows the rules in the scheduler's file" in output) == (0, True)


def test_doctor_reports_an_extender_that_was_not_given_the_file(plane, tmp_path):
    plane.create(b.node("n", labels={"pool": "mine"}))
    with installed(plane, tmp_path, "decide", reads_it=False):
        status, output = doctor(plane, "--scheduler-config", tmp_path / "joined.json")
    for rule in ("PodFitsResources", "MatchNodeSelector", "EvenPodsSpread", "MostRequested"):
        assert rule in output.partition("does not follow the scheduler's file")[2].splitlines()[0]
    assert "other profiles share the extender, and get its rules too: plain" in output
    assert status == 1


def test_start_up_names_the_hard_constraints_that_a_policy_leaves_off(tmp_path):
    policy = written(tmp_path / "policy.json", {"predicates": [{"name": "GeneralPredicates"}]})
    snapshot = written(tmp_path / "snapshot.json", b.node("n"))
    with Extender(tmp_path, "--snapshot", snapshot, "--policy", policy) as extender:
        lines = extender.log_path.read_text().splitlines()
    (warning,) = [line for line in lines if "left off" in line]
    assert "MatchInterPodAffinity" in orjson.loads(warning)["rules"]


@pytest.mark.parametrize("seed", range(8))
def test_the_scheduler_accepts_what_each_mode_makes_of_a_random_file(plane, tmp_path, seed):
    config = random_config(seed) | {"clientConnection": {"kubeconfig": str(plane.kubeconfig)}}
    for mode in ("decide", "advise"):
        original = read_scheduler_file(written(tmp_path / "own.json", config))
        config = scheduler_config(url="http://127.0.0.1:8888", original=original, mode=mode)
        # With this flag it builds every profile's plugins, and then exits.
        flags = [f"--write-config-to={tmp_path / 'read.yaml'}", "--secure-port=0"]
        file = written(tmp_path / "joined.json", config)
        command = [binary("1.34", "kube-scheduler"), f"--config={file}", *flags]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr[-500:]
