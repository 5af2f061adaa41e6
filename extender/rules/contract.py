"""What the engine asks of a rule. Rules judge whole sets of nodes, and change nothing."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet, without
from extender.cache.numbers import NodeNumbers
from extender.model.pod import Pod

MAX_SCORE = 100

Rejections = dict[str, NodeSet]
"""Nodes by reason. A node may be under several reasons, and a reason may have no nodes."""


class Rule:
    kinds: frozenset[str] = frozenset()
    """The kinds that it reads besides nodes and pods. Only these are watched."""

    def committed(self, pod: Pod, cluster: Cluster) -> None:
        """Told of each pod that is given a node. A rule that learns does so here, and only here."""


class EvictionFloor(NamedTuple):
    """What any cure must cost at least. Preemption uses it to skip nodes that cannot win."""

    depth: int = 1
    """Some victim is at least this far down the list, counted from the least important pod."""
    victims: int = 1
    """The fewest that will do, if none has a higher priority than the pod at that depth."""


class Predicate(Rule, ABC):
    def refuse(self, pod: Pod, cluster: Cluster) -> str | None:
        """A reason why the pod fits nowhere, found before any node is looked at."""
        return None

    @abstractmethod
    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        """Those of the nodes that the pod may not go to. Reasons must hold no per-node text."""

    def curable(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeSet:
        """Of nodes that it rejected, all on which evicting lower-priority pods might help."""
        return 0

    def eviction_floor(
        self, pod: Pod, node: NodeState, evictable: Sequence[Pod], cluster: Cluster
    ) -> EvictionFloor:
        """`evictable` has the least important first. A depth past its end means: not enough."""
        return EvictionFloor()

    def annotate(self, pod: Pod, node: NodeState, cluster: Cluster) -> Mapping[str, str]:
        """Annotations for the pod to carry on the node that was chosen for it."""
        return {}


class Priority(Rule, ABC):
    @abstractmethod
    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        """From 0 to MAX_SCORE for each of the nodes, which all fit. Others' scores are ignored."""

    def ceiling(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers | None:
        """Numbers that no score exceeds, if they come cheaper. Nodes that cannot win go unscored.

        Only for a rule whose score for one node does not depend on which others fit.
        """
        return None


class RuleError(Exception):
    """A rule failed. `counts` has each message, and the number of nodes that it happened on."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        super().__init__(counts)
        self.counts = counts

    def __str__(self) -> str:
        merged = [f"{text}(Count={n})" if n > 1 else text for text, n in self.counts.items()]
        return merged[0] if len(merged) == 1 else f"[{', '.join(merged)}]"


def first_reasons(nodes: NodeSet, checks: Iterable[tuple[str, NodeSet]]) -> Rejections:
    """Give each node the reason of the first check that it fails."""
    rejections: Rejections = {}
    for reason, failing in checks:
        if failing & nodes:
            rejections[reason] = rejections.get(reason, 0) | failing & nodes
            nodes = without(nodes, failing)
    return rejections
