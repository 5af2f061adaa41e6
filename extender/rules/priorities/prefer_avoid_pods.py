"""NodePreferAvoidPodsPriority: a node's annotation can ask some controllers' pods to keep off."""

import json

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet, union, without
from extender.cache.numbers import NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import MAX_SCORE, Priority

ANNOTATION = "scheduler.alpha.kubernetes.io/preferAvoidPods"


class PreferAvoidPods(Priority):
    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        owner = pod.controller
        if owner and owner.kind in ("ReplicationController", "ReplicaSet"):
            groups = cluster.equivalence.groups(PreferAvoidPods, nodes, lambda s: map(_avoided, s))
            avoiding = (n for avoided, n in groups.items() if (owner.kind, owner.uid) in avoided)
            nodes = without(nodes, union(avoiding))
        return NodeNumbers.constant(MAX_SCORE, nodes)


def _avoided(state: NodeState) -> frozenset[tuple[str, str]] | None:
    """The kind and UID of each controller that the node lists."""
    try:
        entries = json.loads(state.node.annotations[ANNOTATION])["preferAvoidPods"]
        controllers = [entry["podSignature"]["podController"] for entry in entries]
        return frozenset((controller["kind"], controller["uid"]) for controller in controllers)
    except (LookupError, TypeError, ValueError, RecursionError):
        return None  # Absent or malformed: either way kube-scheduler avoids nothing.
