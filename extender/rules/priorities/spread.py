"""EvenPodsSpreadPriority: soft topology spread constraints, a pod's own or the default ones."""

import math
from collections.abc import Sequence

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, without
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.affinity import HOSTNAME, ZONE, Spread, parse_spread
from extender.model.fields import Json
from extender.model.pod import Pod
from extender.rules.contract import MAX_SCORE, Priority
from extender.rules.placement import (
    GROUP_KINDS,
    count_peers,
    included_nodes,
    spreads_of,
    with_every_key,
)

_SYSTEM_DEFAULTS = (Spread(HOSTNAME, 3, ()), Spread(ZONE, 5, ()))


class EvenSpread(Priority):
    kinds = GROUP_KINDS

    def __init__(self, default_constraints: Sequence[Json] | None = None) -> None:
        self._defaults: Sequence[Spread] = _SYSTEM_DEFAULTS
        if default_constraints is not None:
            self._defaults = [parse_spread(raw, {}) for raw in default_constraints]

    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        spreads = [each for each in spreads_of(pod, self._defaults, cluster) if not each.hard]
        # The system's defaults alone also score the nodes that lack one of their keys.
        is_lenient = not pod.spec.spreads and self._defaults is _SYSTEM_DEFAULTS
        counted = cluster.nodes.present if is_lenient else with_every_key(spreads, cluster)
        nodes &= counted
        if not spreads or not nodes:
            return ZERO
        # Rounded half up, as Go rounds; Python's round() goes to the even neighbour.
        raw = [(int(c + 0.5), n) for c, n in _crowding(pod, spreads, nodes, counted, cluster)]
        least, most = min(raw)[0], max(raw)[0]
        if not most:
            return NodeNumbers.constant(MAX_SCORE, nodes)
        return NodeNumbers.from_groups((MAX_SCORE * (most + least - r) // most, n) for r, n in raw)


def _crowding(
    pod: Pod, spreads: Sequence[Spread], nodes: NodeSet, counted: NodeSet, cluster: Cluster
) -> list[tuple[float, NodeSet]]:
    """The nodes, grouped by how crowded their domains are over all the constraints."""
    groups = [(0.0, nodes)]
    for spread in spreads:
        topology = cluster.nodes.topology(spread.topology_key)
        unlabelled = without(nodes, topology.nodes)
        counts = count_peers(pod, spread.selector, cluster)
        if spread.topology_key == HOSTNAME:
            domains = nodes.bit_count()
        else:
            domains = topology.count_domains(nodes) + bool(unlabelled)
            counts = topology.totals(counts.within(counted & included_nodes(pod, spread, cluster)))
        weight = math.log(domains + 2)
        groups = [
            (crowding + (count * weight + (spread.max_skew - 1)), part)
            for crowding, members in groups
            for count, part in counts.groups(members & topology.nodes).items()
        ] + [
            (crowding, members & unlabelled) for crowding, members in groups if members & unlabelled
        ]
    return groups
