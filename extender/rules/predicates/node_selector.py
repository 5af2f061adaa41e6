"""MatchNodeSelector: the node selector and required node affinity."""

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, union, without
from extender.model.affinity import added_node_affinity
from extender.model.fields import Json
from extender.model.pod import Pod
from extender.rules.contract import Predicate, Rejections, first_reasons
from extender.rules.placement import selected_nodes
from extender.rules.reasons import Cause, Reason

REASON = Reason("node(s) didn't match Pod's node affinity/selector", Cause.NODE_LABELS)
REASON_NOT_NAMED = Reason("node(s) didn't satisfy plugin(s) [NodeAffinity]", Cause.NODE_LABELS)
REASON_ENFORCED = "node(s) didn't match scheduler-enforced node affinity"
REASON_CONFLICT = "pod affinity terms conflict"


class NodeSelector(Predicate):
    def __init__(self, added_affinity: Json | None = None) -> None:
        self._added = added_node_affinity(added_affinity).required_nodes

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        checks = [
            (REASON_ENFORCED, without(nodes, cluster.nodes.matching_any(self._added))),
            (REASON, without(nodes, selected_nodes(pod, cluster))),
        ]
        return first_reasons(nodes, checks)


class NamedNodes(Predicate):
    """When every term names its nodes, as a DaemonSet's do, the rest get a reason of their own."""

    def refuse(self, pod: Pod, cluster: Cluster) -> str | None:
        return REASON_CONFLICT if _named_nodes(pod) == set() else None

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        names = _named_nodes(pod)
        if names is None:
            return {}
        return {REASON_NOT_NAMED: without(nodes, union(map(cluster.nodes.bit, names)))}


def _named_nodes(pod: Pod) -> set[str] | None:
    terms = pod.spec.affinity.required_nodes
    if not terms:
        return None
    names: set[str] = set()
    for term in terms:
        listed = [values for _, operator, values in term.names if operator == "In"]
        if not listed:
            return None
        names |= frozenset.intersection(*listed)
    return names
