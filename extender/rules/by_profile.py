"""A built-in rule that differs between the profiles of one scheduler.

kube-scheduler calls an extender for the pods of every profile, so each pod gets its own's version.
"""

from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import EvictionFloor, Predicate, Priority, Rejections, Rule

R = TypeVar("R", Predicate, Priority)


class _ByProfile(Rule, Generic[R]):
    def __init__(self, rules: Mapping[str, R | None]) -> None:
        """None where a profile has the rule off. A pod that names no profile gets the first's."""
        self._rules: Mapping[str, R | None] = rules
        self._first: R | None = next(iter(rules.values()))
        self.kinds = frozenset(kind for rule in rules.values() if rule for kind in rule.kinds)

    def _of(self, pod: Pod) -> R | None:
        return self._rules.get(pod.spec.scheduler_name, self._first)


class PredicateByProfile(_ByProfile[Predicate], Predicate):
    def refuse(self, pod: Pod, cluster: Cluster) -> str | None:
        return rule.refuse(pod, cluster) if (rule := self._of(pod)) else None

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        return rule.reject(pod, nodes, cluster) if (rule := self._of(pod)) else {}

    def curable(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeSet:
        return rule.curable(pod, nodes, cluster) if (rule := self._of(pod)) else nodes

    def eviction_floor(
        self, pod: Pod, node: NodeState, evictable: Sequence[Pod], cluster: Cluster
    ) -> EvictionFloor:
        rule = self._of(pod)
        return rule.eviction_floor(pod, node, evictable, cluster) if rule else EvictionFloor()


class PriorityByProfile(_ByProfile[Priority], Priority):
    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        return rule.score(pod, nodes, cluster) if (rule := self._of(pod)) else ZERO

    def ceiling(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers | None:
        return rule.ceiling(pod, nodes, cluster) if (rule := self._of(pod)) else ZERO
