"""Adds nodes like an existing one, as its node group would: new, healthy and empty."""

from collections.abc import Collection, Iterable, Iterator
from itertools import count, islice

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.model.affinity import HOSTNAME
from extender.model.frozen import FrozenMap
from extender.model.node import Node
from extender.model.pod import NOT_STARTED, Pod
from extender.model.taints import Taint
from extender.whatif.provisioning import Provisioner
from extender.whatif.workload import comes_with_node, home_of, pinned

# Taints that tell of one machine's state, such as its start-up or its removal.
_PASSING_PREFIXES = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/",
    "readiness.k8s.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOf",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "weave.works/kured-node-reboot",
)
_PASSING_WORDS = ("-taint.cluster-autoscaler.kubernetes.io/", "not-ready", "notready")
_SHARED_PLACES = ("zone", "region", "rack")


def is_passing(taint: Taint) -> bool:
    key = taint.key
    return key.startswith(_PASSING_PREFIXES) or any(word in key.lower() for word in _PASSING_WORDS)


def add_copies(provisioner: Provisioner, original: NodeState, copies: int) -> list[str]:
    cluster = provisioner.cluster
    unused = (n for i in count(1) if not cluster.nodes.get(n := f"{original.name}-copy-{i}"))
    names = list(islice(unused, copies))
    healthy = original.node._replace(
        unschedulable=False,
        taints=tuple(taint for taint in original.node.taints if not is_passing(taint)),
        conditions=FrozenMap(Ready="True"),
        images=FrozenMap(),
    )
    own_keys = _identifying_labels(cluster, original)
    for name in names:
        labels = FrozenMap(healthy.labels | dict.fromkeys(own_keys, name))
        cluster.set_node(name, healthy._replace(name=name, labels=labels))
        cluster.set_record("CSINode", ("", name), cluster.csi_nodes.get(original.name))
    provisioner.add_empty_disks(original, own_keys, names)
    return names


def daemons_of(node: NodeState, pending: Iterable[Pod]) -> list[Pod]:
    """One pod of each DaemonSet that has one for this node, placed or not, and its static pods."""
    waiting = [pod for pod in pending if comes_with_node(pod) and home_of(pod) == node.name]
    pods = [*filter(comes_with_node, node.pods.values()), *waiting]
    newest_last = sorted(pods, key=lambda pod: (not pod.terminating, pod.created))
    return list({_maker(pod): pod for pod in newest_last}.values())


def daemon_for(daemon: Pod, node_name: str) -> Pod:
    copy = daemon._replace(
        name=f"{daemon.name}-{node_name}",
        uid=f"{daemon.uid}/{node_name}",
        terminating=False,
        nominated_node="",
        started=NOT_STARTED,
    )
    return pinned(copy, node_name)


def _maker(pod: Pod) -> object:
    is_daemon = pod.controller and pod.controller.kind == "DaemonSet"
    return pod.controller if is_daemon else pod.uid


def _identifying_labels(cluster: Cluster, original: NodeState) -> Collection[str]:
    """The keys under which no other machine would have this one's values."""
    node = original.node
    names = (node.name, node.labels.get(HOSTNAME))
    keys = {HOSTNAME} | {key for key, value in node.labels.items() if value in names}
    for key in _storage_keys(cluster, node):
        is_alone = cluster.nodes.topology(key).around(original.bit) == original.bit
        if is_alone and not any(place in key.lower() for place in _SHARED_PLACES):
            keys.add(key)
    return keys


def _storage_keys(cluster: Cluster, node: Node) -> Iterator[str]:
    """The node's labels by which volumes and storage capacity are tied to a place."""
    volumes = cluster.volumes.records.values()
    selectors = [term.labels for volume in volumes for term in volume.node_terms or ()]
    selectors += [capacity.nodes for capacity in cluster.capacities.records.values()]
    keys = {requirement.key for selector in selectors for requirement in selector}
    return (key for key in node.labels if key in keys and not key.endswith(("/os", "/arch")))
