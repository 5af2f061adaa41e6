"""A node's shared GPUs, as the rule that hands them out counts them."""

from typing import Any, NamedTuple

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.engine.policy import Policy
from extender.gpu.cards import Accounts
from extender.rules.user.node_views import NodeView
from extender.web.status.zones import Gauge

RULE = "SharedGpuFits"


class Card(NamedTuple):
    gauge: Gauge
    pods: list[str]


def cards_of(state: NodeState, cluster: Cluster, policy: Policy) -> list[Card] | None:
    """None if the rule is off or the node has no cards. Empty if they cannot be given out."""
    rule = next((rule for rule in policy.user_rules if rule.declaration.name == RULE), None)
    accounts: Accounts | None = getattr(rule and rule.instance, "accounts", None)
    if not accounts or not state.node.capacity.get(accounts.memory):
        return None
    node: Any = NodeView(state, cluster)
    size, free = accounts.cards(node)
    cards = [Card(Gauge(f"Card {n}", size - left, size), []) for n, left in enumerate(free)]
    for pod in node.pods:
        if need := accounts.need(pod):
            # One that does not name its card is charged to them all.
            for index in accounts.held(pod, need, len(cards)) or range(len(cards)):
                cards[index].pods.append(pod.full_name)
    return cards
