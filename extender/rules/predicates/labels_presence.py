"""labelsPresence: nodes must have all of some label keys, or none of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, without
from extender.model.pod import Pod
from extender.model.selector import Requirement
from extender.rules.contract import Predicate, Rejections

REASON = "node(s) didn't have the requested labels"


@dataclass
class LabelsPresence(Predicate):
    labels: Sequence[str]
    presence: bool

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        operator = "Exists" if self.presence else "DoesNotExist"
        selector = tuple(Requirement(key, operator) for key in self.labels)
        return {REASON: without(nodes, cluster.nodes.matching(selector))}
