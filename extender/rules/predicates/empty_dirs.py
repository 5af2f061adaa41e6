"""EmptyDirFitsLocalStorage: emptyDir size limits count against the node's local storage."""

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet
from extender.model.pod import Pod
from extender.rules.contract import Predicate, Rejections

REASON = "node(s) didn't have enough local storage for emptyDir volumes"
_STORAGE = "ephemeral-storage"


class EmptyDirs(Predicate):
    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        if not _storage(pod):
            return {}
        free = cluster.equivalence.numbers(
            EmptyDirs, nodes, lambda states: list(map(_free, states))
        )
        return {REASON: nodes ^ free.at_least(_storage(pod), nodes)}

    def curable(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeSet:
        return nodes


def _storage(pod: Pod) -> int:
    # The kubelet charges emptyDir use to the pod's request, so the two are not added.
    return max(pod.volumes.empty_dir_bytes, pod.requests.get(_STORAGE, 0))


def _free(state: NodeState) -> int:
    return max(0, state.allocatable.get(_STORAGE, 0) - sum(map(_storage, state.pods.values())))
