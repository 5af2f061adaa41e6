"""Drains and new nodes, done in the cache."""

from itertools import count, islice

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.model.affinity import HOSTNAME
from extender.model.frozen import FrozenMap
from extender.model.pod import Pod
from extender.model.taints import CORDON
from extender.whatif.provisioning import renew_ephemeral_claims

# Taints that tell of one machine's state, which a new machine would not share.
_PASSING_TAINTS = ("node.kubernetes.io/", "ToBeDeletedByClusterAutoscaler", "DeletionCandidateOf")


def drain(cluster: Cluster, node: NodeState) -> list[Pod]:
    """Cordon a node and evict its pods, as kubectl does. Return those that need a new place."""
    taints = (*node.node.taints, CORDON)
    cluster.set_node(node.name, node.node._replace(unschedulable=True, taints=taints))
    evicted = [pod for pod in node.pods.values() if not _comes_with_node(pod)]
    for pod in evicted:
        cluster.set_pod(pod.uid, None)
        renew_ephemeral_claims(cluster, pod)
    return [pod.on("") for pod in evicted if not pod.terminating]


def add_copies(cluster: Cluster, original: NodeState, copies: int) -> list[str]:
    """Add healthy nodes like this one, each with its DaemonSet and static pods."""
    unused = (n for i in count(1) if not cluster.nodes.get(n := f"{original.name}-copy-{i}"))
    names = list(islice(unused, copies))
    healthy = original.node._replace(
        unschedulable=False,
        taints=tuple(t for t in original.node.taints if not t.key.startswith(_PASSING_TAINTS)),
        conditions=FrozenMap(Ready="True"),
        images=FrozenMap(),
    )
    daemons = list(filter(_comes_with_node, original.pods.values()))
    for name in names:
        labels = FrozenMap(healthy.labels | {HOSTNAME: name})
        cluster.set_node(name, healthy._replace(name=name, labels=labels))
        cluster.set_record("CSINode", ("", name), cluster.csi_nodes.get(original.name))
        for pod in daemons:
            copy = pod._replace(name=f"{pod.name}-{name}", uid=f"{pod.uid}/{name}", node_name=name)
            cluster.set_pod(copy.uid, copy)
    return names


def _comes_with_node(pod: Pod) -> bool:
    is_static = "kubernetes.io/config.mirror" in pod.annotations
    return is_static or bool(pod.controller and pod.controller.kind in ("DaemonSet", "Node"))
