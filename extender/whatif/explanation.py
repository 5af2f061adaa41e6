"""Why a pod fits where it does, or nowhere. The cluster is left as it was found."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, without
from extender.engine import gangs
from extender.engine.decision import Plan
from extender.engine.pipeline import Engine
from extender.engine.policy import Policy
from extender.engine.preemption import search
from extender.engine.verdict import Rejection, Verdict
from extender.model.gang import Terms, gang_of
from extender.model.pod import Pod
from extender.rules.contract import RuleError
from extender.whatif.answer import Answer, Caveat, Undermines
from extender.whatif.diagnosis import diagnose, waiting_members
from extender.whatif.gang_report import GangReport, domain_around, measure_room
from extender.whatif.near_misses import Miss, describe_miss, nearest_nodes
from extender.whatif.relaxations import Relaxation, relaxations
from extender.whatif.usage import spell
from extender.whatif.workload import KUBELET, caveats

TOP_NODES = 5


@dataclass(frozen=True)
class Failure:
    rule: str
    reason: str
    nodes: list[str]


@dataclass(frozen=True)
class Ranked:
    node: str
    total: int
    scores: dict[str, int]
    """By rule, weights included."""


@dataclass(frozen=True)
class Victim:
    pod: str
    priority: int


@dataclass(frozen=True)
class RoomByEviction:
    node: str
    victims: list[Victim]
    violations: int
    """How many of the victims a disruption budget protects."""


@dataclass
class Explanation(Answer):
    """Its fields are the keys of `extender explain -o json`."""

    pod: str
    priority: int
    requests: dict[str, str]
    cause: str | None = None
    """What keeps it waiting, if that is more than the verdicts of single nodes."""
    advice: list[str] = field(default_factory=list)
    """Things to do: what the cause calls for, and then each relaxation."""
    gang: GangReport | None = None
    nodes: int = 0
    fits: list[str] = field(default_factory=list)
    best: str | None = None
    message: str | None = None
    reasons: dict[str, int] = field(default_factory=dict)
    """As kube-scheduler counts them: a node stops at the first rule that it fails."""
    failures: list[Failure] = field(default_factory=list)
    """Every rule that each node fails."""
    nearest: list[Miss] = field(default_factory=list)
    relaxations: list[Relaxation] = field(default_factory=list)
    preemption: RoomByEviction | None = None
    ranking: list[Ranked] = field(default_factory=list)
    annotations: dict[str, str] = field(default_factory=dict)

    @property
    def is_yes(self) -> bool:
        return bool(self.fits)


def explain(cluster: Cluster, policy: Policy, pod: Pod) -> Explanation:
    explainer = Explainer(cluster, policy, pod)
    for _ in explainer.steps():
        pass
    return explainer.explanation


class Explainer:
    """A pod that is on a node is explained as if it were taken off. May raise RuleError.

    `with_gang` is false for advise mode, which does not place gangs.
    """

    def __init__(
        self, cluster: Cluster, policy: Policy, pod: Pod, *, with_gang: bool = True
    ) -> None:
        notes = []
        if placed := cluster.pods.get(pod.uid):
            notes.append(f"It is on {placed.node_name}, and is judged as if taken off that node.")
            pod = pod.on("")
        if pod.terminating:
            notes.append("It is being deleted.")
        requests = {name: spell(name, n, exactly=True) for name, n in pod.requests.items()}
        self.explanation = Explanation(pod.full_name, pod.priority, requests, notes=notes)
        self._cluster = cluster
        self._pod = pod
        self._caveats = []
        self._home = placed.node_name if placed else ""
        self._gang = gang_of(pod) if with_gang and not pod.node_name else None
        if self._gang and pod.spec.gated:
            text = "Its gang is judged only once its scheduling gates are removed."
            self._gang, self._caveats = None, [Caveat(text, Undermines.A_YES)]
        self._engine = Engine(cluster, KUBELET if pod.node_name else policy)

    def steps(self, *, brief: bool = False) -> Iterator[None]:
        """Fill in the explanation. Between steps the cluster is whole, and others may use it.

        A brief one has the cause and the advice, but no ranking, near misses or victims.
        """
        work = self._work(brief)
        while True:
            with self._cluster.supposing(removed=[self._pod]):
                if next(work, True):
                    return
            yield

    def _work(self, brief: bool) -> Iterator[None]:
        pod, nodes, found = self._pod, self._cluster.nodes, self.explanation
        # A member with a node is past the question of whether its gang can start.
        is_waiting_member = bool(self._gang) and not self._home
        if diagnosis := diagnose(self._engine, pod, with_gang=is_waiting_member):
            found.cause, found.advice = diagnosis
        alone = self._engine.filter(pod, nodes.present)
        alone.raise_failures()
        verdict, planned = self._with_gang(alone)
        found.nodes = nodes.present.bit_count()
        found.fits = nodes.names(verdict.feasible)
        found.reasons = dict(verdict.counts())
        found.message = None if found.fits else verdict.message(found.nodes)
        found.qualify([*self._caveats, *caveats(pod, self._cluster, self._engine.policy)])
        if nominee := self._cluster.nominees.get(pod.uid):
            found.notes.append(f"It has preempted, and room is held for it on {nominee.node_name}.")
        yield
        if brief and verdict.feasible:
            return
        rejections: list[Rejection] = []
        yield from self._ask_every_rule(rejections)
        if feasible := verdict.feasible & nodes.present:
            self._rank(feasible, planned)
            return
        if not alone.feasible:
            yield from self._relax(rejections)
        members = self._members() if is_waiting_member and not diagnosis else []
        if members and found.gang and found.gang.room_for is None:
            yield from measure_room(self._engine, members, found.gang)
            found.advice += _gang_advice(found.gang)
        if brief:
            return
        for node in nearest_nodes(self._cluster, pod, rejections) if not alone.feasible else ():
            yield
            found.nearest.append(describe_miss(self._engine, pod, node, rejections))
        yield
        if not is_waiting_member:
            yield from self._preempt()
        elif members:
            self._preempt_as_gang()

    def _members(self) -> list[Pod]:
        return waiting_members(self._cluster, self._pod, self._gang) if self._gang else []

    def _with_gang(self, alone: Verdict) -> tuple[Verdict, str]:
        """The verdict once its gang is taken into account, and its node in the gang's plan."""
        pod, gang, cluster, found = self._pod, self._gang, self._cluster, self.explanation
        if not gang:
            return alone, ""
        members, terms = self._members(), cluster.gangs.terms(pod, gang)
        if isinstance(terms, Terms):
            started = cluster.gangs.started(pod, gang)
            found.gang = GangReport(gang.name, terms.minimum, terms.within, started, len(members))
        if self._home:
            return self._near(self._home, alone), ""
        plan = gangs.plan_gang(self._engine, members)
        if isinstance(plan, Plan) and found.gang:
            found.gang.room_for = len(plan.placements)
            if node := _node_in(plan, pod):
                return self._near(node, alone), node
        reason = plan if isinstance(plan, str) else gangs.why_left_out(gang)
        found.cause = found.cause or reason
        return gangs.refusal(pod, reason, cluster.nodes.present).verdict, ""

    def _near(self, node: str, alone: Verdict) -> Verdict:
        """The verdict on a member whose gang has its place around that node."""
        within = self.explanation.gang.within if self.explanation.gang else ""
        # A member may fit on its planned node only once others of the plan are beside it.
        planned = 0 if self._home else self._cluster.nodes.bit(node)
        outside = without(alone.feasible, domain_around(self._cluster, within, node))
        rejections = [r._replace(nodes=without(r.nodes, planned)) for r in alone.rejections]
        rejections.append(Rejection(gangs.RULE, gangs.why_outside(within), outside))
        feasible = without(alone.feasible, outside) | planned
        return Verdict(feasible, [r for r in rejections if r.nodes], alone.refusal)

    def _relax(self, rejections: list[Rejection]) -> Iterator[None]:
        pod, found = self._pod, self.explanation
        for relaxation in relaxations(self._engine, pod, rejections):
            found.relaxations += [relaxation] if relaxation.opens else []
            yield
        found.relaxations.sort(key=lambda relaxation: -relaxation.opens)
        found.advice += (relaxation.change for relaxation in found.relaxations)

    def _ask_every_rule(self, rejections: list[Rejection]) -> Iterator[None]:
        # One at a time, so that a rule that refuses the whole pod does not hide the others.
        nodes, found = self._cluster.nodes, self.explanation
        refusals = set()
        for predicate in self._engine.policy.predicates:
            alone = Engine(self._cluster, Policy((predicate,), ()))
            try:
                verdict = alone.filter(self._pod, nodes.present)
            except RuleError as error:  # On a node that the rules before it keep from it.
                found.notes.append(f"Not evaluated on every node: {error}")
                continue
            if verdict.refusal not in refusals:
                for reason, rejected in verdict.by_reason().items():
                    rejections.append(Rejection(predicate.name, reason, rejected))
                    found.failures.append(Failure(predicate.name, reason, nodes.names(rejected)))
            if verdict.refusal:
                refusals.add(verdict.refusal)
            yield
        found.failures.sort(key=lambda failure: -len(failure.nodes))

    def _rank(self, feasible: NodeSet, planned: str) -> None:
        pod, engine, found = self._pod, self._engine, self.explanation
        best = engine.choose(pod, Verdict(feasible, []), self._cluster.nodes.get(planned))
        found.best, found.annotations = best.node, dict(best.annotations)
        scores, totals = engine.scores(pod, feasible), engine.totals(pod, feasible)
        while feasible and len(found.ranking) < TOP_NODES:
            total, tied = totals.highest(feasible)
            feasible = without(feasible, tied)
            for node in self._cluster.nodes.states(tied)[: TOP_NODES - len(found.ranking)]:
                by_rule: dict[str, int] = {}
                for priority, numbers in scores:
                    by_rule[priority.name] = by_rule.get(priority.name, 0) + numbers.at(node.index)
                found.ranking.append(Ranked(node.name, total, by_rule))

    def _preempt(self) -> Iterator[None]:
        pod, found = self._pod, self.explanation
        if pod.node_name:
            return
        if not pod.spec.may_preempt:
            found.notes.append("Its preemptionPolicy is Never.")
        elif not self._engine.policy.may_preempt(pod):
            found.notes.append("Its profile has preemption switched off.")
        for best in search(self._engine, pod, self._cluster.nodes.present):
            found.preemption = best and _room(best.node, best.victims, best.budget_violations)
            yield

    def _preempt_as_gang(self) -> None:
        plan = gangs.plan_gang(self._engine, self._members(), preempt=True)
        if isinstance(plan, Plan) and plan.victims and (node := _node_in(plan, self._pod)):
            self.explanation.preemption = _room(node, plan.victims, plan.budget_violations)


def _room(node: str, victims: Iterable[Pod], violations: int) -> RoomByEviction:
    return RoomByEviction(node, [Victim(v.full_name, v.priority) for v in victims], violations)


def _node_in(plan: Plan, pod: Pod) -> str:
    return next((each.node for each in plan.placements if each.pod.uid == pod.uid), "")


def _gang_advice(report: GangReport) -> Iterator[str]:
    possible = report.started + (report.room_for or 0)
    where = f" in one {report.within}" if report.within else ""
    if possible < report.minimum:
        yield f"make room{where} for {report.minimum - possible:,} more of the gang's members"
    if 0 < possible < report.minimum:
        yield f"lower the gang's minimum to {possible:,}"
