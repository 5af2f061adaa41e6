"""Plans a gang whole: at least its minimum of members, in one domain if it asks for that."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.engine.decision import Placement, Plan, Preemption, Refusal
from extender.engine.gang_room import Room, shape_of
from extender.engine.pipeline import Engine
from extender.engine.preemption import search
from extender.engine.verdict import Rejection, Verdict
from extender.model.gang import Gang, Terms, gang_of
from extender.model.pod import Pod

RULE = "Gang"
# Each member searches for its own victims, so each search weighs few nodes.
NODES_A_SEARCH = 16
# Victims are chosen in several domains and compared, as far as this many searches go.
SEARCHES_TO_COMPARE = 128


def refusal(pod: Pod, reason: str, nodes: NodeSet) -> Refusal:
    return Refusal(pod, Verdict(0, [Rejection(RULE, reason, nodes)], reason))


def plan_gang(
    engine: Engine,
    waiting: Sequence[Pod],
    allowed: Mapping[str, NodeSet] | None = None,
    *,
    preempt: bool = False,
) -> Plan | str:
    """A plan for the waiting members of one gang, or why there is none. It changes nothing.

    Members beyond the minimum are in the plan if they fit. `allowed` limits some members to some
    nodes, by UID. With `preempt`, the plan may have victims. The words of a reason never vary.
    """
    cluster, gang = engine.cluster, gang_of(waiting[0])
    assert gang
    if reason := why_incomplete(cluster, waiting[0], gang, len(waiting)):
        return reason
    every_terms = [cluster.gangs.terms(member, gang) for member in waiting]
    terms = max(terms for terms in every_terms if isinstance(terms, Terms))
    needed = max(1, terms.minimum - cluster.gangs.started(waiting[0], gang))
    planner = _Planner(engine, waiting, allowed or {}, needed)
    domains = domains_for(cluster, gang, terms.within)
    with _nominations_lifted(cluster, waiting) as nominated:
        plan = planner.as_nominated(nominated, domains) or planner.tightest(domains)
        if not plan and preempt:
            plan = planner.cheapest(domains)
    if not plan and cluster.gangs.started(waiting[0], gang) >= terms.minimum:
        return why_left_out(gang)
    where = f" within one {terms.within}" if terms.within else ""
    return plan or f'gang "{gang.name}" has no room for {terms.minimum} members{where}'


def why_incomplete(cluster: Cluster, member: Pod, gang: Gang, waiting: int) -> str | None:
    """A reason not to look for room yet, for a gang with that many members waiting."""
    terms = cluster.gangs.terms(member, gang)
    if isinstance(terms, str):
        return terms
    if waiting + cluster.gangs.started(member, gang) < terms.minimum:
        return f'gang "{gang.name}" has fewer than {terms.minimum} members ready to be placed'
    return None


def why_left_out(gang: Gang) -> str:
    """For a member beyond the minimum that is not in its gang's plan."""
    return f'gang "{gang.name}" has no room for more members'


def why_outside(label: str) -> str:
    return f"node(s) were outside the {label} of the pod's gang"


def domains_for(cluster: Cluster, gang: Gang, label: str) -> list[NodeSet]:
    """Those that the gang may use. Once it has started, only the one with most of its members."""
    if not label:
        return [cluster.nodes.present]
    domains = cluster.nodes.topology(label).domains
    homes = (
        cluster.nodes.get(member.node_name) for member in cluster.gangs.placed.of(gang).values()
    )
    taken = Counter(home.node.labels.get(label, "") for home in homes if home)
    for value, _ in taken.most_common():
        if value in domains:
            return [domains[value]]
    return [domains[value] for value in sorted(domains)]


@contextmanager
def _nominations_lifted(cluster: Cluster, members: Sequence[Pod]) -> Iterator[dict[str, NodeSet]]:
    """Room that is held for one member must not keep out another. Gives their nodes, by UID."""
    lifted = {m.uid: cluster.nominees.pop(m.uid) for m in members if m.uid in cluster.nominees}
    try:
        yield {uid: cluster.nodes.bit(nominee.node_name) for uid, nominee in lifted.items()}
    finally:
        cluster.nominees.update(lifted)


