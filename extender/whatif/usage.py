"""How much of each resource nodes have and pods hold, and those amounts in people's terms."""

from collections import Counter
from dataclasses import dataclass

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import without
from extender.model.node import POD_SLOTS

_BYTE_UNITS = {"Pi": 50, "Ti": 40, "Gi": 30, "Mi": 20, "Ki": 10}


@dataclass(frozen=True)
class Usage:
    requested: int
    allocatable: int


def requested(node: NodeState, resource: str) -> int:
    return len(node.pods) if resource == POD_SLOTS else node.requested.get(resource, 0)


def free(node: NodeState, resource: str) -> int:
    return max(0, node.allocatable.get(resource, 0) - requested(node, resource))


def utilisation(cluster: Cluster) -> dict[str, Usage]:
    """Totals by resource over the nodes that take pods, which leaves out cordoned ones."""
    held: Counter[str] = Counter()
    offered: Counter[str] = Counter()
    for node in cluster.nodes.states(without(cluster.nodes.present, cluster.nodes.cordoned)):
        offered.update(node.allocatable)
        held.update(node.requested)
        held[POD_SLOTS] += len(node.pods)
    return {name: Usage(held[name], offered[name]) for name in sorted(+offered)}


def spell(resource: str, amount: int, *, exactly: bool = False) -> str:
    """An amount as in a manifest: 1.5 for cpu, 2.25Gi for memory. Bytes are rounded down."""
    if resource == "cpu":
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        for unit, shift in _BYTE_UNITS.items():
            hundredths = amount * 100 >> shift
            if hundredths >= 100 and (not exactly or hundredths << shift == amount * 100):
                return f"{hundredths / 100:.2f}".rstrip("0").rstrip(".") + unit
    return str(amount)
