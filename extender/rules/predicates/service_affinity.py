"""serviceAffinity: a Service's pods stay on nodes with the same values of some labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, without
from extender.cache.pod_counts import PodQuery
from extender.model.pod import Pod
from extender.model.selector import equal_to
from extender.rules.contract import Predicate, Rejections

REASON = "node(s) didn't match service affinity"


@dataclass
class ServiceAffinity(Predicate):
    labels: Sequence[str]
    kinds = frozenset(["Service"])

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        values = {**_peer_labels(pod, cluster), **pod.spec.node_selector}
        selector = equal_to({key: values[key] for key in self.labels if key in values})
        return {REASON: without(nodes, cluster.nodes.matching(selector))}


def _peer_labels(pod: Pod, cluster: Cluster) -> Mapping[str, str]:
    """The labels of a node that already holds a pod like this one, cordoned or not."""
    if not any(cluster.services.selecting(pod)):
        return {}
    peers = cluster.pod_counts.per_node(PodQuery(frozenset([pod.namespace]), equal_to(pod.labels)))
    # By name, so that the choice does not depend on the order in which we heard of the nodes.
    name = min(cluster.nodes.names(peers.nonzero() & cluster.nodes.present), default="")
    state = cluster.nodes.get(name)
    return state.node.labels if state else {}
