"""SelectorSpreadPriority and ServiceSpreadingPriority: spread siblings over nodes and zones."""

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet, union, without
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.affinity import BETA_REGION, BETA_ZONE, REGION, ZONE
from extender.model.pod import Pod
from extender.rules.contract import MAX_SCORE, Priority
from extender.rules.placement import GROUP_KINDS, count_peers, group_selector, service_selector

_ZONE_WEIGHT = 2 / 3
_NODE_WEIGHT = 1 - _ZONE_WEIGHT  # A hair more than the float 1/3, with which 100 would become 99.


class SelectorSpread(Priority):
    def __init__(self, *, services_only: bool) -> None:
        self._selector = service_selector if services_only else group_selector
        self.kinds = frozenset(["Service"]) if services_only else GROUP_KINDS

    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        if pod.spec.spreads:
            return ZERO
        counts = count_peers(pod, self._selector(pod, cluster), cluster)
        zones = cluster.equivalence.groups(SelectorSpread, nodes, lambda states: map(_zone, states))
        most_on_node, _ = counts.highest(nodes)
        most_in_zone = max(map(counts.total, zones.values()), default=0)
        scores = [
            (int(_emptiness(count, most_on_node)), members)
            for count, members in counts.groups(without(nodes, union(zones.values()))).items()
        ]
        for zone in zones.values():
            for_zone = _ZONE_WEIGHT * _emptiness(counts.total(zone), most_in_zone)
            scores += [
                (int(_emptiness(count, most_on_node) * _NODE_WEIGHT + for_zone), members)
                for count, members in counts.groups(zone).items()
            ]
        return NodeNumbers.from_groups(scores)


def _emptiness(count: int, most: int) -> float:
    return MAX_SCORE * ((most - count) / most) if most else MAX_SCORE


def _zone(state: NodeState) -> tuple[str, str] | None:
    labels = state.node.labels
    region = labels.get(BETA_REGION, labels.get(REGION, ""))
    zone = labels.get(BETA_ZONE, labels.get(ZONE, ""))
    return (region, zone) if region or zone else None
