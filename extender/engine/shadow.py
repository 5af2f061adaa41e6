"""What each shadow rule would have done about a pod that has just been given a node."""

from enum import StrEnum
from typing import NamedTuple

from extender.cache.nodeset import first
from extender.engine.pipeline import Engine
from extender.engine.policy import NamedPredicate, WeightedPriority
from extender.model.pod import Pod
from extender.rules.user.owners import Awaiting


class Effect(StrEnum):
    UNCHANGED = "unchanged"
    MOVED = "moved"
    REFUSED = "refused"


class ShadowResult(NamedTuple):
    rule: str
    pod: str
    node: str
    """Where the pod went."""
    effect: Effect = Effect.UNCHANGED
    reason: str = ""
    instead: str = ""
    """For a move, a node that it could have gone to with the rule enforced."""


def shadow_results(engine: Engine, placed: Pod) -> list[ShadowResult]:
    """Each rule is judged as if it alone were enforced. May raise RuleError."""
    policy, cluster = engine.policy, engine.cluster
    pod, node = placed.on(""), placed.node_name

    def is_informed(shadow: NamedPredicate | WeightedPriority) -> bool:
        # Enforced, the rule would have made the pod wait. As a shadow it may not, so it abstains.
        return not Awaiting(shadow.rule.kinds).refuse(pod, cluster)

    with cluster.supposing(removed=[placed]):
        return [
            *(
                _of_predicate(engine, p, pod, node)
                for p in policy.shadow_predicates
                if is_informed(p)
            ),
            *(
                _of_priority(engine, p, pod, node)
                for p in policy.shadow_priorities
                if is_informed(p)
            ),
        ]


def _of_predicate(engine: Engine, shadow: NamedPredicate, pod: Pod, node: str) -> ShadowResult:
    cluster, (name, rule) = engine.cluster, shadow
    unchanged, bit = ShadowResult(name, pod.full_name, node), cluster.nodes.bit(node)
    reason = next(iter(engine.call(name, bit, rule.reject, pod, bit, cluster)), None)
    if reason is None:
        return unchanged
    left = engine.filter(pod, cluster.nodes.present).feasible
    for rejected in engine.call(name, left, rule.reject, pod, left, cluster).values():
        left &= ~rejected
    if not left:
        return unchanged._replace(effect=Effect.REFUSED, reason=str(reason))
    instead = cluster.nodes.slots[first(engine.totals(pod, left).highest(left)[1])].name
    return unchanged._replace(effect=Effect.MOVED, reason=str(reason), instead=instead)


def _of_priority(engine: Engine, shadow: WeightedPriority, pod: Pod, node: str) -> ShadowResult:
    cluster, (name, rule, weight) = engine.cluster, shadow
    unchanged, bit = ShadowResult(name, pod.full_name, node), cluster.nodes.bit(node)
    nodes = engine.filter(pod, cluster.nodes.present).feasible | bit
    scores = engine.call(name, nodes, rule.score, pod, nodes, cluster).times(weight)
    # Only a node that this rule prefers can win because of it.
    preferred = scores.at_least(scores.total(bit) + 1, nodes)
    if not preferred:
        return unchanged
    totals = engine.totals(pod, nodes) + scores
    best, winners = totals.highest(preferred)
    if best <= totals.total(bit):
        return unchanged
    winner = cluster.nodes.slots[first(winners)]
    reason = f"it scored {scores.total(winner.bit)} there and {scores.total(bit)} here"
    return unchanged._replace(effect=Effect.MOVED, reason=reason, instead=winner.name)
