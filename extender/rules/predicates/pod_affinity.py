"""MatchInterPodAffinity: the pod's required terms, and placed pods' required anti-affinity."""

from collections.abc import Iterator, Sequence

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet, without
from extender.model.pod import Pod
from extender.rules.contract import EvictionFloor, Predicate, Rejections, first_reasons
from extender.rules.placement import namespace_labels, pods_matching_all
from extender.rules.reasons import Cause, Reason

REASON_AFFINITY = Reason("node(s) didn't match pod affinity rules", Cause.POD_AFFINITY)
REASON_ANTI_AFFINITY = Reason(
    "node(s) didn't match pod anti-affinity rules", Cause.POD_ANTI_AFFINITY
)
REASON_EXISTING = Reason(
    "node(s) didn't satisfy existing pods anti-affinity rules", Cause.OTHERS_ANTI_AFFINITY
)


class PodAffinity(Predicate):
    kinds = frozenset(["Namespace"])

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        checks: list[tuple[str, NodeSet]] = [
            (REASON_AFFINITY, without(nodes, _near_required_pods(pod, cluster)))
        ]
        for reason, key, holders in _enemies(pod, cluster):
            checks.append((reason, cluster.nodes.topology(key).around(holders)))
        return first_reasons(nodes, checks)

    def curable(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeSet:
        # Only pods on the node itself are evicted, so it must hold an enemy, and no lasting one.
        evictable = 0
        for _, key, holders in _enemies(pod, cluster):
            evictable |= holders & cluster.nodes.topology(key).nodes
        for _, key, holders in _enemies(pod, cluster, lasting_only=True):
            evictable = without(evictable, cluster.nodes.topology(key).around(holders))
        return nodes & evictable & _near_required_pods(pod, cluster)

    def eviction_floor(
        self, pod: Pod, node: NodeState, evictable: Sequence[Pod], cluster: Cluster
    ) -> EvictionFloor:
        """Every pod on the node that this one's own terms forbid must go."""
        depth = 1
        for term in pod.spec.affinity.forbidden_pods:
            query = pods_matching_all([term], cluster)
            enemies = cluster.pod_counts.per_node(query).at(node.index)
            if enemies and term.topology_key in node.node.labels:
                places = [place for place, other in enumerate(evictable, 1) if query.selects(other)]
                depth = max(depth, places[-1] if len(places) == enemies else len(evictable) + 1)
        return EvictionFloor(depth)


def _near_required_pods(pod: Pod, cluster: Cluster) -> NodeSet:
    terms = pod.spec.affinity.required_pods
    near = labelled = cluster.nodes.present
    if not terms:
        return near
    holders = cluster.pod_counts.per_node(pods_matching_all(terms, cluster)).nonzero()
    any_counted = False
    for term in terms:
        topology = cluster.nodes.topology(term.topology_key)
        near &= topology.around(holders)
        labelled &= topology.nodes
        any_counted |= bool(holders & topology.nodes)
    # The first of a group of pods that require each other has to start somewhere.
    own_labels = namespace_labels(pod, cluster)
    if not any_counted and all(t.selects(pod.namespace, own_labels, pod.labels) for t in terms):
        return labelled
    return near


def _enemies(
    pod: Pod, cluster: Cluster, *, lasting_only: bool = False
) -> Iterator[tuple[str, str, NodeSet]]:
    """The reason, topology key and nodes of each group of pods that this one must keep from."""
    for term in pod.spec.affinity.forbidden_pods:
        query = pods_matching_all([term], cluster)
        counts = cluster.pod_counts.per_node(query)
        if lasting_only:
            counts -= cluster.pod_counts.per_node(query._replace(below_priority=pod.priority))
        yield REASON_ANTI_AFFINITY, term.topology_key, counts.nonzero()
    for placed, owners in cluster.forbidding_terms.selecting(pod, namespace_labels(pod, cluster)):
        if not lasting_only or placed.owner_priority >= pod.priority:
            yield REASON_EXISTING, placed.term.topology_key, owners.nonzero()
