"""RefuseDoctorProbe: turns down the pod with which `extender doctor` checks that we are called."""

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.model.pod import Pod
from extender.rules.contract import Predicate, Rejections

ANNOTATION = "kube-extender.io/probe"
REASON = "node(s) were withheld from a kube-extender probe"


class Probe(Predicate):
    def refuse(self, pod: Pod, cluster: Cluster) -> str | None:
        return REASON if ANNOTATION in pod.annotations else None

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        return {}
