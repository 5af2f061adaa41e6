"""What a pod asks of a node, worked out from its containers."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from extender.model.frozen import FrozenMap
from extender.model.quantity import Amounts, in_units, parse_quantity

# For scoring only: without these, pods that request nothing would all pile onto one node.
_SCORING_DEFAULTS = {"cpu": parse_quantity("100m"), "memory": parse_quantity("200Mi")}

_Totals = dict[str, int]


class ContainerResources(NamedTuple):
    requests: Amounts
    limits: Amounts
    init: bool = False
    sidecar: bool = False
    """An init container that keeps running."""

    @property
    def runs_to_completion(self) -> bool:
        return self.init and not self.sidecar


Layout = tuple[ContainerResources, ...]
"""A pod's containers, in the order in which they start."""


class ContainerDemand(NamedTuple):
    requests: FrozenMap[int]
    init: bool
    """True for a sidecar too."""


class Demand(NamedTuple):
    """Amounts are millicores for cpu, and whole units (bytes, devices) for the rest."""

    requests: FrozenMap[int]
    scored_incoming: FrozenMap[int]
    """What the utilisation scores count while the pod is being placed."""
    scored_placed: FrozenMap[int]
    """What they count once it is on a node. The two differ only with pod-level requests."""
    limits: FrozenMap[int]
    best_effort: bool
    containers: tuple[ContainerDemand, ...]


@lru_cache(maxsize=4096)
def work_out_demand(
    containers: Layout,
    pod_level: ContainerResources,
    overhead: Amounts,
    resizing: tuple[Layout, ...] = (),
) -> Demand:
    """If there are `resizing` layouts, the largest of them stands for the containers' requests."""

    def total(field: str, defaults: _Totals, override: Amounts) -> FrozenMap[int]:
        layouts = resizing if resizing and field == "requests" else (containers,)
        totals = largest(_peak(layout, field, defaults) for layout in layouts)
        totals.update((name, nanos) for name, nanos in override if _is_pod_level(name))
        if field == "requests":
            totals = _sum([totals, dict(overhead)])
        return _counted(totals)

    requests = total("requests", {}, pod_level.requests)
    placed_defaults = _SCORING_DEFAULTS
    if any(_is_pod_level(name) for name, _ in pod_level.requests):
        placed_defaults = {n: nanos for n, nanos in _SCORING_DEFAULTS.items() if n not in requests}
    return Demand(
        requests=requests,
        scored_incoming=total("requests", _SCORING_DEFAULTS, ()),
        scored_placed=total("requests", placed_defaults, pod_level.requests),
        limits=total("limits", {}, pod_level.limits),
        best_effort=not any(
            nanos and name in ("cpu", "memory")
            for resources in (*containers, pod_level)
            for name, nanos in resources.requests + resources.limits
        ),
        containers=tuple(
            ContainerDemand(_counted(dict(each.requests)), each.init) for each in containers
        ),
    )


def _counted(totals: _Totals) -> FrozenMap[int]:
    return FrozenMap((n, in_units(n, totals[n])) for n in sorted(totals) if _is_counted(n))


def largest(lists: Iterable[_Totals]) -> _Totals:
    totals: _Totals = {}
    for listed in lists:
        for name, nanos in listed.items():
            totals[name] = max(totals.get(name, 0), nanos)
    return totals


def _sum(lists: Iterable[_Totals]) -> _Totals:
    totals: _Totals = {}
    for listed in lists:
        for name, nanos in listed.items():
            totals[name] = totals.get(name, 0) + nanos
    return totals


def _peak(containers: Layout, field: str, defaults: _Totals) -> _Totals:
    """Init containers run one at a time, each beside the sidecars that started before it."""
    running: _Totals = {}
    phases = []
    for container in containers:
        phases.append(_sum([running, defaults | dict(getattr(container, field))]))
        if not container.runs_to_completion:
            running = phases[-1]
    return largest(phases)


def is_extended(name: str) -> bool:
    """Whether the resource is one that Kubernetes itself does not define."""
    return "/" in name and "kubernetes.io/" not in name and not name.startswith("requests.")


def _is_pod_level(name: str) -> bool:
    return name in ("cpu", "memory") or name.startswith("hugepages-")


def _is_counted(name: str) -> bool:
    return (
        _is_pod_level(name)
        or name == "ephemeral-storage"
        or name.startswith("attachable-volumes-")
        or "/" in name
    )
