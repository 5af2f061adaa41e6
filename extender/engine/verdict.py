"""The outcome of filtering: the nodes that fit, and why each of the others does not."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from extender.cache.nodeset import NodeSet, without
from extender.rules.contract import RuleError
from extender.rules.reasons import Cause, Reason


class Rejection(NamedTuple):
    rule: str
    reason: str
    nodes: NodeSet

    @property
    def cause(self) -> Cause:
        return self.reason.cause if isinstance(self.reason, Reason) else Cause.OTHER

    @property
    def short_resource(self) -> str:
        """Empty unless the cause is a shortage."""
        return self.reason.resource if isinstance(self.reason, Reason) else ""


class Verdict(NamedTuple):
    feasible: NodeSet
    rejections: list[Rejection]
    refusal: str | None = None
    """Set when the pod was refused as a whole. It is then the reason for every node."""

    def raise_failures(self) -> None:
        """A node on which a rule failed is rejected. That is an error only if no other fits."""
        failures = [r for r in self.rejections if r.cause is Cause.RULE_FAILED]
        if failures and not self.feasible:
            raise RuleError(Verdict(0, failures).counts())

    def by_reason(self) -> dict[str, NodeSet]:
        merged: dict[str, NodeSet] = {}
        for _, reason, nodes in self.rejections:
            merged[reason] = merged.get(reason, 0) | nodes
        return merged

    def counts(self) -> Counter[str]:
        return Counter({str(reason): n.bit_count() for reason, n in self.by_reason().items()})

    def by_message(self) -> dict[str, NodeSet]:
        """Each rejected node once, under all its reasons joined."""
        groups: dict[str, NodeSet] = {}
        for reason, nodes in self.by_reason().items():
            split = {}
            for message, members in groups.items():
                split[f"{message}, {reason}"] = members & nodes
                split[message] = without(members, nodes)
                nodes = without(nodes, members)
            groups = {
                text: members for text, members in (split | {str(reason): nodes}).items() if members
            }
        return groups

    def message(self, total_nodes: int) -> str:
        return unschedulable_message(total_nodes, self.counts(), self.refusal)


def unschedulable_message(
    total_nodes: int, counts: Mapping[str, int], refusal: str | None = None
) -> str:
    """What kube-scheduler writes on a pod that fits nowhere."""
    counted = sorted(f"{count} {reason}" for reason, count in counts.items())
    return f"0/{total_nodes} nodes are available: {refusal or ', '.join(counted)}."
