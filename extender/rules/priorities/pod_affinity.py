"""InterPodAffinityPriority: preferred pod affinity and anti-affinity, in both directions."""

from collections.abc import Iterator
from dataclasses import dataclass

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import MAX_SCORE, Priority
from extender.rules.placement import namespace_labels, pods_matching_all


@dataclass
class PodAffinity(Priority):
    hard_pod_affinity_weight: int = 1
    """What a placed pod's required affinity for this pod is worth."""
    ignore_preferred_terms_of_existing_pods: bool = False
    """Whether to skip the rule for a pod that has no preferred terms of its own."""
    kinds = frozenset(["Namespace"])

    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        if self.ignore_preferred_terms_of_existing_pods and not pod.spec.affinity.preferred_pods:
            return ZERO
        # Summed per node first, so that each topology is visited once however many terms use it.
        per_node: dict[tuple[str, bool], NodeNumbers] = {}
        for weight, key, counts in self._credits(pod, cluster):
            side = (key, weight > 0)
            per_node[side] = per_node.get(side, ZERO) + counts.times(abs(weight))
        gains = losses = ZERO
        for (key, is_gain), credit in per_node.items():
            total = cluster.nodes.topology(key).totals(credit).within(nodes)
            gains, losses = (gains + total, losses) if is_gain else (gains, losses + total)
        if not gains and not losses:
            return ZERO
        # Shifted to stay non-negative; the normalising below cancels the shift.
        raw = gains + NodeNumbers.constant(losses.highest(nodes)[0], nodes) - losses
        least, most = raw.lowest(nodes), raw.highest(nodes)[0]
        if least == most:
            return ZERO
        return raw.map(nodes, lambda value: int(MAX_SCORE * ((value - least) / (most - least))))

    def _credits(self, pod: Pod, cluster: Cluster) -> Iterator[tuple[int, str, NodeNumbers]]:
        """The weight, topology key and per-node number of each group of pods that counts."""
        for weight, term in pod.spec.affinity.preferred_pods:
            counts = cluster.pod_counts.per_node(pods_matching_all([term], cluster))
            yield weight, term.topology_key, counts
        own_labels = namespace_labels(pod, cluster)
        for placed, owners in cluster.preferring_terms.selecting(pod, own_labels):
            yield placed.weight, placed.term.topology_key, owners
        for placed, owners in cluster.requiring_terms.selecting(pod, own_labels):
            yield self.hard_pod_affinity_weight, placed.term.topology_key, owners
