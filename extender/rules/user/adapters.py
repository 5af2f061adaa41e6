"""Fits a user's rule, which judges one node, to the engine's contract, which judges sets."""

from collections.abc import Mapping
from types import NoneType
from typing import Any

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet, union, without
from extender.cache.numbers import NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import MAX_SCORE, Predicate, Priority, Rejections
from extender.rules.reasons import Cause, Reason
from extender.rules.user.answers import checked_annotations, checked_reason, checked_score
from extender.rules.user.declarations import Declaration
from extender.rules.user.findings import Findings
from extender.rules.user.node_views import views_of
from extender.rules.user.runner import UserRule

# Reasons that vary by node would fill the cache, and by attempt would make the scheduler spin.
MAX_REASONS = 100


class UserPredicate(UserRule, Predicate):
    plain_types = frozenset([str, NoneType])

    def __init__(self, declaration: Declaration, arguments: Mapping[str, Any]) -> None:
        super().__init__(declaration, arguments)
        self._reasons: list[str | None] = [None, f"node(s) were rejected by {declaration.name}"]
        self.numbers = {None: 0}

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        findings = self.findings(pod, nodes, cluster)
        rejections = self._rejections(findings, nodes)
        # A nominee's claim on a seat or a quota holds on every node, and not only on its own.
        coming = _nominees_seen(pod, findings, cluster)
        if coming and (passed := without(nodes, union(rejections.values()))):
            with cluster.supposing(added=coming, removed=_leaving_for(coming, cluster)):
                more = self._rejections(self.findings(pod, passed, cluster), passed)
            rejections |= {why: rejections.get(why, 0) | them for why, them in more.items()}
        return rejections

    def curable(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeSet:
        emptied = self.findings(pod, nodes, cluster, evicting_below=pod.priority)
        curable = without(nodes, union(self._rejections(emptied, nodes).values()))
        # `cluster` still showed the victims, so any node that has some of what was counted may do.
        for query in emptied.queries:
            lower = query._replace(below_priority=pod.priority)
            curable |= nodes & cluster.pod_counts.per_node(lower).nonzero()
        return curable

    def annotate(self, pod: Pod, node: NodeState, cluster: Cluster) -> Mapping[str, str]:
        if not self.has_hook("annotate"):
            return {}

        def annotations(seen: Pod) -> Mapping[str, str]:
            if not self.applies(seen):
                return {}
            answer = self.call_hook("annotate", seen, *views_of([node], cluster))
            return checked_annotations(answer, pod)

        return self.run_or_raise(pod, cluster, annotations)

    def number_of(self, answer: object) -> int:
        reason = None if answer is None else checked_reason(answer)
        if reason not in self.numbers and len(self.numbers) <= MAX_REASONS:
            self.numbers[reason] = len(self._reasons)
            self._reasons.append(reason)
        return self.numbers.get(reason, 1)

    def _rejections(self, findings: Findings, nodes: NodeSet) -> Rejections:
        groups = findings.numbers.groups(nodes & findings.numbers.nonzero())
        rejections = {str(self._reasons[number]): members for number, members in groups.items()}
        for message, members in findings.faults_on(nodes).values():
            reason = Reason(message, Cause.RULE_FAILED)
            rejections[reason] = rejections.get(reason, 0) | members
        return rejections


class UserPriority(UserRule, Priority):
    plain_types = frozenset([int])

    def __init__(self, declaration: Declaration, arguments: Mapping[str, Any]) -> None:
        super().__init__(declaration, arguments)
        self.numbers = {score: score for score in range(MAX_SCORE + 1)}

    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        return self.findings(pod, nodes, cluster).numbers

    def number_of(self, answer: object) -> int:
        return checked_score(answer)


def _nominees_seen(pod: Pod, findings: Findings, cluster: Cluster) -> list[Pod]:
    """The nominees that go before this pod, and that the rule would count if they were placed."""
    if not findings.queries:
        return []
    return [
        nominee
        for uid, nominee in cluster.nominees.items()
        if uid != pod.uid
        and uid not in cluster.pods
        and nominee.priority >= pod.priority
        and any(query.selects(nominee) for query in findings.queries)
    ]


def _leaving_for(nominees: list[Pod], cluster: Cluster) -> list[Pod]:
    """Their victims. Counting both would make the next pod evict more than it needs to."""
    return [
        other
        for nominee in nominees
        if (node := cluster.nodes.get(nominee.node_name))
        for other in node.pods.values()
        if other.priority < nominee.priority and (other.terminating or other.preempted)
    ]
