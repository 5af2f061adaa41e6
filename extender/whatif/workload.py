"""Pods that do not exist yet, and what sets some pods apart from those that rules judge."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.engine import builtin
from extender.engine.policy import NamedPredicate, Policy
from extender.model.fields import FieldError, Json
from extender.model.gang import GROUP_KINDS, gang_of
from extender.model.pod import Pod, PodSpec
from extender.model.selector import NodeTerm, Requirement
from extender.model.storage import Claim
from extender.rules.claims import served_by_device_classes
from extender.rules.user.owners import AWAITING
from extender.whatif.answer import Caveat, Undermines

MAX_PODS = 150_000  # The most that Kubernetes supports in a cluster.
TEMPLATE_HASH = "pod-template-hash"
REVISION_HASH = "controller-revision-hash"

_KUBELET_RULES = (
    *builtin.PREDICATE_ALIASES["GeneralPredicates"],
    "PodToleratesNodeNoExecuteTaints",
)
KUBELET = Policy(
    tuple(NamedPredicate(*p) for p in builtin.PREDICATES if p[0] in _KUBELET_RULES), ()
)
"""A pod that names its node meets no scheduler, only that node's kubelet."""


class Replica(NamedTuple):
    pod: Pod
    claims: tuple[Claim, ...] = ()
    """What controllers would create for it, from claim templates and ephemeral volumes."""


class Share(NamedTuple):
    """A number of pods, or a percentage of them."""

    number: int
    is_percentage: bool = False

    @classmethod
    def read(cls, parent: Json, key: str, default: int | str) -> "Share":
        value = default if parent.get(key) is None else parent[key]
        if type(value) is int and value >= 0:
            return cls(value)
        if type(value) is str and re.fullmatch(r"[0-9]{1,9}%", value):
            return cls(int(value[:-1]), is_percentage=True)
        raise FieldError("must be a number of pods, or a percentage such as 25%", key)

    def rounded_down(self, total: int) -> int:
        return self.number * total // 100 if self.is_percentage else self.number

    def rounded_up(self, total: int) -> int:
        return -(-self.number * total // 100) if self.is_percentage else self.number


class Update(NamedTuple):
    """How outdated pods are replaced. By default they all go first."""

    surge: Share = Share(0)
    unavailable: Share = Share(100, is_percentage=True)
    partition: int = 0
    """A StatefulSet's replicas below this number are left as they are."""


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
    update: Update | None = Update()
    """None if a new template leaves the existing pods alone."""
    current: tuple[Pod, ...] = ()
    """Its pods in the cluster, placed or pending, that need no replacing."""
    outdated: tuple[Pod, ...] = ()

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


def is_static(pod: Pod) -> bool:
    is_mirror = "kubernetes.io/config.mirror" in pod.annotations
    return is_mirror or bool(pod.controller and pod.controller.kind == "Node")


def comes_with_node(pod: Pod) -> bool:
    return is_static(pod) or bool(pod.controller and pod.controller.kind == "DaemonSet")


def pinned(pod: Pod, node_name: str) -> Pod:
    """The pod, waiting for that node alone, as a DaemonSet's pods do."""
    here = NodeTerm((), (Requirement("metadata.name", "In", frozenset([node_name])),))
    affinity = pod.spec.affinity._replace(required_nodes=(here,))
    return pod._replace(node_name="", spec=pod.spec._replace(affinity=affinity))


def home_of(daemon: Pod) -> str:
    """The node that a DaemonSet's pod is on, or waits for."""
    terms = daemon.spec.affinity.required_nodes or ()
    names = (name for term in terms for wanted in term.names for name in wanted.values)
    return daemon.node_name or next(names, "")


def caveats(pod: Pod, cluster: Cluster, policy: Policy) -> Iterator[Caveat]:
    """What the rules' verdict on this pod leaves out."""
    for name, rule in policy.predicates:
        if name == AWAITING and rule.refuse(pod, cluster):
            text = "A rule reads its namespace or its owner, and that was not found."
            yield Caveat(text, Undermines.A_NO)
    if (gang := gang_of(pod)) and gang.kind in GROUP_KINDS and not cluster.gangs.has_every_group:
        is_missing = isinstance(cluster.gangs.terms(pod, gang), str)
        if is_missing and not cluster.tables[gang.kind].records:
            text = "The snapshot has no PodGroups, and may have been saved without them."
            yield Caveat(f"{text} Take one with `extender snapshot`.", Undermines.A_NO)
    if pod.spec.claims_devices:
        yield Caveat("Its device claims are not evaluated.", Undermines.A_YES)
    for resource in served_by_device_classes(pod, cluster):
        text = f"A DeviceClass serves its {resource}, and device claims are not evaluated."
        yield Caveat(text, Undermines.A_YES)
    if pod.node_name:
        yield Caveat("It names its node, so only the kubelet's checks apply.")


def scheduler_caveats(pod: Pod, profiles: Sequence[str]) -> Iterator[Caveat]:
    """`profiles` are those that pods choose among, if the rules come from a configuration."""
    name = pod.spec.scheduler_name
    if profiles and name not in profiles and not pod.node_name:
        # A manifest that names no scheduler is likely being tried out before it is given one.
        is_deliberate = name != PodSpec().scheduler_name
        yield Caveat(
            f"It asks for the scheduler {name}, which --policy lacks, and is judged by the profile"
            f" {profiles[0]}. If that is what you mean, add --scheduler-name {profiles[0]}.",
            Undermines.EITHER if is_deliberate else Undermines.NOTHING,
        )
