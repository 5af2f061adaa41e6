"""Searches the nodes for the cheapest way to make room for a pod."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet, first, from_indexes, union, without
from extender.engine.decision import Preemption
from extender.engine.pipeline import Engine
from extender.engine.victims import Budgets, evictable, preempt_on
from extender.model.pod import Pod
from extender.rules.contract import EvictionFloor, Predicate

# Like kube-scheduler, we do not search a large cluster to the end once enough nodes have been
# weighed and the best breaks no budget. Unlike it, we start where the least important pods are.
BATCH = 256
ENOUGH_NODES = 100
# Where every candidate breaks a budget, the search goes on to this many times as many.
EFFORT_TO_SPARE_BUDGETS = 5
NODES_A_STEP = 32

_PRIORITY_OFFSET = 2**31  # Makes every priority positive, so that more victims always cost more.


class Cost(NamedTuple):
    """kube-scheduler's tie-breaks, in order. Less is better."""

    budget_violations: int
    top_priority: int
    priority_sum: int
    victims: int
    seniority: float
    """Minus the earliest start among the victims of top priority."""


def cost_of(preemption: Preemption) -> Cost:
    victims = preemption.victims
    priority_sum = sum(victim.priority + _PRIORITY_OFFSET for victim in victims)
    top = victims[0]
    return Cost(
        preemption.budget_violations, top.priority, priority_sum, len(victims), -top.started
    )


class _Prospect(NamedTuple):
    floor: Cost
    slot: int
    obstacles: list[Predicate]


def best_candidate(engine: Engine, pod: Pod, nodes: NodeSet) -> Preemption | None:
    """The cheapest way to make room on one of the nodes, none of which fits as it is."""
    return [None, *search(engine, pod, nodes)][-1]


def search(
    engine: Engine, pod: Pod, nodes: NodeSet, batch_size: int = BATCH, enough: int = ENOUGH_NODES
) -> Iterator[Preemption | None]:
    """The best so far, after each short step. Between steps others may use the cluster."""
    cluster = engine.cluster
    nodes &= cluster.holding_pods_below(pod.priority) if engine.policy.may_preempt(pod) else 0
    if not nodes or engine.filter(pod, 0).refusal:
        return
    budgets = Budgets(cluster)
    best: Preemption | None = None
    weighed = found = 0
    for batch in _batches(cluster, engine.room_for_nominees_too(pod, nodes), batch_size):
        prospects: list[_Prospect] = []
        for start in range(0, len(batch), NODES_A_STEP):
            prospects += _prospects(engine, pod, from_indexes(batch[start : start + NODES_A_STEP]))
            yield best
        weighed += len(prospects)
        for floor, slot, obstacles in sorted(prospects):
            if best and (floor >= cost_of(best) or found >= _wanted(best, enough)):
                break
            node = cluster.nodes.slots[slot]
            loses_by_a_budget = (
                best
                and floor._replace(budget_violations=1) >= cost_of(best)
                and _must_break_budget(budgets, pod, node, obstacles, cluster)
            )
            is_worth_trying = node.bit & cluster.nodes.present and not loses_by_a_budget
            if is_worth_trying and (candidate := preempt_on(engine, pod, node)):
                best = min(best or candidate, candidate, key=cost_of)
                found += 1
            yield best
        if best and (found if best.budget_violations else weighed) >= _wanted(best, enough):
            return


def _wanted(best: Preemption, enough: int) -> int:
    return enough * EFFORT_TO_SPARE_BUDGETS if best.budget_violations else enough


def _batches(cluster: Cluster, nodes: NodeSet, size: int) -> Iterator[list[int]]:
    slots = _by_lowest_priority(cluster, nodes)
    while batch := list(islice(slots, size)):
        yield batch


def _by_lowest_priority(cluster: Cluster, nodes: NodeSet) -> Iterator[int]:
    """The nodes' slots, by the lowest priority that each holds. Most searches want only a few."""
    for _, counts in sorted(cluster.by_priority.items(), key=lambda level: level[0]):
        holding = nodes & counts.nonzero()
        nodes ^= holding
        while holding:
            yield (slot := first(holding))
            holding ^= 1 << slot
        if not nodes:
            return


def _prospects(engine: Engine, pod: Pod, nodes: NodeSet) -> list[_Prospect]:
    """The nodes on which evictions might help, each with the least that they would cost."""
    cluster = engine.cluster
    nodes &= cluster.nodes.present & cluster.holding_pods_below(pod.priority)
    obstacles = []
    for name, rule in engine.policy.predicates:
        if not nodes:
            break
        if rejected := union(engine.call(name, nodes, rule.reject, pod, nodes, cluster).values()):
            curable = engine.call(name, rejected, rule.curable, pod, rejected, cluster)
            nodes = without(nodes, rejected) | curable
            obstacles += [rule] if curable else []
    return [
        _Prospect(_floor(pod, node, obstacles, cluster), node.index, obstacles)
        for node in cluster.nodes.states(nodes)
    ]


def _floor(pod: Pod, node: NodeState, obstacles: list[Predicate], cluster: Cluster) -> Cost:
    """A cost that no set of victims on this node can beat."""
    others = evictable(pod, node)[::-1]
    floors = [rule.eviction_floor(pod, node, others, cluster) for rule in obstacles]
    depth, victims = max(floors, default=EvictionFloor())
    top = others[min(depth, len(others)) - 1]
    priorities = top.priority + sum([other.priority for other in others[: victims - 1]])
    return Cost(0, top.priority, priorities + victims * _PRIORITY_OFFSET, victims, -top.started)


def _must_break_budget(
    budgets: Budgets, pod: Pod, node: NodeState, obstacles: list[Predicate], cluster: Cluster
) -> bool:
    others = evictable(pod, node)
    protected = budgets.overdrawn_by(others)
    unprotected = [other for other in reversed(others) if other.uid not in protected]
    floors = (rule.eviction_floor(pod, node, unprotected, cluster) for rule in obstacles)
    return any(floor.depth > len(unprotected) for floor in floors)
