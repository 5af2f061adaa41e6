"""PodFitsHostPorts."""

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, without
from extender.cache.numbers import ZERO
from extender.model.containers import ANY_ADDRESS
from extender.model.pod import Pod
from extender.rules.contract import Predicate, Rejections
from extender.rules.reasons import Cause, Reason

REASON = Reason("node(s) didn't have free ports for the requested pod ports", Cause.HOST_PORT)


class HostPorts(Predicate):
    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        taken = 0
        for protocol, port, address in pod.spec.host_ports:
            for clashing in [None] if address == ANY_ADDRESS else [address, ANY_ADDRESS]:
                taken |= cluster.by_host_port.get((protocol, port, clashing), ZERO).nonzero()
        return {REASON: nodes & taken}

    def curable(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeSet:
        def holds_firm(other: Pod) -> bool:
            return other.priority >= pod.priority and not wanted.isdisjoint(other.spec.host_ports)

        wanted = frozenset(pod.spec.host_ports)
        blocked = cluster.equivalence.numbers(
            (HostPorts, wanted, pod.priority),
            nodes,
            lambda states: [any(map(holds_firm, state.pods.values())) for state in states],
        )
        return without(nodes, blocked.nonzero())
