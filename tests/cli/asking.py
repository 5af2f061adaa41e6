"""Runs explain and simulate in this process, on objects written to files."""

import gc
from copy import deepcopy
from unittest.mock import patch

import orjson
from typer.testing import CliRunner

from extender.cli.main import app
from extender.model.meta import LAST_APPLIED
from tests import builders as b


def run(*arguments, stdin=None):
    # Logging and the collector belong to the test run, and must stay as they are.
    with patch("extender.cli.logs.configure_logs"), patch.object(gc, "freeze"):
        return CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)


def save(path, objects):
    path.write_bytes(orjson.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)}))
    return path


def ask(folder, command, cluster, manifests=(), *arguments):
    """The JSON answer, once the exit status and the text form have been checked against it."""
    arguments = [command, "--snapshot", save(folder / "cluster.json", cluster), *arguments]
    if manifests:
        arguments += ["-f", save(folder / "app.json", manifests)]
    result, text = run(*arguments, "-o", "json"), run(*arguments)
    assert result.stdout, result.stderr
    answer = orjson.loads(result.stdout)
    faults = ("pending", "stuck", "blocked", "violations")
    fits = answer["fits"] if command == "explain" else not any(map(answer.get, faults))
    assert result.exit_code == text.exit_code == (3 if answer["cannot_tell"] else 0 if fits else 1)
    assert text.stdout.startswith("Cannot tell.") == bool(answer["cannot_tell"])
    return answer | {"text": text.stdout, "status": result.exit_code}


def workload(kind, name, replicas=1, pod=None, **spec):
    """`pod` gives the template's spec. Its pods are labelled app=NAME."""
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": (pod or b.pod(name))["spec"]}
    spec = {"template": template, **spec}
    if kind == "Job":
        template["spec"] = template["spec"] | {"restartPolicy": "Never"}
        return b.thing("batch/v1", kind, name, spec={"parallelism": replicas} | spec)
    count = {} if kind == "DaemonSet" else {"replicas": replicas}
    return b.thing("apps/v1", kind, name, spec={"selector": {"matchLabels": labels}} | count | spec)


def owned_by(kind, name):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}
    return {"ownerReferences": [owner]}


def running(made, nodes, *, last_applied=None):
    """A workload as a cluster has it, with a pod on each of these nodes (None: pending)."""
    kind, name, template = made["kind"], made["metadata"]["name"], made["spec"]["template"]
    live = deepcopy(made)
    if last_applied:
        live["metadata"]["annotations"] = {LAST_APPLIED: orjson.dumps(last_applied).decode()}
    labels, owner = template["metadata"]["labels"], owned_by(kind, name)
    if kind == "Deployment":
        labels, owner = labels | {"pod-template-hash": "v1"}, owned_by("ReplicaSet", f"{name}-v1")
    pods = [
        b.pod(f"{name}-{number}", on=node, labels=labels, meta=owner, **template["spec"])
        for number, node in enumerate(nodes)
    ]
    return [live, *pods]


def with_port(port):
    return [b.container(ports=[{"containerPort": port, "hostPort": port}])]
