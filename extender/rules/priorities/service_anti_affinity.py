"""serviceAntiAffinity: spreads a Service's pods over the values of a node label."""

from dataclasses import dataclass

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import MAX_SCORE, Priority
from extender.rules.placement import count_peers


@dataclass
class ServiceAntiAffinity(Priority):
    label: str
    kinds = frozenset(["Service"])

    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        service = next(cluster.services.selecting(pod), None)
        counts = count_peers(pod, service.selector, cluster).within(nodes) if service else ZERO
        total = counts.total(nodes) or 1
        topology = cluster.nodes.topology(self.label)
        return topology.totals(counts).map(
            nodes & topology.nodes, lambda count: int(MAX_SCORE * ((total - count) / total))
        )
