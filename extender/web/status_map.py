"""The status page's heat map: nodes by zone, and within a zone by how full they are."""

from collections import Counter, defaultdict

from extender.cache.nodes import NodeState
from extender.model.affinity import BETA_ZONE, ZONE
from extender.whatif.usage import requested

LEVELS = ("under 20%", "20%", "40%", "60%", "80%", "95% or more")
_THRESHOLDS = (20, 40, 60, 80, 95)
_ALWAYS_NAMED = ("cpu", "memory", "pods")


class Zone:
    def __init__(self) -> None:
        self.size = 0
        self.cells: list[list[tuple[str, bool]]] = [[] for _ in LEVELS]
        """For each level, its nodes' captions and whether they are cordoned."""
        self.requested: Counter[str] = Counter()
        self.allocatable: Counter[str] = Counter()

    def percent(self, resource: str) -> int:
        return 100 * self.requested[resource] // (self.allocatable[resource] or 1)


class HeatMap:
    levels = LEVELS

    def __init__(self) -> None:
        self.zones: dict[str, Zone] = defaultdict(Zone)
        self.size = 0

    def add(self, node: NodeState) -> None:
        """A node is as full as its fullest resource: that is the one that turns pods away."""
        labels = node.node.labels
        zone = self.zones[labels.get(ZONE) or labels.get(BETA_ZONE, "")]
        percents = {}
        for resource, total in node.allocatable.items():
            held = requested(node, resource)
            if total and (held or resource in _ALWAYS_NAMED):
                percents[resource] = 100 * held // total
            zone.requested[resource] += held
            zone.allocatable[resource] += total
        fullest = max(percents.values(), default=0)
        level = sum(fullest >= threshold for threshold in _THRESHOLDS)
        caption = ", ".join([f"{resource} {percent}%" for resource, percent in percents.items()])
        zone.cells[level].append((f"{node.name}: {caption}", node.node.unschedulable))
        zone.size += 1
        self.size += 1
