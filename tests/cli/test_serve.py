"""The commands as processes, without a cluster."""

import http.client
import os
import re
import resource
import signal
import subprocess

import orjson
import pytest
import typer.main
import yaml

from extender.cli.main import app
from tests import builders as b
from tests.live.extender import COMMAND, Extender
from tests.live.process import free_port

MEBIBYTE = 2**20


def run(*arguments, **environment):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("KUBE", "EXTENDER_"))}
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=inherited | environment)


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "cluster.json"
    path.write_bytes(orjson.dumps({"kind": "List", "items": [b.node("a"), b.node("b", cpu=8)]}))
    return path


@pytest.fixture(scope="module")
def server(snapshot):
    with Extender(snapshot.parent, "--snapshot", snapshot) as extender:
        yield extender


def test_the_demo_shows_a_rule_that_spans_nodes_a_gang_and_an_explanation():
    done = run("demo", COLUMNS="200")
    rows = (re.split(" {2,}", line.strip()) for line in done.stdout.splitlines())
    outcome = {row[0]: row[-1] for row in rows}
    assert (done.returncode, done.stderr) == (0, "")
    assert {outcome[f"web-{n}"].partition("-")[0] for n in (1, 2, 3)} == {"east", "north", "west"}
    assert outcome["solver-3"] == "Pending: no licence seat was free"
    assert {outcome[f"train-{n}"] for n in (1, 2, 3)} == {"west-gpu"}
    assert outcome["tune-1"] == 'Pending: gang "tune" has no room for 2 members'
    assert "uncordon west-2" in done.stdout


def test_scheduler_config_prints_what_it_is_asked_for():
    config = yaml.safe_load(run("scheduler-config", "--mode", "decide").stdout)
    assert config["extenders"][0]["urlPrefix"] == "http://127.0.0.1:8888/ahead"
    assert orjson.loads(run("scheduler-config", "--format", "policy").stdout)["kind"] == "Policy"


def test_what_stops_a_start_is_one_line_and_status_2(tmp_path, snapshot, server):
    (tmp_path / "broken").write_text("clusters: [")
    (tmp_path / "odd.json").write_bytes(orjson.dumps(b.node("a", cpu="many")))
    unreachable = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
        "users": [{"name": "u", "user": {"token": "secret-token"}}],
    }
    (tmp_path / "unreachable").write_bytes(orjson.dumps(unreachable))
    tls = ["--tls-cert-file", "c.pem", "--tls-key-file", "k.pem", "--tls-client-ca-file", "ca.pem"]
    for arguments, cause in [
        ([], "kubeconfig"),
        (["--kubeconfig", tmp_path / "broken"], "broken"),
        (["--kubeconfig", tmp_path / "unreachable"], "127.0.0.1"),
        (["--kubeconfig", tmp_path / "unreachable", "--host", "0.0.0.0"], "without mutual TLS"),
        (["--kubeconfig", tmp_path / "unreachable", "--snapshot", snapshot], "not both"),
        (["--snapshot", tmp_path / "odd.json"], "odd.json:1: status.allocatable.cpu: 'many'"),
        (["--snapshot", snapshot, "--provider", "Default"], "did you mean 'DefaultProvider'"),
        (["--snapshot", snapshot, "--port", server.port], "cannot listen"),
        (["--snapshot", snapshot, *tls[:4]], "together"),
        (["--snapshot", snapshot, *tls], "cannot use the certificate c.pem"),
    ]:
        done = run("serve", "--port", 0, *arguments, HOME=str(tmp_path))
        assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
        assert cause in done.stderr
        assert "secret-token" not in done.stderr


def test_every_setting_is_also_an_environment_variable():
    options = typer.main.get_command(app).commands["serve"].params
    assert {option.opts[0]: option.envvar for option in options} == {
        option.opts[0]: "EXTENDER_" + option.opts[0][2:].upper().replace("-", "_")
        for option in options
    }


def test_logs_are_json_and_sigterm_is_a_clean_exit(tmp_path, snapshot):
    with Extender(tmp_path, "--snapshot", snapshot) as extender:
        extender.bind(b.pod("line\nbreak\x1b[31m", meta={"uid": "u"}), "a")
        assert extender.stop(signal.SIGTERM) == 0
        events = [orjson.loads(line) for line in extender.log().splitlines()]
    assert [event["event"] for event in events] == ["listening", "ready", "bind failed", "stopping"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can cap another process")
def test_oversized_and_deeply_nested_bodies_are_refused_under_a_memory_cap(server):
    resource.prlimit(server.pid, resource.RLIMIT_AS, (1024 * MEBIBYTE,) * 2)

    def status(body, **headers):
        link = http.client.HTTPConnection("127.0.0.1", server.port)
        link.request("POST", "/filter", body, {"Content-Type": "application/json", **headers})
        return link.getresponse().status

    assert status(b"", **{"Content-Length": str(10**12)}) == 413
    assert status(b" " * MEBIBYTE for _ in range(257)) == 413
    assert status(b"[" * 100 * MEBIBYTE) == 413
    assert status(b"[" + b"{}," * 30 * MEBIBYTE + b"{}]") == 413
    assert status(b"[" * 10**6 + b"]" * 10**6) == 400
    echoed = orjson.dumps({"Pod": b.pod("p"), "Nodes": {"items": [b.node("a") | {"x": "deep"}]}})
    assert status(echoed.replace(b'"deep"', b"[" * 200 + b"]" * 200)) == 200
    assert status(echoed.replace(b'"deep"', b"[" * 1000 + b"]" * 1000)) == 400
    assert server.filter(b.pod("web", cpu=5), ["a", "b"])["NodeNames"] == ["b"]


def test_schemathesis_finds_no_server_error_or_reply_outside_the_schema(snapshot, tmp_path):
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
    examples = os.environ.get("FUZZ_EXAMPLES", "15")
    with Extender(tmp_path, "--snapshot", snapshot) as extender:
        command = [*COMMAND[:2], "schemathesis.cli", "run", f"{extender.url}/openapi.json"]
        command += ["--checks", checks, "--seed", "1", "--max-examples", examples]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert "Traceback" not in extender.log()
    assert done.returncode == 0, done.stdout + done.stderr
    assert "generated" in done.stdout
