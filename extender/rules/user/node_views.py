"""Keeps a read-only view of each node, rebuilt only when the journal shows a change."""

from collections.abc import Iterable, Mapping
from weakref import WeakKeyDictionary

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import pick
from extender.model.frozen import FrozenMap
from extender.model.pod import Pod
from extender.rules.user.views import Node


class _Views:
    def __init__(self) -> None:
        self.by_index: list[Node | None] = []
        self.version = 0


_kept: WeakKeyDictionary[Cluster, _Views] = WeakKeyDictionary()


def views_of(states: Iterable[NodeState], cluster: Cluster) -> list[Node]:
    kept = _kept.get(cluster) or _kept.setdefault(cluster, _Views())
    views = kept.by_index
    if kept.version != cluster.journal.version:
        known = (1 << len(views)) - 1
        changed = known ^ cluster.journal.unchanged_since(kept.version, known)
        for index in pick(range(len(views)), changed):
            views[index] = None
        views += [None] * (len(cluster.nodes.slots) - len(views))
        kept.version = cluster.journal.version

    def build(state: NodeState) -> Node:
        view = _view(state, tuple(state.pods.values()), state.requested, cluster)
        views[state.index] = view
        return view

    return [views[state.index] or build(state) for state in states]


def view_after_evictions(state: NodeState, priority: int, cluster: Cluster) -> Node:
    """The node without its pods of a lower priority."""
    staying = tuple([pod for pod in state.pods.values() if pod.priority >= priority])
    requested: dict[str, int] = {}
    for pod in staying:
        for resource, amount in pod.requests.items():
            requested[resource] = requested.get(resource, 0) + amount
    return _view(state, staying, requested, cluster)


def _view(
    state: NodeState, pods: tuple[Pod, ...], requested: Mapping[str, int], cluster: Cluster
) -> Node:
    node, nominees = state.node, cluster.nominees
    return Node(
        node.name,
        node.labels,
        node.annotations,
        node.capacity,
        node.allocatable,
        FrozenMap(dict.fromkeys(node.allocatable, 0), **requested),
        pods,
        # A nominee that has since been reserved is on the node as another object.
        tuple([pod for pod in pods if nominees.get(pod.uid) is pod]) if nominees else (),
    )
