"""labelPreference: prefers nodes that have a label key, or that lack it."""

from dataclasses import dataclass

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, without
from extender.cache.numbers import NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import MAX_SCORE, Priority


@dataclass
class LabelPreference(Priority):
    label: str
    presence: bool

    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        labelled = cluster.nodes.topology(self.label).nodes
        return NodeNumbers.constant(
            MAX_SCORE, labelled if self.presence else without(nodes, labelled)
        )
