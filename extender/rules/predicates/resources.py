"""PodFitsResources."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import lru_cache

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import NodeNumbers
from extender.model.demand import is_extended
from extender.model.frozen import FrozenMap
from extender.model.node import POD_SLOTS
from extender.model.pod import Pod
from extender.rules.claims import served_by_device_classes
from extender.rules.contract import EvictionFloor, Predicate, Rejections
from extender.rules.reasons import Cause, Reason

_ORDER = {POD_SLOTS: 0, "cpu": 1, "memory": 2, "ephemeral-storage": 3}


class Resources(Predicate):
    def __init__(
        self, ignored_resources: Sequence[str] = (), ignored_resource_groups: Sequence[str] = ()
    ) -> None:
        self._ignored = frozenset(ignored_resources), frozenset(ignored_resource_groups)

    def needs(self, pod: Pod, cluster: Cluster) -> Sequence[tuple[str, int]]:
        """The amounts that a node must have free, whichever node it is."""
        served = served_by_device_classes(pod, cluster)
        return [need for need in _needs(pod.requests, *self._ignored) if need[0] not in served]

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        rejections: Rejections = {}
        for resource, amount in _needs(pod.requests, *self._ignored):
            if short := nodes ^ _room(resource, nodes, cluster).at_least(amount, nodes):
                rejections[_shortage_of(resource)] = _counted(resource, short, pod, cluster)
        return rejections

    def curable(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeSet:
        for resource, amount in _needs(pod.requests, *self._ignored):
            short = nodes ^ _room(resource, nodes, cluster, pod.priority).at_least(amount, nodes)
            nodes ^= _counted(resource, short, pod, cluster)
        return nodes

    def eviction_floor(
        self, pod: Pod, node: NodeState, evictable: Sequence[Pod], cluster: Cluster
    ) -> EvictionFloor:
        depth, victims, shortages = 1, 1, []
        for resource, amount in _needs(pod.requests, *self._ignored):
            shortage = amount - _free(resource, [node])[0]
            # A node that has none of it is curable only if a DeviceClass stands in.
            if shortage > 0 and node.allocatable.get(resource):
                held = _held(resource, evictable)
                depth = max(depth, _how_many(held, shortage))
                shortages.append((held, shortage))
        if 1 < depth <= len(evictable):
            # A victim of higher priority costs more than any number of these, however large it is.
            reach = bisect_right(evictable, evictable[depth - 1].priority, key=lambda p: p.priority)
            for held, shortage in shortages:
                victims = max(victims, _how_many(sorted(held[:reach], reverse=True), shortage))
        return EvictionFloor(depth, victims)


@lru_cache(maxsize=1024)
def _shortage_of(resource: str) -> Reason:
    text = "Too many pods" if resource == POD_SLOTS else f"Insufficient {resource}"
    return Reason(text, Cause.SHORTAGE, resource)


@lru_cache(maxsize=1024)
def _needs(
    requests: FrozenMap[int], ignored: frozenset[str], ignored_groups: frozenset[str]
) -> Sequence[tuple[str, int]]:
    """A resource asked for at 0 is not checked, even on an overcommitted node."""

    def is_ignored(name: str) -> bool:
        return is_extended(name) and (name in ignored or name.split("/")[0] in ignored_groups)

    needs: Mapping[str, int] = {POD_SLOTS: 1} | requests
    names = sorted(needs, key=lambda name: (_ORDER.get(name, len(_ORDER)), name))
    return [(name, needs[name]) for name in names if needs[name] and not is_ignored(name)]


def _counted(resource: str, nodes: NodeSet, pod: Pod, cluster: Cluster) -> NodeSet:
    """Where a DeviceClass serves the resource, the scheduler judges the nodes that list none."""
    if resource not in served_by_device_classes(pod, cluster):
        return nodes

    def lists_some(states: list[NodeState]) -> list[int]:
        return [bool(state.allocatable.get(resource)) for state in states]

    return nodes & cluster.equivalence.numbers((_counted, resource), nodes, lists_some).nonzero()


def _room(
    resource: str, nodes: NodeSet, cluster: Cluster, evicting_below: int | None = None
) -> NodeNumbers:
    """What each node has free. It does not depend on the request, so a new shape costs nothing."""

    def compute(states: list[NodeState]) -> list[int]:
        free = _free(resource, states)
        if evicting_below is not None:
            for position, state in enumerate(states):
                evictable = [p for p in state.pods.values() if p.spec.priority < evicting_below]
                free[position] += sum(_held(resource, evictable))
        return [amount if amount > 0 else 0 for amount in free]

    return cluster.equivalence.numbers((Resources, resource, evicting_below), nodes, compute)


def _free(resource: str, states: list[NodeState]) -> list[int]:
    if resource == POD_SLOTS:
        return [state.allocatable.get(resource, 0) - len(state.pods) for state in states]
    return [s.allocatable.get(resource, 0) - s.requested.get(resource, 0) for s in states]


def _held(resource: str, pods: Sequence[Pod]) -> list[int]:
    if resource == POD_SLOTS:
        return [1] * len(pods)
    return [pod.spec.demand.requests.get(resource, 0) for pod in pods]


def _how_many(amounts: list[int], wanted: int) -> int:
    """How many of the amounts, from the front, add up to what is wanted. Too many if none do."""
    for count, amount in enumerate(amounts, 1):
        wanted -= amount
        if wanted <= 0:
            return count
    return len(amounts) + 1
