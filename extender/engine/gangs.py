"""Plans a gang whole: at least its minimum of members, in one domain if it asks for that."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.engine.decision import Plan, Refusal
from extender.engine.gang_draft import Draft
from extender.engine.gang_room import Room
from extender.engine.nominees import nominations_lifted
from extender.engine.pipeline import Engine
from extender.engine.verdict import Rejection, Verdict
from extender.model.gang import Gang, Terms, gang_of
from extender.model.pod import Pod

RULE = "Gang"
# Victims are chosen in several domains and compared, as far as this many searches go.
SEARCHES_TO_COMPARE = 128
SEARCHES_A_STEP = 24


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
    gang = gang_of(waiting[0])
    assert gang
    if reason := why_incomplete(engine.cluster, waiting[0], gang, len(waiting)):
        return reason
    planner = _Planner(engine, gang, waiting, allowed or {})
    plan = planner.without_victims()
    if not plan and preempt:
        plan = [None, *planner.search_for_victims()][-1]
    return plan or planner.why_no_room()


def search_for_gang(
    engine: Engine, waiting: Sequence[Pod], allowed: Mapping[str, NodeSet]
) -> Iterator[Plan | None]:
    """For a gang that needs victims: the best plan so far, after each short step.

    Between steps others may use the cluster, so check a plan before acting on it.
    """
    gang = gang_of(waiting[0])
    if gang and not why_incomplete(engine.cluster, waiting[0], gang, len(waiting)):
        planner = _Planner(engine, gang, waiting, allowed)
        if not planner.without_victims():
            yield from planner.search_for_victims()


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


class _Planner:
    def __init__(
        self, engine: Engine, gang: Gang, waiting: Sequence[Pod], allowed: Mapping[str, NodeSet]
    ) -> None:
        self._engine = engine
        self._cluster = cluster = engine.cluster
        self._gang = gang
        self._allowed = allowed
        every_terms = [cluster.gangs.terms(member, gang) for member in waiting]
        self._terms = max(terms for terms in every_terms if isinstance(terms, Terms))
        self._missing = self._terms.minimum - cluster.gangs.started(waiting[0], gang)
        self._needed = max(1, self._missing)
        self._domains = domains_for(cluster, gang, self._terms.within)
        self._departures = cluster.nodes.departures
        # Large members are the hardest to fit, so they choose first.
        self._members = sorted(waiting, key=lambda m: (-m.priority, _largest_first(m)))

    def without_victims(self) -> Plan | None:
        return self._as_nominated() or self._in_tightest_domain()

    def search_for_victims(self) -> Iterator[Plan | None]:
        lowest = self._members[-1].priority
        may_preempt = self._engine.policy.may_preempt(self._members[0])
        if not may_preempt or not self._cluster.holding_pods_below(lowest):
            return
        best, plans_wanted = None, max(1, SEARCHES_TO_COMPARE // self._needed)
        for domain in self._room(lowest).most_free_first(self._domains, self._needed):
            plan = None
            for plan in self._preempt_in(domain):  # noqa: B007
                yield best
            if plan:
                best, plans_wanted = min(best or plan, plan, key=_cost), plans_wanted - 1
                yield best
            if not plans_wanted:
                return

    def why_no_room(self) -> str:
        if self._missing <= 0:
            return why_left_out(self._gang)
        minimum, within = self._terms
        where = f" within one {within}" if within else ""
        return f'gang "{self._gang.name}" has no room for {minimum} members{where}'

    def _as_nominated(self) -> Plan | None:
        """Victims were evicted to make room for exactly this, so it is tried first."""
        nominees = filter(None, (self._cluster.nominees.get(m.uid) for m in self._members))
        nominated = {each.uid: self._cluster.nodes.bit(each.node_name) for each in nominees}
        if len(nominated) < self._needed:
            return None
        home = next((domain for domain in self._domains if domain & max(nominated.values())), 0)

        def nodes_for(member: Pod) -> NodeSet:
            return self._usable(member, nominated.get(member.uid, 0) & home)

        return Draft(self._engine, self._members, self._needed, nodes_for).plan()

    def _in_tightest_domain(self) -> Plan | None:
        roomy = self._room().tightest_first(self._domains, self._needed)
        return next(filter(None, (self._draft(domain).plan() for domain in roomy)), None)

    def _preempt_in(self, domain: NodeSet) -> Iterator[Plan | None]:
        """None after each step, and last the plan, if there is one."""
        draft = self._draft(domain, victims=[])
        while draft.advance(SEARCHES_A_STEP):
            yield None
        plan = draft.plan()
        # A gang that is evicted whole frees much room, so victims chosen before it may be spared.
        members = [victim for victim in plan.victims if gang_of(victim)] if plan else []
        if plan and 0 < len(members) < len(plan.victims):
            draft = self._draft(domain, victims=members)
            while draft.advance(SEARCHES_A_STEP):
                yield None
            if (again := draft.plan()) and len(again.victims) < len(plan.victims):
                plan = again._replace(budget_violations=plan.budget_violations)
        yield plan

    def _room(self, evicting_below: int | None = None) -> Room:
        with nominations_lifted(self._cluster, self._members):
            return Room(self._engine, self._members, evicting_below)

    def _draft(self, domain: NodeSet, victims: Sequence[Pod] | None = None) -> Draft:
        nodes_for = partial(self._usable, nodes=domain)
        return Draft(self._engine, self._members, self._needed, nodes_for, victims)

    def _usable(self, member: Pod, nodes: NodeSet) -> NodeSet:
        """Nodes may leave between the steps of a search, and others take their slots."""
        allowed = nodes & self._allowed.get(member.uid, nodes)
        return self._cluster.nodes.survivors(allowed, self._departures)


def _largest_first(member: Pod) -> tuple[int, int, int]:
    """Devices are scarcer than processors, and those than memory."""
    requests = member.requests
    devices = sum(amount for resource, amount in requests.items() if "/" in resource)
    return -devices, -requests.get("cpu", 0), -requests.get("memory", 0)


def _cost(plan: Plan) -> tuple[int, int, int]:
    top_priority = max((victim.priority for victim in plan.victims), default=-(2**31))
    return plan.budget_violations, top_priority, len(plan.victims)
