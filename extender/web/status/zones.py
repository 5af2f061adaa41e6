"""How full each node and each zone is. A node that takes no pods has no room to offer."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.model.affinity import BETA_ZONE, ZONE
from extender.model.node import Node
from extender.web.status.page import Steps
from extender.whatif.usage import requested

FULL_FROM = 95
_DOWN_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_NODES_A_STEP = 50


class Health(StrEnum):
    NOT_READY = "not ready"
    UNREADABLE = "unreadable"
    CORDONED = "cordoned"
    READY = "ready"


_WORST_FIRST = {health: rank for rank, health in enumerate(Health)}


class Gauge(NamedTuple):
    resource: str
    requested: int
    allocatable: int

    @property
    def percent(self) -> int:
        return 100 * self.requested // self.allocatable if self.allocatable else 100


class NodeLine(NamedTuple):
    """They sort with those in trouble first, and then the fullest."""

    rank: int
    percent_free: int
    name: str
    zone: str
    health: Health
    fullest: str
    """The resource of which the least is left: the one that turns pods away."""
    pods: int

    @property
    def percent(self) -> int:
        return 100 - self.percent_free


@dataclass
class Zone:
    nodes: list[NodeLine] = field(default_factory=list)
    by_health: Counter[Health] = field(default_factory=Counter)
    full: int = 0
    requested: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    allocatable: dict[str, int] = field(default_factory=lambda: defaultdict(int))

    @property
    def gauges(self) -> list[Gauge]:
        """Over the nodes that take pods, the fullest first."""
        gauges = [Gauge(r, self.requested[r], total) for r, total in self.allocatable.items()]
        return sorted(gauges, key=lambda gauge: -gauge.percent)

    def add(self, state: NodeState, line: NodeLine) -> None:
        self.nodes.append(line)
        self.by_health[line.health] += 1
        is_open = line.health is Health.READY
        if is_open and line.percent >= FULL_FROM:
            self.full += 1
        for resource, total in state.allocatable.items():
            if total and is_open:
                self.allocatable[resource] += total
                # What one node holds beyond its size takes no room from another.
                self.requested[resource] += min(total, requested(state, resource))
            elif total:
                self.allocatable.setdefault(resource, 0)


def survey_zones(cluster: Cluster) -> Steps[dict[str, Zone]]:
    """By name, in order. Nodes without a zone are under the empty name."""
    zones: dict[str, Zone] = defaultdict(Zone)
    for position, state in enumerate(cluster.nodes.states(cluster.nodes.present)):
        if position % _NODES_A_STEP == 0:
            yield
        if cluster.nodes.get(state.name) is state:
            line = line_of(state)
            zones[line.zone].add(state, line)
    for zone in zones.values():
        yield
        zone.nodes.sort()
    return dict(sorted(zones.items()))


def line_of(state: NodeState) -> NodeLine:
    node, percent, fullest = state.node, -1, ""
    for resource, total in state.allocatable.items():
        if total and (share := 100 * requested(state, resource) // total) > percent:
            percent, fullest = share, resource
    health, zone = health_of(node), node.labels.get(ZONE) or node.labels.get(BETA_ZONE, "")
    free = 100 - percent if fullest else 0
    return NodeLine(_WORST_FIRST[health], free, state.name, zone, health, fullest, len(state.pods))


def health_of(node: Node) -> Health:
    if node.unreadable:
        return Health.UNREADABLE
    is_tainted_down = node.taints and any(taint.key in _DOWN_TAINTS for taint in node.taints)
    if is_tainted_down or node.conditions.get("Ready", "True") != "True":
        return Health.NOT_READY
    return Health.CORDONED if node.unschedulable else Health.READY
