"""Pods that do not exist yet, and what sets some pods apart from those that rules judge."""

from collections.abc import Callable
from typing import NamedTuple

from extender.engine import builtin
from extender.engine.policy import NamedPredicate, Policy
from extender.model.pod import Pod
from extender.model.storage import Claim

MAX_PODS = 150_000  # The most that Kubernetes supports in a cluster.
TEMPLATE_HASH = "pod-template-hash"

_KUBELET_RULES = (
    *builtin.PREDICATE_ALIASES["GeneralPredicates"],
    "PodToleratesNodeNoExecuteTaints",
)
_KUBELET = Policy(
    tuple(NamedPredicate(*p) for p in builtin.PREDICATES if p[0] in _KUBELET_RULES), ()
)


class Replica(NamedTuple):
    pod: Pod
    claims: tuple[Claim, ...] = ()
    """What controllers would create for it, from claim templates and ephemeral volumes."""


class Workload(NamedTuple):
    kind: str
    namespace: str
    name: str
    replicas: int
    """Unused for a DaemonSet, where the nodes decide."""
    replica: Callable[[int], Replica]
    """Counts from 0, and goes on past `replicas`."""
    ordered: bool = False
    """A replica is only created once the one before it runs."""

    @property
    def title(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


def owner_title(pod: Pod) -> str:
    """The title of the Workload that made this pod, or that would have."""
    kind, name = (pod.controller.kind, pod.controller.name) if pod.controller else ("Pod", pod.name)
    suffix = f"-{pod.labels.get(TEMPLATE_HASH)}"
    if kind == "ReplicaSet" and name.endswith(suffix):
        kind, name = "Deployment", name.removesuffix(suffix)
    return f"{kind} {pod.namespace}/{name}"


def policy_for(pod: Pod, policy: Policy) -> Policy:
    """A pod that names its node meets no scheduler, only that node's kubelet."""
    return _KUBELET if pod.node_name else policy


def doubts(pod: Pod) -> list[str]:
    """What may keep the pod off a node that the rules accept."""
    return ["Its device claims are not evaluated."] if pod.spec.claims_devices else []


def caveats(pod: Pod) -> list[str]:
    """What the rules' verdict on this pod leaves out."""
    scheduler = pod.spec.scheduler_name
    notes = {
        "It has scheduling gates: no scheduler tries it until they are removed.": pod.spec.gated,
        "It names its node, so only the kubelet's checks apply.": bool(pod.node_name),
        "It is being deleted.": pod.terminating,
        f"It asks for the scheduler {scheduler}, whose rules may differ from these.": (
            scheduler != "default-scheduler"
        ),
    }
    return [note for note, applies in notes.items() if applies]
