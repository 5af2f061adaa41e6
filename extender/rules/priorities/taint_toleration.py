"""TaintTolerationPriority: prefers nodes with fewer untolerated PreferNoSchedule taints."""

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import MAX_SCORE, Priority
from extender.rules.placement import untolerated


class TaintToleration(Priority):
    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        counts = ZERO
        for tainted in untolerated(pod, ["PreferNoSchedule"], cluster):
            counts = counts.step(tainted, 1)
        most = counts.highest(nodes)[0] or 1
        return counts.map(nodes, lambda count: MAX_SCORE - MAX_SCORE * count // most)
