"""NodeDeclaredFeatures: the node's kubelet must support what the pod uses."""

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet
from extender.model.pod import Pod
from extender.rules.contract import Predicate, Rejections

REASON = "node(s) didn't match Pod's required features"


class DeclaredFeatures(Predicate):
    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        required = pod.spec.required_features
        if not required or not _is_checked(cluster):
            return {}

        def reasons(states: list[NodeState]) -> list[str | None]:
            return [None if required <= s.node.declared_features else REASON for s in states]

        return cluster.equivalence.groups((DeclaredFeatures, required), nodes, reasons)


def _is_checked(cluster: Cluster) -> bool:
    """Nodes have the field only where the feature gate is on, as it is by default from 1.36."""
    everywhere = cluster.nodes.present
    return cluster.release.checks_declared_features or bool(
        everywhere & cluster.equivalence.numbers(_declares, everywhere, _declares).nonzero()
    )


def _declares(states: list[NodeState]) -> list[int]:
    return [bool(state.node.declared_features) for state in states]
