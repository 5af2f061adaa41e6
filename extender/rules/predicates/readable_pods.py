"""Keeps pods off a node whose free room is unknown."""

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.model.pod import Pod
from extender.rules.contract import (
    Predicate,
    Rejections,
)

REASON = "node(s) had a pod that the extender could not read"


class ReadablePods(Predicate):
    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        return {REASON: nodes & cluster.unreadable_pods.nonzero()}
