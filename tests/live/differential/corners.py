"""Keeps random pods out of the few corners where kube-scheduler 1.34 is at fault.

docs/rules.md describes each, and test_known_differences.py shows the scheduler's answer in it.
"""

from extender.model.pod import parse_pod
from extender.model.selector import label_selector, matches
from tests import builders as b
from tests.live.differential.random_storage import DOOMED

_NAMED = {"key": "kubernetes.io/metadata.name", "operator": "Exists"}


def steer_clear(probes, placed, nominees, *, preempting):
    terminating = [p for p in placed if DOOMED in p["metadata"].get("annotations", {})]
    repelling = [t for p in map(parse_pod, nominees) for t in p.spec.affinity.forbidden_pods]
    for probe in probes:
        _anchor_namespace_selectors(probe)
        _keep_anti_affinity_checked(probe, repelling)
        _drop_miscounted_spreads(probe, terminating * preempting, nominees + placed * preempting)
    if preempting:
        _drop_repeated_host_ports(placed)


def _anchor_namespace_selectors(pod):
    """The scheduler also tries the pod's namespace selectors on an empty set of labels."""
    for side in ("podAffinity", "podAntiAffinity"):
        terms = pod["spec"]["affinity"][side]
        preferred = [item["podAffinityTerm"] for item in terms.get(b.PREFERRED, [])]
        for term in terms.get(b.REQUIRED, []) + preferred:
            selector = label_selector(term, "namespaceSelector")
            if selector and matches(selector, {}):
                term["namespaceSelector"]["matchExpressions"].append(_NAMED)


def _keep_anti_affinity_checked(pod, nominees_terms):
    """It skips nominees' anti-affinity unless it has another term to check. This one is idle."""
    if any(matches(term.selector, pod["metadata"]["labels"]) for term in nominees_terms):
        pod["spec"]["affinity"]["podAntiAffinity"].setdefault(b.REQUIRED, [{"topologyKey": "idle"}])


def _drop_miscounted_spreads(pod, terminating, supposed):
    """Adding a nominee or removing a victim counts pods that the first count left out."""

    def is_miscounted(spread):
        return spread.hard and any(
            other["metadata"]["namespace"] == pod["metadata"]["namespace"]
            and matches(spread.selector, other["metadata"]["labels"])
            for other in (terminating if spread.selector else supposed)
        )

    pairs = zip(
        pod["spec"].get("topologySpreadConstraints", []), parse_pod(pod).spec.spreads, strict=True
    )
    pod["spec"]["topologySpreadConstraints"] = [
        raw for raw, read in pairs if not is_miscounted(read)
    ]


def _drop_repeated_host_ports(placed):
    """It frees a port when one of two holders is evicted. No kubelet would have run both."""
    taken = set()
    for pod in placed:
        ports = {(pod["spec"]["nodeName"], port) for port in parse_pod(pod).spec.host_ports}
        if ports & taken:
            for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
                container.pop("ports", None)
        taken |= ports
