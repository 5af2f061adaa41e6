"""Traces a pod up to its top controller, and makes it wait while some of the way is unknown."""

from collections.abc import Callable, Iterator

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.model import meta
from extender.model.groups import CONTROLLER_KINDS, Group
from extender.model.pod import Pod
from extender.rules.contract import Predicate, Rejections
from extender.rules.user.sight import Sight
from extender.rules.user.views import Owner

KINDS_BY_FIELD = {
    "owner": frozenset(CONTROLLER_KINDS),
    "namespace_labels": frozenset(["Namespace"]),
}
"""What must be watched for a rule that reads that field of a pod."""

AWAITING = "AwaitNamespaceAndOwner"
REASON_NAMESPACE = "the extender has not seen the pod's namespace yet"
REASON_OWNER = "the extender has not seen the pod's owner yet"

MAX_DEPTH = 8  # Nothing stops controllers from owning each other in a ring.

_Find = Callable[[str, str, str], Group | None]


def top_owner(pod: Pod, sight: Sight) -> Owner | None:
    owner = None
    for reference, record in _controllers(pod, sight.record):
        # A kind that we do not watch, such as a CronJob, wants as many as the one below it.
        replicas = record.replicas if record else owner.replicas if owner else None
        owner = Owner(reference.kind, reference.name, reference.uid, replicas)
    return owner


def controllers_under(owner: Owner, sight: Sight) -> frozenset[str]:
    """The UIDs of an owner and of the controllers below it."""
    tables = [sight.table(kind) for kind in CONTROLLER_KINDS]
    found, level = {owner.uid}, {owner.uid}
    while level:
        level = {child.uid for uid in level for t in tables for child in t.group(uid)} - found
        found |= level
    return frozenset(found)


def has_unseen_owner(pod: Pod, cluster: Cluster) -> bool:
    def find(kind: str, namespace: str, name: str) -> Group | None:
        return cluster.tables[kind].get(name, namespace)

    return any(_is_watched(above) and not record for above, record in _controllers(pod, find))


def _controllers(pod: Pod, find: _Find) -> Iterator[tuple[meta.Owner, Group | None]]:
    """From the pod upwards, each with its record if we have one."""
    reference = pod.controller
    for _ in range(MAX_DEPTH):
        if not reference:
            return
        record = None
        if _is_watched(reference):
            named = find(reference.kind, pod.namespace, reference.name)
            record = named if named and named.uid == reference.uid else None
        yield reference, record
        reference = record.controller if record else None


def _is_watched(reference: meta.Owner) -> bool:
    # Other API groups have kinds of the same names, such as Volcano's Job. Theirs have a dot.
    return reference.kind in CONTROLLER_KINDS and "." not in reference.api_version


class Awaiting(Predicate):
    """Each kind has its own watch, so a pod can reach us before what was created ahead of it."""

    def __init__(self, needed_kinds: frozenset[str]) -> None:
        self._namespace = KINDS_BY_FIELD["namespace_labels"] <= needed_kinds
        self._owner = KINDS_BY_FIELD["owner"] <= needed_kinds

    @property
    def is_needed(self) -> bool:
        return self._namespace or self._owner

    def refuse(self, pod: Pod, cluster: Cluster) -> str | None:
        if self._namespace and cluster.namespaces.get(pod.namespace) is None:
            return REASON_NAMESPACE
        return REASON_OWNER if self._owner and has_unseen_owner(pod, cluster) else None

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        return {}
