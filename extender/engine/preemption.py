"""Chooses which pods to evict, and on which node, as kube-scheduler would."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet, from_indexes, union, without
from extender.engine.decision import Preemption
from extender.engine.pipeline import Engine
from extender.model.pod import Pod
from extender.rules.contract import EvictionFloor, Predicate

# Like kube-scheduler, we do not search a large cluster to the end once enough nodes have been
# weighed and the best breaks no budget. Unlike it, we start where the least important pods are.
BATCH = 256
ENOUGH_NODES = 100
# Where every candidate breaks a budget, this keeps the search within the scheduler's timeout.
MAX_CANDIDATES = 500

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


def best_candidate(engine: Engine, pod: Pod, nodes: NodeSet) -> Preemption | None:
    """The cheapest way to make room on one of the nodes, none of which fits as it is."""
    if not pod.spec.may_preempt:
        return None
    nodes &= engine.cluster.holding_pods_below(pod.priority)
    if not nodes or engine.filter(pod, 0).refusal:
        return None
    cluster = engine.cluster
    best: Preemption | None = None
    weighed = found = 0
    for batch in _batches(cluster, nodes):
        batch, obstacles = _curable(engine, pod, batch)
        weighed += batch.bit_count()
        floors = [
            (_floor(pod, node, obstacles), node.index) for node in cluster.nodes.states(batch)
        ]
        for floor, index in sorted(floors):
            node = cluster.nodes.slots[index]
            if best and (floor >= cost_of(best) or found >= _candidates_wanted(best)):
                break
            if (
                best
                and floor._replace(budget_violations=1) >= cost_of(best)
                and _must_break_budget(cluster, pod, node, obstacles)
            ):
                continue
            if candidate := select_victims(engine, pod, node):
                best = min(best or candidate, candidate, key=cost_of)
                found += 1
        if best and (found if best.budget_violations else weighed) >= _candidates_wanted(best):
            break
    return best


def select_victims(
    engine: Engine, pod: Pod, node: NodeState, leaving: Sequence[Pod] = ()
) -> Preemption | None:
    """The pods that must go for `pod` to fit on the node, or None if that cannot be done.

    Those in `leaving` go in any case. Every other lower-priority pod is taken off, and then put
    back if there is room for it: first those that a budget protects, and the more important first.
    """
    cluster, bit = engine.cluster, node.bit
    evictable = [other for other in _evictable(pod, node) if other not in leaving]
    protected = _beyond_budgets(cluster, [*leaving, *evictable])
    victims = list(leaving)
    with cluster.supposing(removed=[*leaving, *evictable]):
        if not engine.fits(pod, bit):
            return None
        for other in sorted(evictable, key=lambda other: other.uid not in protected):
            cluster.set_pod(other.uid, other)
            if not engine.fits(pod, bit):
                cluster.set_pod(other.uid, None)
                victims.append(other)
    if not victims:
        return None
    violations = sum(victim.uid in protected for victim in victims)
    return Preemption(pod, node.name, tuple(sorted(victims, key=_by_importance)), violations)


def amend(engine: Engine, pod: Pod, node: NodeState, proposed: Sequence[Pod]) -> Preemption | None:
    """Add to the scheduler's victims those that our rules need, and count violations afresh."""
    with engine.cluster.supposing(removed=proposed):
        is_enough = engine.fits(pod, node.bit)
    candidate = Preemption(pod, node.name, tuple(proposed), 0) if is_enough else None
    candidate = candidate or select_victims(engine, pod, node, proposed)
    if not candidate:
        return None
    victims = sorted(candidate.victims, key=_by_importance)
    return Preemption(pod, node.name, tuple(victims), len(_beyond_budgets(engine.cluster, victims)))


def _candidates_wanted(best: Preemption) -> int:
    return MAX_CANDIDATES if best.budget_violations else ENOUGH_NODES


def _by_importance(pod: Pod) -> tuple[int, float, str]:
    return -pod.spec.priority, pod.started, pod.uid


def _evictable(pod: Pod, node: NodeState) -> list[Pod]:
    priority = pod.spec.priority
    return sorted([p for p in node.pods.values() if p.spec.priority < priority], key=_by_importance)


def _beyond_budgets(cluster: Cluster, pods: Iterable[Pod]) -> set[str]:
    """The UIDs of the pods whose eviction, in this order, would overdraw a disruption budget."""
    spent: dict[tuple[str, str], int] = {}
    beyond = set()
    for pod in pods:
        for budget in cluster.budgets.selecting(pod) if pod.labels else ():
            if pod.name not in budget.disrupted_pods:
                key = (budget.namespace, budget.name)
                spent[key] = spent.get(key, 0) + 1
                if spent[key] > budget.disruptions_allowed:
                    beyond.add(pod.uid)
    return beyond


def _batches(cluster: Cluster, nodes: NodeSet) -> Iterator[NodeSet]:
    """The nodes, a batch at a time, by the lowest priority that each holds."""
    queue: list[NodeState] = []
    for priority in sorted(cluster.by_priority):
        holding = nodes & cluster.by_priority[priority].nonzero()
        queue += cluster.nodes.states(holding)
        nodes ^= holding
        while len(queue) >= BATCH or (queue and not nodes):
            yield from_indexes([state.index for state in queue[:BATCH]])
            del queue[:BATCH]
        if not nodes:
            return


def _curable(engine: Engine, pod: Pod, nodes: NodeSet) -> tuple[NodeSet, list[Predicate]]:
    """The nodes on which evictions might help, and the rules that stand in the way on some."""
    obstacles = []
    for name, rule in engine.policy.predicates:
        if not nodes:
            break
        if rejected := union(
            engine.call(name, nodes, rule.reject, pod, nodes, engine.cluster).values()
        ):
            curable = engine.call(name, rejected, rule.curable, pod, rejected, engine.cluster)
            nodes = without(nodes, rejected) | curable
            obstacles += [rule] if curable else []
    return nodes, obstacles


def _floor(pod: Pod, node: NodeState, obstacles: list[Predicate]) -> Cost:
    """A cost that no set of victims on this node can beat."""
    evictable = _evictable(pod, node)[::-1]
    floors = [rule.eviction_floor(pod, node, evictable) for rule in obstacles]
    depth, victims = max(floors, default=EvictionFloor())
    top = evictable[depth - 1]
    priorities = top.priority + sum([other.priority for other in evictable[: victims - 1]])
    return Cost(0, top.priority, priorities + victims * _PRIORITY_OFFSET, victims, -top.started)


def _must_break_budget(
    cluster: Cluster, pod: Pod, node: NodeState, obstacles: list[Predicate]
) -> bool:
    evictable = _evictable(pod, node)
    protected = _beyond_budgets(cluster, evictable)
    others = [other for other in reversed(evictable) if other.uid not in protected]
    return any(rule.eviction_floor(pod, node, others).depth > len(others) for rule in obstacles)
