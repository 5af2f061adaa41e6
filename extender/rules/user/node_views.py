"""A node as users' rules see it."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NoReturn

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.model.frozen import FrozenMap
from extender.model.pod import Pod
from extender.model.taints import Taint
from extender.rules.user.pod_view import PodView, view_of_pod

POD_FIELDS = frozenset(["pods", "nominees", "requested"])
"""The fields that change as pods come and go."""


class NodeView:
    """With `evicting_below`, the node as it would be without its pods of a lower priority."""

    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    capacity: Mapping[str, int]
    allocatable: Mapping[str, int]
    taints: tuple[Taint, ...]
    conditions: Mapping[str, str]
    images: Mapping[str, int]
    _state: NodeState
    _nominees: Mapping[str, Pod]
    _evicting_below: int | None

    def __init__(
        self, state: NodeState, cluster: Cluster, evicting_below: int | None = None
    ) -> None:
        node = state.node
        vars(self).update(
            name=node.name,
            labels=node.labels,
            annotations=node.annotations,
            capacity=node.capacity,
            allocatable=node.allocatable,
            taints=node.taints,
            conditions=node.conditions,
            images=node.images,
            _state=state,
            _nominees=cluster.nominees,
            _evicting_below=evicting_below,
        )

    def __setattr__(self, field: str, value: object) -> NoReturn:
        raise AttributeError("a node is read-only")

    def __repr__(self) -> str:
        return f"Node({self.name!r})"

    @cached_property
    def pods(self) -> tuple[PodView, ...]:
        return tuple(map(view_of_pod, self._staying()))

    @cached_property
    def nominees(self) -> tuple[PodView, ...]:
        if not self._nominees:
            return ()
        # A nominee that has since been reserved is on the node as another object.
        return tuple([view_of_pod(p) for p in self._staying() if self._nominees.get(p.uid) is p])

    @cached_property
    def requested(self) -> Mapping[str, int]:
        requested = dict.fromkeys(self.allocatable, 0)
        if self._evicting_below is None:
            return FrozenMap(requested | self._state.requested)
        for pod in self._staying():
            for resource, amount in pod.requests.items():
                requested[resource] = requested.get(resource, 0) + amount
        return FrozenMap(requested)

    def _staying(self) -> Iterable[Pod]:
        pods, least = self._state.pods.values(), self._evicting_below
        return pods if least is None else [pod for pod in pods if pod.spec.priority >= least]


def views_of(
    states: Iterable[NodeState], cluster: Cluster, evicting_below: int | None = None
) -> list[NodeView]:
    if evicting_below is not None:
        return [NodeView(state, cluster, evicting_below) for state in states]

    def keep(state: NodeState) -> NodeView:
        view = state.view = NodeView(state, cluster)
        return view

    return [state.view or keep(state) for state in states]
