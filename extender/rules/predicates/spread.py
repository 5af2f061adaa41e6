"""EvenPodsSpread: topology spread constraints that must hold."""

from collections.abc import Iterator, Sequence

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, union, without
from extender.model.affinity import Spread, parse_spread
from extender.model.fields import Json
from extender.model.pod import Pod
from extender.model.selector import matches
from extender.rules.contract import Predicate, Rejections, first_reasons
from extender.rules.placement import (
    GROUP_KINDS,
    count_peers,
    included_nodes,
    spreads_of,
    with_every_key,
)
from extender.rules.reasons import Cause, Reason

REASON = Reason("node(s) didn't match pod topology spread constraints", Cause.SPREAD)
REASON_MISSING_LABEL = Reason(REASON + " (missing required label)", Cause.SPREAD)


class EvenSpread(Predicate):
    def __init__(self, default_constraints: Sequence[Json] = ()) -> None:
        parsed = (parse_spread(raw, {}) for raw in default_constraints)
        self._defaults = [spread for spread in parsed if spread.hard]
        self.kinds = GROUP_KINDS if self._defaults else frozenset()

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        hard = self._hard(pod, cluster)
        return first_reasons(nodes, _check(pod, hard, cluster)) if hard else {}

    def curable(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeSet:
        hard = self._hard(pod, cluster)
        peers = (count_peers(pod, spread.selector, cluster, pod.priority) for spread in hard)
        return nodes & with_every_key(hard, cluster) & union(count.nonzero() for count in peers)

    def _hard(self, pod: Pod, cluster: Cluster) -> list[Spread]:
        return [spread for spread in spreads_of(pod, self._defaults, cluster) if spread.hard]


def _check(pod: Pod, hard: list[Spread], cluster: Cluster) -> Iterator[tuple[str, NodeSet]]:
    labelled = with_every_key(hard, cluster)
    for spread in hard:
        topology = cluster.nodes.topology(spread.topology_key)
        yield REASON_MISSING_LABEL, without(cluster.nodes.present, topology.nodes)
        eligible = labelled & included_nodes(pod, spread, cluster)
        counts = topology.totals(count_peers(pod, spread.selector, cluster).within(eligible))
        too_few_domains = not eligible or (
            spread.min_domains > 1 and topology.count_domains(eligible) < spread.min_domains
        )
        fewest = 0 if too_few_domains else counts.lowest(eligible)
        most_allowed = fewest + spread.max_skew - matches(spread.selector, pod.labels)
        yield REASON, counts.at_least(most_allowed + 1, topology.nodes)
