"""Questions about where a pod may go that several rules ask."""

from collections.abc import Collection, Iterator, Sequence

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, union, without
from extender.cache.numbers import ZERO, NodeNumbers
from extender.cache.pod_counts import PodQuery
from extender.model.affinity import PodTerm, Spread
from extender.model.frozen import EMPTY, FrozenMap
from extender.model.pod import Pod
from extender.model.selector import EVERYTHING, NOTHING, Selector, equal_to, matches
from extender.model.taints import tolerates

BLOCKING_EFFECTS = ("NoSchedule", "NoExecute")
GROUP_KINDS = frozenset(["Service", "ReplicationController", "ReplicaSet", "StatefulSet"])


def selected_nodes(pod: Pod, cluster: Cluster) -> NodeSet:
    """The nodes that the pod's node selector and required node affinity allow."""
    nodes = cluster.nodes.matching_any(pod.spec.affinity.required_nodes)
    return nodes & cluster.nodes.matching(equal_to(pod.spec.node_selector))


def untolerated(pod: Pod, effects: Collection[str], cluster: Cluster) -> Iterator[NodeSet]:
    """For each taint with one of the effects that the pod does not tolerate, its nodes."""
    for taint, nodes in cluster.nodes.by_taint.items():
        if taint.effect in effects and not tolerates(pod.spec.tolerations, taint):
            yield nodes


def namespace_labels(pod: Pod, cluster: Cluster) -> FrozenMap[str]:
    return cluster.namespaces.get(pod.namespace) or EMPTY


def pods_matching_all(terms: Sequence[PodTerm], cluster: Cluster) -> PodQuery:
    scopes = [scope for term in terms if (scope := _namespaces(term, cluster)) is not None]
    selector = tuple([requirement for term in terms for requirement in term.selector])
    return PodQuery(frozenset.intersection(*scopes) if scopes else None, selector)


def _namespaces(term: PodTerm, cluster: Cluster) -> frozenset[str] | None:
    if term.namespace_selector == NOTHING:
        return term.namespaces
    if term.namespace_selector == EVERYTHING:
        return None
    listed = cluster.namespaces.records.items()
    return term.namespaces.union(
        name for (_, name), labels in listed if matches(term.namespace_selector, labels)
    )


def count_peers(
    pod: Pod, selector: Selector, cluster: Cluster, below_priority: int | None = None
) -> NodeNumbers:
    """Pods in the pod's namespace that spreading counts. An empty selector counts none."""
    if not selector:
        return ZERO
    query = PodQuery(frozenset([pod.namespace]), selector, False, below_priority)
    return cluster.pod_counts.per_node(query)


def service_selector(pod: Pod, cluster: Cluster) -> Selector:
    """What all the Services that select the pod have in common."""
    return tuple([r for service in cluster.services.selecting(pod) for r in service.selector])


def group_selector(pod: Pod, cluster: Cluster) -> Selector:
    """Selects the pod's siblings: the pods that share its Services and its controller."""
    selector = service_selector(pod, cluster)
    owner = pod.controller
    # Other API groups have kinds of the same names, such as their own StatefulSet.
    if owner and owner.kind in cluster.controllers and "." not in owner.api_version:
        controller = cluster.controllers[owner.kind].get(owner.name, pod.namespace)
        if controller and controller.selector != NOTHING:
            if owner.kind == "ReplicationController":  # Its values replace the Services'.
                replaced = {requirement.key for requirement in controller.selector}
                selector = tuple([r for r in selector if r.key not in replaced])
            selector += controller.selector
    return selector


def spreads_of(pod: Pod, defaults: Sequence[Spread], cluster: Cluster) -> Sequence[Spread]:
    """The pod's own constraints. If it has none, the defaults, applied to it and its siblings."""
    if pod.spec.spreads or not defaults:
        return pod.spec.spreads
    selector = group_selector(pod, cluster)
    return [spread._replace(selector=selector) for spread in defaults] if selector else ()


def with_every_key(spreads: Sequence[Spread], cluster: Cluster) -> NodeSet:
    nodes = cluster.nodes.present
    for spread in spreads:
        nodes &= cluster.nodes.topology(spread.topology_key).nodes
    return nodes


def included_nodes(pod: Pod, spread: Spread, cluster: Cluster) -> NodeSet:
    """The nodes whose pods a spread constraint counts, by its inclusion policies."""
    nodes = selected_nodes(pod, cluster) if spread.honours_affinity else cluster.nodes.present
    if spread.honours_taints:
        nodes = without(nodes, union(untolerated(pod, BLOCKING_EFFECTS, cluster)))
    return nodes
