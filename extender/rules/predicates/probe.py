"""RefuseDoctorProbe: turns down the pod with which `extender doctor` checks that we are called.

The refusal lists the rules in force and those that fail, so doctor learns them wherever the
extender runs.
"""

import json
import re
from collections.abc import Mapping, Sequence

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.model.pod import Pod
from extender.rules.contract import Predicate, Rejections

ANNOTATION = "kube-extender.io/probe"
REASON = "node(s) were withheld from a kube-extender probe"

_REPORT = re.compile(re.escape(REASON) + r" \[(.*?)\]")
_FAILURE = re.compile(r' failing=("(?:[^"\\]|\\.)*")')
_LONGEST_FAILURE = 300


class Probe(Predicate):
    def __init__(self, **report: str) -> None:
        words = " ".join(f"{key}={value}".rstrip("=") for key, value in report.items())
        self._refusal = f"{REASON} [{words}]"

    def refuse(self, pod: Pod, cluster: Cluster) -> str | None:
        return self._refusal if ANNOTATION in pod.annotations else None

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        return {}


def read_report(message: str) -> Mapping[str, str] | None:
    """What a Probe was given, from the message that the scheduler made of its refusal."""
    found = _REPORT.search(message)
    return dict(word.partition("=")[::2] for word in found[1].split()) if found else None


def with_failures(reasons: Mapping[str, str], failures: Sequence[str]) -> dict[str, str]:
    """Each node's reason for refusing the probe, followed by these lines."""
    suffix = "".join(f" failing={json.dumps(line[:_LONGEST_FAILURE])}" for line in failures)
    extended = {reason: reason + suffix for reason in set(reasons.values())}
    return {node: extended[reason] for node, reason in reasons.items()}


def read_failures(message: str) -> list[str]:
    return list(dict.fromkeys(map(json.loads, _FAILURE.findall(message))))
