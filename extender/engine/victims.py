"""Which pods must leave one node for a pod to fit there, chosen as kube-scheduler would."""

from collections.abc import Iterable, Sequence

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.engine.decision import Preemption
from extender.engine.pipeline import Engine
from extender.model.gang import Terms, gang_of
from extender.model.groups import Budget
from extender.model.pod import Pod


class Budgets:
    """Remembers which budgets select which labels, so it is for one search only."""

    def __init__(self, cluster: Cluster) -> None:
        self._table = cluster.budgets
        # By the identity of the labels, which replicas share. The pod keeps them alive.
        self._selecting: dict[tuple[str, int], tuple[Pod, list[Budget]]] = {}

    def overdrawn_by(self, pods: Iterable[Pod]) -> set[str]:
        """The UIDs of the pods whose eviction, in this order, would break a disruption budget."""
        spent: dict[tuple[str, str], int] = {}
        beyond = set()
        for pod in pods if self._table.records else ():
            key = (pod.namespace, id(pod.labels))
            if key not in self._selecting:
                self._selecting[key] = pod, list(self._table.selecting(pod)) if pod.labels else []
            for budget in self._selecting[key][1]:
                if pod.name not in budget.disrupted_pods:
                    name = (budget.namespace, budget.name)
                    spent[name] = spent.get(name, 0) + 1
                    if spent[name] > budget.disruptions_allowed:
                        beyond.add(pod.uid)
        return beyond


def preempt_on(engine: Engine, pod: Pod, node: NodeState) -> Preemption | None:
    """As `select_victims`, but a gang that would fall below its minimum is evicted whole."""
    cluster = engine.cluster
    doomed: list[Pod] = []
    while found := select_victims(engine, pod, node, doomed):
        lost = _members_lost_with(found.victims, cluster)
        if {member.uid for member in lost} <= {member.uid for member in doomed}:
            return found
        if any(member.priority >= pod.priority for member in lost):
            return None
        doomed = lost  # With those gone, some of the other victims may be spared.
    return None


def select_victims(
    engine: Engine, pod: Pod, node: NodeState, leaving: Sequence[Pod] = ()
) -> Preemption | None:
    """The pods that must go for `pod` to fit on the node, or None if that cannot be done.

    Those in `leaving` go in any case. Every other lower-priority pod is taken off, and then put
    back if there is room for it: first those that a budget protects, and the more important first.
    """
    cluster, gone = engine.cluster, {other.uid for other in leaving}
    others = [other for other in evictable(pod, node) if other.uid not in gone]
    protected = Budgets(cluster).overdrawn_by([*leaving, *others])
    # At equal priority a gang's member is spared first, since it may take the whole gang with it.
    others.sort(key=lambda other: (other.uid not in protected, -other.priority, not gang_of(other)))
    with cluster.supposing(removed=[*leaving, *others]):
        if not engine.fits(pod, node.bit):
            return None
        victims = [*leaving, *_not_spared(engine, pod, node, others)]
    if not victims:
        return None
    violations = sum(victim.uid in protected for victim in victims)
    return Preemption(pod, node.name, tuple(sorted(victims, key=_by_importance)), violations)


def amend(engine: Engine, pod: Pod, node: NodeState, proposed: Sequence[Pod]) -> Preemption | None:
    """Add to the scheduler's victims those that our rules need, and count violations afresh."""
    with engine.cluster.supposing(removed=proposed):
        is_enough = engine.fits(pod, node.bit)
    if not is_enough:
        if not (found := select_victims(engine, pod, node, proposed)):
            return None
        proposed = found.victims
    victims = tuple(sorted(proposed, key=_by_importance))
    return Preemption(pod, node.name, victims, len(Budgets(engine.cluster).overdrawn_by(victims)))


def evictable(pod: Pod, node: NodeState) -> list[Pod]:
    """The node's pods of lower priority, the most important first."""
    priority = pod.spec.priority
    return sorted([p for p in node.pods.values() if p.spec.priority < priority], key=_by_importance)


def _not_spared(engine: Engine, pod: Pod, node: NodeState, others: list[Pod]) -> list[Pod]:
    """Put the pods back in order. While there is room they go back in ever larger runs."""
    victims, position, size = [], 0, 1
    while run := others[position : position + size]:
        for other in run:
            engine.cluster.set_pod(other.uid, other)
        if engine.fits(pod, node.bit):
            position, size = position + size, size * 2
            continue
        for other in run:
            engine.cluster.set_pod(other.uid, None)
        if len(run) == 1:
            victims += run
            position += 1
        size = 1
    return victims


def _members_lost_with(victims: Sequence[Pod], cluster: Cluster) -> list[Pod]:
    """Every member of each gang that these evictions would leave below its minimum."""
    gangs, gone = cluster.gangs, {victim.uid for victim in victims}
    lost: list[Pod] = []
    for gang, victim in {gang_of(victim): victim for victim in victims}.items():
        if gang and not victim.terminating:
            members, terms = gangs.placed.of(gang), gangs.terms(victim, gang)
            survivors = gangs.started(victim, gang) - len(gone & members.keys())
            if isinstance(terms, Terms) and survivors < terms.minimum:
                lost += members.values()
    return lost


def _by_importance(pod: Pod) -> tuple[int, float, str]:
    return -pod.spec.priority, pod.started, pod.uid
