"""Asks the real 1.34 scheduler about many pending pods, and lets it change nothing.

It starts once every object exists, so its caches are complete. It may only read, so it evicts and
nominates nobody. Its reserve step always fails, so each pod that it has scored is forgotten before
the next is looked at. Its filters and scores are the default ones, or a configuration's.
"""

import re
from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, field

import orjson

from extender.engine.pipeline import Engine
from extender.feed.kinds import KINDS
from extender.model.pod import parse_pod
from tests import builders as b
from tests.live.differential.recorder import Recorder
from tests.live.process import wait_for

_SCORE = re.compile(
    r'"Plugin scored node for pod".* pod="\w+/(\S+)" plugin="(\w+)" node="(\S+)" score=(\d+)'
)
_TOTAL = re.compile(r'final score for pod".* pod="\w+/(\S+)" node="(\S+)" score=(\d+)')
_NO_FIT = re.compile(r'no fit; waiting".* pod="\w+/(\S+)" err=(".*")')
_ERROR = re.compile(r'"Error scheduling pod; retrying" err=(".*") .*pod="\w+/(\S+)"')
_RBAC = "rbac.authorization.k8s.io/v1"


@dataclass
class Answer:
    fitting: list = field(default_factory=list)
    message: str = ""
    totals: dict = field(default_factory=dict)
    by_plugin: dict = field(default_factory=lambda: defaultdict(dict))
    victims: dict = field(default_factory=dict)
    """For each node where preemption would work: the UIDs, and the number of budget violations."""


def ask(plane, names, *, score=True, config=None):
    """The scheduler's Answer for each of these pending pods."""
    # With its earlier steps off, this plugin finds no state to reserve from, and fails.
    devices = [{"name": "DynamicResources"}]
    config = deepcopy(config or {"profiles": [{}]})
    plugins = config["profiles"][0].setdefault("plugins", {})
    plugins.setdefault("multiPoint", {}).setdefault("disabled", []).extend(devices)
    plugins["reserve"] = {"disabled": [{"name": "*"}], "enabled": devices}
    answers = {name: Answer() for name in names}
    with Recorder(lambda name: score and name in answers) as recorder:
        config |= {
            "percentageOfNodesToScore": 100,
            "clientConnection": {"kubeconfig": str(_read_only_kubeconfig(plane))},
            "extenders": [
                *config.get("extenders", ()),
                recorder.registration("filter", "preempt", "bind"),
            ],
        }
        flags = ["--vmodule=schedule_one=10", "--feature-gates=SchedulerAsyncPreemption=false"]
        with (
            plane.scheduler(config=config, flags=flags) as scheduler,
            scheduler.log_path.open() as log,
        ):
            lines = _whole_lines(log)
            wait_for(
                lambda: _read(lines, answers), 240, interval=0.1, what="an answer for each pod"
            )
    for name, answer in answers.items():
        answer.fitting, *again = recorder.offered.get(name, [[]])
        if any(nodes != answer.fitting for nodes in again):
            answer.message = f"wavered: {answer.fitting}, then {again}"
        for node, victims in recorder.victims.get(name, {}).items():
            uids = {pod["UID"] for pod in victims["Pods"]}
            answer.victims[node] = (uids, victims["NumPDBViolations"])
    return answers


def mirror(plane, policy):
    """An engine that holds what the API server holds, and the pending pods by name."""
    objects = [
        obj | {"kind": kind}
        for kind in KINDS
        if kind in policy.kinds | {"Node", "Pod", "PodDisruptionBudget"} and _serves(plane, kind)
        for obj in plane.list(kind)
    ]
    pending = [o for o in objects if o["kind"] == "Pod" and not o["spec"].get("nodeName")]
    pods = {raw["metadata"]["name"]: parse_pod(raw) for raw in pending}
    return Engine(b.ledger_of(*objects).cluster, policy), pods


def _serves(plane, kind):
    try:
        return plane.path(kind)
    except LookupError:
        return None


def _whole_lines(log):
    """Each line of a growing file, and None whenever there is no more for now."""
    line = ""
    while True:
        line += log.readline()
        if line.endswith("\n"):
            yield line
            line = ""
        else:
            yield None


def _read(lines, answers):
    for line in iter(lines.__next__, None):
        if (found := _SCORE.search(line)) and found[1] in answers:
            answers[found[1]].by_plugin[found[2]][found[3]] = int(found[4])
        elif (found := _TOTAL.search(line)) and found[1] in answers:
            answers[found[1]].totals[found[2]] = int(found[3])
        elif (found := _NO_FIT.search(line)) and found[1] in answers:
            answers[found[1]].message = orjson.loads(found[2])
        elif (found := _ERROR.search(line)) and found[2] in answers and "Reserve" not in found[1]:
            answers[found[2]].message = "error: " + found[1]
    return all(answer.message for answer in answers.values())


def _read_only_kubeconfig(plane):
    if not plane.get("ClusterRole", "reader"):
        rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
        plane.create(b.thing(_RBAC, "ClusterRole", "reader", rules=[rule]))
        role, user = {"kind": "ClusterRole", "name": "reader"}, {"kind": "User", "name": "reader"}
        plane.create(b.thing(_RBAC, "ClusterRoleBinding", "reader", roleRef=role, subjects=[user]))
    return plane.kubeconfig_for(token=plane.tokens["reader"])
