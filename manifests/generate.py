"""`make manifests`: writes the files in this folder that follow from the code or from the chart.

The chart gets its rights and scheduler configurations from the code. The kustomize folders and
alerts.yaml then come from the chart.
"""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

import orjson
import yaml
from typer.testing import CliRunner

from extender.cli.main import app
from extender.feed.kinds import KINDS
from extender.install.doctor.access import Right, needed_rights
from extender.model.groups import CONTROLLER_KINDS
from tests.live.binaries import helm

MANIFESTS = Path(__file__).parent
NAME = "kube-extender"
HEADER = "# Written by `make manifests`. Do not edit.\n"
CHART_RELEASES = range(29, 38)
KUSTOMIZE_VERSION = "v1.34.3"

MODES = {
    "advise": ["--mode=advise"],
    "decide": ["--mode=decide", "--no-place-ahead"],
    "ahead": ["--mode=decide"],
}
METRICS_RIGHTS = [
    {"apiGroups": ["metrics.k8s.io"], "resources": ["nodes", "pods"], "verbs": ["get", "list"]}
]
# The chart's values that each overlay stands for.
OVERLAY_VALUES = {
    "advise": ["--set=mode=advise"],
    "decide": [],
    "rules": [
        f"--set-file=rules={MANIFESTS / 'overlays/rules/rules.py'}",
        f"--set-json=ruleRights={orjson.dumps(METRICS_RIGHTS).decode()}",
    ],
}


def generated():
    """Each file's path and text. Write one before asking for the next, which may depend on it."""
    yield "chart/files/rights.yaml", HEADER + _yaml(_rbac_rules())
    configs = {mode: _configs_by_release(options) for mode, options in MODES.items()}
    yield "chart/files/scheduler-configs.yaml", HEADER + _yaml(configs)
    yield "kubeadm/rbac.yaml", HEADER + _rights_for_the_default_scheduler()
    yield "alerts.yaml", HEADER + (MANIFESTS / "chart/files/alerts.yaml").read_text()

    advise, decide, rules = (_render(OVERLAY_VALUES[o]) for o in ("advise", "decide", "rules"))
    for name in ("rbac.yaml", "availability.yaml", "flow-schemas.yaml", "deployment.yaml"):
        yield f"base/{name}", HEADER + advise[name]
    for overlay, files in (("advise", advise), ("decide", decide)):
        config = yaml.safe_load(files["config.yaml"])["data"]["config.yaml"]
        yield f"overlays/{overlay}/config.yaml", config
    yield "overlays/decide/patch.yaml", HEADER + _deployment_patch(advise, decide)
    yield "overlays/rules/patch.yaml", HEADER + _deployment_patch(decide, rules)
    yield "overlays/rules/rbac.yaml", HEADER + rules["rule-rights.yaml"]
    yield "overlays/policy/policy.json", _scheduler_config("--format=policy", "--kube-version=1.21")


def _rbac_rules():
    # A rule that reads pod.owner must need no further rights.
    owners = [KINDS[name].resource for name in CONTROLLER_KINDS]
    for_rules = [Right(v, each.plural, each.group) for each in owners for v in ("list", "watch")]
    verbs = defaultdict(list)
    for right in dict.fromkeys([*needed_rights(evicts=True), *for_rules]):
        resource = f"{right.resource}/{right.subresource}".rstrip("/")
        verbs[right.group, resource].append(right.verb)
    resources = defaultdict(list)
    for (group, resource), allowed in sorted(verbs.items()):
        resources[group, *sorted(allowed)].append(resource)
    return [
        {"apiGroups": [group], "resources": names, "verbs": allowed}
        for (group, *allowed), names in resources.items()
    ]


def _rights_for_the_default_scheduler():
    group, name = "rbac.authorization.k8s.io", f"{NAME}-sidecar"
    common = {"apiVersion": f"{group}/v1", "metadata": {"name": name}}
    role = {"kind": "ClusterRole", **common, "rules": _rbac_rules()}
    binding = {
        "kind": "ClusterRoleBinding",
        **common,
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": name},
        "subjects": [{"apiGroup": group, "kind": "User", "name": "system:kube-scheduler"}],
    }
    return f"{_yaml(role)}---\n{_yaml(binding)}"


def _configs_by_release(options):
    """An entry for each release whose configuration differs from that of the one before."""
    entries = []
    for release in CHART_RELEASES:
        text = _scheduler_config(
            *options, f"--scheduler-name={NAME}", f"--kube-version=1.{release}"
        )
        config = yaml.safe_load(text)
        if not entries or config != entries[-1]["config"]:
            entries.append({"since": release, "config": config})
    return entries


def _scheduler_config(*options):
    result = CliRunner().invoke(app, ["scheduler-config", *options])
    assert result.exit_code == 0, result.output
    return result.stdout


def _render(values):
    """The text of each template."""
    command = [helm(), "template", NAME, MANIFESTS / "chart", f"--namespace={NAME}", *values]
    output = subprocess.check_output([*command, f"--kube-version={KUSTOMIZE_VERSION}"], text=True)
    output = re.sub(rf"({NAME}-scheduler)-[0-9a-f]{{10}}", r"\1", output)  # Kustomize adds its own.
    _, *parts = re.split(r"^---\n# Source: .*/(.+)\n", output, flags=re.MULTILINE)
    documents = defaultdict(list)
    for template, text in zip(parts[::2], parts[1::2], strict=True):
        documents[template].append(text.strip() + "\n")
    return {template: "---\n".join(texts) for template, texts in documents.items()}


def _deployment_patch(before, after):
    old, new = (yaml.safe_load(files["deployment.yaml"]) for files in (before, after))
    return _yaml(list(_additions(old, new, "")))


def _additions(old, new, path):
    """The JSON patch from `old` to `new`, which may only have gained keys and last items."""
    if isinstance(old, dict):
        for key, value in new.items():
            if key in old:
                yield from _additions(old[key], value, f"{path}/{key}")
            else:
                yield {"op": "add", "path": f"{path}/{key}", "value": value}
    elif isinstance(old, list):
        for index, item in enumerate(old):
            yield from _additions(item, new[index], f"{path}/{index}")
        for item in new[len(old) :]:
            yield {"op": "add", "path": f"{path}/-", "value": item}
    else:
        assert old == new, f"an overlay changes {path}"


def _yaml(document):
    return yaml.safe_dump(document, sort_keys=False)


if __name__ == "__main__":
    for path, text in generated():
        (MANIFESTS / path).write_text(text)