class _Planner:
    def __init__(
        self, engine: Engine, members: Sequence[Pod], allowed: Mapping[str, NodeSet], needed: int
    ) -> None:
        self._engine = engine
        self._cluster = engine.cluster
        self._allowed = allowed
        self._needed = needed
        # Large members are the hardest to fit, so they choose first.
        self._members = sorted(members, key=lambda m: (-m.priority, _largest_first(m)))

    def as_nominated(self, nominated: dict[str, NodeSet], domains: list[NodeSet]) -> Plan | None:
        """Victims were evicted to make room for exactly this, so it is tried first."""
        if len(nominated) < self._needed:
            return None
        home = next((domain for domain in domains if domain & max(nominated.values())), 0)
        return self._fill(lambda member: nominated.get(member.uid, 0) & home)

    def tightest(self, domains: list[NodeSet]) -> Plan | None:
        roomy = Room(self._engine, self._members).tightest_first(domains, self._needed)
        return next(filter(None, (self._fill_domain(domain) for domain in roomy)), None)

    def cheapest(self, domains: list[NodeSet]) -> Plan | None:
        lowest = self._members[-1].priority
        may_preempt = self._engine.policy.may_preempt(self._members[0])
        if not may_preempt or not self._cluster.holding_pods_below(lowest):
            return None
        room = Room(self._engine, self._members, evicting_below=lowest)
        plans = filter(None, map(self._preempt_in, room.most_free_first(domains, self._needed)))
        enough = max(1, SEARCHES_TO_COMPARE // self._needed)
        return min(islice(plans, enough), key=_cost, default=None)

    def _preempt_in(self, domain: NodeSet) -> Plan | None:
        plan = self._fill_domain(domain, preempt=True)
        # A gang that is evicted whole frees much room, so victims chosen before it may be spared.
        members = [victim for victim in plan.victims if gang_of(victim)] if plan else []
        if not plan or not members or len(members) == len(plan.victims):
            return plan
        with self._cluster.supposing(removed=members):
            again = self._fill_domain(domain, preempt=True)
        if not again or len(members) + len(again.victims) >= len(plan.victims):
            return plan
        return Plan(again.placements, [*members, *again.victims], plan.budget_violations)

    def _fill_domain(self, domain: NodeSet, *, preempt: bool = False) -> Plan | None:
        return self._fill(lambda _: domain, preempt=preempt)

    def _fill(self, nodes_for: Callable[[Pod], NodeSet], *, preempt: bool = False) -> Plan | None:
        placements: list[Placement] = []
        evictions: list[Preemption] = []
        left = self._members
        with ExitStack() as supposed:
            # One member may need another beside it, so go round until a round places nobody.
            while left:
                placed_before, stuck_shapes, unplaced = len(placements), set(), []
                for member in left:
                    nodes = nodes_for(member)
                    nodes &= self._allowed.get(member.uid, nodes)
                    shape = (shape_of(member), nodes)
                    may_evict = preempt and len(placements) < self._needed
                    decision = (
                        None if shape in stuck_shapes else self._decide(member, nodes, may_evict)
                    )
                    if not decision:
                        stuck_shapes.add(shape)
                        unplaced.append(member)
                        continue
                    if isinstance(decision, Preemption):
                        evictions.append(decision)
                        supposed.enter_context(self._cluster.supposing(removed=decision.victims))
                        freed = self._cluster.nodes.bit(decision.node)
                        decision = self._engine.choose(member, Verdict(freed, []))
                    placements.append(decision)
                    supposed.enter_context(self._cluster.supposing(added=[decision.placed]))
                left = unplaced if len(placements) > placed_before else []
        if len(placements) < self._needed:
            return None
        victims = [victim for eviction in evictions for victim in eviction.victims]
        return Plan(placements, victims, sum(each.budget_violations for each in evictions))

    def _decide(
        self, member: Pod, nodes: NodeSet, may_evict: bool
    ) -> Placement | Preemption | None:
        decision = self._engine.decide(member, nodes)
        if isinstance(decision, Placement):
            return decision
        if not may_evict:
            return None
        # At the gang's lowest priority, so that no member evicts another.
        modest = member._replace(spec=member.spec._replace(priority=self._members[-1].priority))
        return [None, *search(self._engine, modest, nodes, NODES_A_SEARCH, enough=1)][-1]


def _largest_first(member: Pod) -> tuple[int, int, int]:
    """Devices are scarcer than processors, and those than memory."""
    requests = member.requests
    devices = sum(amount for resource, amount in requests.items() if "/" in resource)
    return -devices, -requests.get("cpu", 0), -requests.get("memory", 0)


def _cost(plan: Plan) -> tuple[int, int, int]:
    top_priority = max((victim.priority for victim in plan.victims), default=-(2**31))
    return plan.budget_violations, top_priority, len(plan.victims)
