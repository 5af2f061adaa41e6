"""Why a pod fits where it does, or nowhere. The cluster is left as it was found."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, without
from extender.engine.pipeline import Engine
from extender.engine.policy import Policy
from extender.engine.preemption import best_candidate
from extender.engine.verdict import Rejection, Verdict
from extender.model.pod import Pod
from extender.rules.contract import RuleError
from extender.whatif.answer import Answer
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
    """A pod that is on a node is explained as if it were taken off. May raise RuleError."""

    def __init__(self, cluster: Cluster, policy: Policy, pod: Pod) -> None:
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
        self._engine = Engine(cluster, KUBELET if pod.node_name else policy)

    def steps(self) -> Iterator[None]:
        """Fill in the explanation. Between steps the cluster is whole, and others may use it."""
        work = self._work()
        while True:
            with self._cluster.supposing(removed=[self._pod]):
                if next(work, True):
                    return
            yield

    def _work(self) -> Iterator[None]:
        pod, nodes, found = self._pod, self._cluster.nodes, self.explanation
        verdict = self._engine.filter(pod, nodes.present)
        found.nodes = nodes.present.bit_count()
        found.fits = nodes.names(verdict.feasible)
        found.reasons = dict(verdict.counts())
        found.message = None if found.fits else verdict.message(found.nodes)
        found.qualify(caveats(pod, self._cluster, None))
        if nominee := self._cluster.nominees.get(pod.uid):
            found.notes.append(f"It has preempted, and room is held for it on {nominee.node_name}.")
        yield
        rejections: list[Rejection] = []
        yield from self._ask_every_rule(rejections)
        if feasible := verdict.feasible & nodes.present:
            self._rank(feasible)
            return
        for node in nearest_nodes(self._cluster, pod, rejections):
            yield
            found.nearest.append(describe_miss(self._engine, pod, node, rejections))
        for relaxation in relaxations(self._engine, pod, rejections):
            found.relaxations += [relaxation] if relaxation.opens else []
            yield
        found.relaxations.sort(key=lambda relaxation: -relaxation.opens)
        self._preempt()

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

    def _rank(self, feasible: NodeSet) -> None:
        pod, engine, found = self._pod, self._engine, self.explanation
        best = engine.choose(pod, Verdict(feasible, []))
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

    def _preempt(self) -> None:
        if self._pod.node_name:
            return
        if not self._pod.spec.may_preempt:
            self.explanation.notes.append("Its preemptionPolicy is Never.")
        elif chosen := best_candidate(self._engine, self._pod, self._cluster.nodes.present):
            victims = [Victim(victim.full_name, victim.priority) for victim in chosen.victims]
            self.explanation.preemption = RoomByEviction(
                chosen.node, victims, chosen.budget_violations
            )
