"""PodToleratesNodeTaints and PodToleratesNodeNoExecuteTaints."""

from dataclasses import dataclass

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, union
from extender.model.pod import Pod
from extender.rules.contract import Predicate, Rejections
from extender.rules.placement import BLOCKING_EFFECTS, untolerated
from extender.rules.reasons import Cause, Reason

REASON = Reason("node(s) had untolerated taint(s)", Cause.TAINT)


@dataclass
class Taints(Predicate):
    effects: tuple[str, ...] = BLOCKING_EFFECTS

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        return {REASON: nodes & union(untolerated(pod, self.effects, cluster))}
