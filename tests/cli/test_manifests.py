"""Manifests as people write them, and their mistakes."""

import random

import orjson
import pytest
import yaml

from tests import builders as b
from tests.cli.asking import run, save, workload
from tests.cli.defaulted import CLUSTER, PODS

WEB = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: &labels {app: web}
  template:
    metadata:
      labels: *labels
    spec:
      containers:
      - name: main
        image: web:1
        resources:
          limits: {cpu: 1.5, memory: 1e9}
"""
HELM = f"""\
---
# Source: chart/templates/off.yaml
---
apiVersion: v1
kind: ConfigMap
metadata: {{name: settings}}
---
apiVersion: serving.knative.dev/v1
kind: Service
spec: {{selector: 7}}
---
{WEB}---
"""


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cluster = save(tmp_path / "cluster.json", [b.node("a")])
    return lambda *more, **options: run(
        "simulate", "--snapshot", cluster, "-ojson", *more, **options
    )


@pytest.mark.parametrize(
    "content",
    [
        HELM.encode(),
        WEB.replace("\n", "\r\n").encode("utf-8-sig"),
        WEB.encode("utf-16"),
        orjson.dumps({"kind": "List", "items": [yaml.safe_load(WEB)]}),
    ],
    ids=["helm", "CRLF and BOM", "PowerShell", "List"],
)
def test_a_file_a_folder_and_a_pipe_give_one_answer(simulate, tmp_path, content):
    (folder := tmp_path / "app" / "deep").mkdir(parents=True)
    (folder / "web.yml").write_bytes(content)
    (folder / "README.md").write_text("# Not: a: manifest")
    (folder / "off.yaml").write_text("\n")
    (folder / "kustomization.yaml").write_text("resources: [web.yml]")
    for source in (folder / "web.yml", "app", "-"):
        answer = orjson.loads(simulate("-f", source, "-n", "shop", stdin=content).stdout)
        assert [pod[:9] for pod in answer["placed"]] == ["shop/web-"] * 2
        assert len(answer["pending"]) == 1
        assert answer["after"]["memory"]["requested"] == 2 * 10**9


POD_FIELD = "      containers:"
MISTAKES = {
    "quantity": ("cpu: 1.5", "cpu: 1.5 cores", 17, "'1.5 cores' is not a quantity"),
    "resource": ("cpu:", "cpus:", 17, "did you mean cpu?"),
    "field": ("resources:", "resource:", 16, "did you mean resources?"),
    "indentation": ("          limits", "        limits", 17, "check its indentation"),
    "kind": ("Deployment", "deployment", 2, "did you mean Deployment?"),
    "wide letters": ("Deployment", "\uff24\uff45\uff50\uff4c", 2, "plain letters"),
    "name": ("name: web", "name: My Web", 4, "lower-case letters"),
    "replicas": ("replicas: 3", 'replicas: "3"', 6, "expected an integer, found a string"),
    "too many": ("replicas: 3", "replicas: 3000000", 6, "from 0 to 150,000"),
    "selector": ("*labels", "{app: api}", 7, "does not match the labels"),
    "no name": ("  name: web", "  labels: {}", 3, "metadata.name: is required"),
    "above limit": ("1e9}", "1e9}\n          requests: {cpu: 2}", 18, "above the limit of 1.5"),
    "class": (POD_FIELD, f"      priorityClassName: hi\n{POD_FIELD}", 13, "no PriorityClass 'hi'"),
    "bare yes": (
        POD_FIELD,
        f"      nodeSelector: {{ssd: yes}}\n{POD_FIELD}",
        13,
        "expected a string",
    ),
    "effect": (POD_FIELD, f"      tolerations: [{{effect: no}}]\n{POD_FIELD}", 13, "effect"),
    "twice": ("1e9}\n", f"1e9}}\n---\n{WEB}", 22, "defined twice"),
}


@pytest.mark.parametrize(("right", "wrong", "line", "cause"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_gets_its_file_line_and_cause(simulate, tmp_path, right, wrong, line, cause):
    (tmp_path / "web.yaml").write_text(WEB.replace(right, wrong))
    result = simulate("-f", "web.yaml")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith(f"extender: web.yaml:{line}: ")
    assert cause in result.stderr


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_no_damaged_manifest_ends_in_a_traceback(simulate, tmp_path, rounds=120):
    rng = random.Random(0)
    statuses = set()
    for _ in range(rounds):
        pod = rng.choice(list(PODS.values()))
        kind = rng.choice(["Deployment", "StatefulSet", "DaemonSet", "Job"])
        objects = orjson.loads(orjson.dumps([*CLUSTER, workload(kind, "w", 2, pod)]))
        parent, key = rng.choice(list(places(rng.choice([objects, objects[-1]]))))
        parent[key] = rng.choice([None, 7, -1, "x", True, [], {}, ["x"], [{}], {"x": []}])
        statuses.add(simulate("-f", save(tmp_path / "app.json", objects)).exit_code)
    assert statuses >= {0, 2}
