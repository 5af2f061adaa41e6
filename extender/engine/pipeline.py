"""Runs a Policy's rules for one pod: filter, score, and pick."""

from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet, first, without
from extender.cache.numbers import ZERO, NodeNumbers
from extender.engine.decision import Placement, Refusal, RunnerUp
from extender.engine.policy import NamedPredicate, Policy, WeightedPriority
from extender.engine.ranking import Contest
from extender.engine.verdict import Rejection, Verdict
from extender.model.demand import Demand
from extender.model.frozen import EMPTY, FrozenMap
from extender.model.pod import Pod
from extender.rules.contract import Predicate, Rule, RuleError

T = TypeVar("T")

MAX_EXTENDER_SCORE = 10
# Scoring every node is quickest if they are few, or if more pods will reuse the cached scores.
FEW_NODES = 200
USES_TO_PAY_OFF, RECENT_PODS = 8, 64


class Engine:
    """The pod being judged must not itself be in the cluster. Methods may raise RuleError."""

    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self.cluster = cluster
        self.policy = policy
        self._next_tie = 0
        self._recent_demands: deque[Demand] = deque(maxlen=RECENT_PODS)
        self._refusing = _overriding(policy, Predicate.refuse)
        self._annotating = _overriding(policy, Predicate.annotate)
        self._learning = [
            (each.name, each.rule)
            for rules in (policy.predicates, policy.priorities)
            for each in rules
            if type(each.rule).committed is not Rule.committed
        ]

    def filter(self, pod: Pod, nodes: NodeSet) -> Verdict:
        for name, rule in self._refusing:
            if reason := self.call(name, nodes, rule.refuse, pod, self.cluster):
                return Verdict(0, [Rejection(name, reason, nodes)], reason)
        rejections = []
        # A pod must fit with a node's nominees, who may come, and without them, as they may not.
        for bit, nominees in self._nominees(pod, nodes).items():
            with self.cluster.supposing(added=nominees):
                verdict = self._check(pod, bit)
            if not verdict.feasible:
                rejections += verdict.rejections
                nodes ^= bit
        verdict = self._check(pod, nodes)
        return Verdict(verdict.feasible, verdict.rejections + rejections)

    def fits(self, pod: Pod, nodes: NodeSet) -> bool:
        return bool(self.filter(pod, nodes).feasible)

    def scores(self, pod: Pod, nodes: NodeSet) -> list[tuple[WeightedPriority, NodeNumbers]]:
        """Each priority's weighted scores, normalised over these nodes."""
        return [(p, self._weighted(p, pod, nodes)) for p in self.policy.priorities]

    def totals(self, pod: Pod, nodes: NodeSet) -> NodeNumbers:
        return sum((scores for _, scores in self.scores(pod, nodes)), ZERO) if nodes else ZERO

    def grades(self, pod: Pod, nodes: NodeSet) -> NodeNumbers:
        """Totals on the extender protocol's scale, where only the best nodes get the top grade."""
        totals = self.totals(pod, nodes)
        least, (most, _) = totals.lowest(nodes), totals.highest(nodes)
        if least == most or not nodes:
            return NodeNumbers.constant(MAX_EXTENDER_SCORE, nodes)
        return totals.map(
            nodes, lambda total: MAX_EXTENDER_SCORE * (total - least) // (most - least)
        )

    def decide(self, pod: Pod, nodes: NodeSet) -> Placement | Refusal:
        """Of the nodes that fit, the pod's nominated one, else the highest-scoring in turn."""
        verdict = self.filter(pod, nodes)
        verdict.raise_failures()
        return self.choose(pod, verdict) if verdict.feasible else Refusal(pod, verdict)

    def choose(self, pod: Pod, verdict: Verdict) -> Placement:
        """The second half of `decide`, for a verdict with feasible nodes."""
        nodes, slots = verdict.feasible, self.cluster.nodes.slots
        if nominee := self.cluster.nominees.get(pod.uid):
            nodes = nodes & self.cluster.nodes.bit(nominee.node_name) or nodes
        if nodes.bit_count() == 1:
            node = slots[first(nodes)]
            return Placement(pod, node.name, self.annotations(pod, node), verdict)
        contest = self._contest(pod, nodes)
        node = slots[contest.winner(nodes, self._next_tie)[0]]
        second, total = contest.winner(nodes ^ node.bit, self._next_tie)
        scores, runner_up = contest.scores(node.bit), RunnerUp(slots[second].name, total)
        return Placement(pod, node.name, self.annotations(pod, node), verdict, scores, runner_up)

    def committed(self, placed: Pod) -> None:
        """A placement was acted on: pass the turn among tied nodes, and tell the rules."""
        self._next_tie = self.cluster.nodes.bit(placed.node_name).bit_length()
        for name, rule in self._learning:
            self.call(name, 1, rule.committed, placed)

    def annotations(self, pod: Pod, node: NodeState) -> FrozenMap[str]:
        """What the rules want the pod to carry if it goes to that node."""
        chosen: dict[str, str] = {}
        # With the nominees there, so that a rule does not hand out what is being held for them.
        with self.cluster.supposing(added=self._nominees(pod, node.bit).get(node.bit, ())):
            for name, rule in self._annotating:
                wanted = self.call(name, 1, rule.annotate, pod, node, self.cluster)
                for key, value in wanted.items():
                    if chosen.setdefault(key, value) != value:
                        problem = f"another rule gave the annotation {key} a different value"
                        raise RuleError({f"rule {name} failed: {problem}": 1})
        return FrozenMap(chosen) if chosen else EMPTY

    def call(self, name: str, nodes: NodeSet, method: Callable[..., T], *args: object) -> T:
        """Call one of a rule's methods, and put whatever goes wrong down to that rule."""
        try:
            return method(*args)
        except RuleError:
            raise
        except Exception as error:
            message = f"rule {name} failed: {type(error).__name__}: {error}"
            raise RuleError({message: nodes.bit_count()}) from error

    def _weighted(self, priority: WeightedPriority, pod: Pod, nodes: NodeSet) -> NodeNumbers:
        scores = self.call(priority.name, nodes, priority.rule.score, pod, nodes, self.cluster)
        return scores.times(priority.weight)

    def _contest(self, pod: Pod, nodes: NodeSet) -> Contest:
        self._recent_demands.append(pod.spec.demand)
        is_new_shape = self._recent_demands.count(pod.spec.demand) < USES_TO_PAY_OFF
        use_ceilings = is_new_shape and nodes.bit_count() > FEW_NODES
        contest = Contest()
        for p in self.policy.priorities:
            ceiling = None
            if use_ceilings:
                ceiling = self.call(p.name, nodes, p.rule.ceiling, pod, nodes, self.cluster)
            if ceiling is None:
                contest.add(p.name, self._weighted(p, pod, nodes))
            else:
                contest.put_off(p.name, ceiling.times(p.weight), partial(self._weighted, p, pod))
        return contest

    def _check(self, pod: Pod, nodes: NodeSet) -> Verdict:
        feasible = nodes
        rejections = []
        for name, rule in self.policy.predicates:
            judged = nodes if self.policy.always_check_all else feasible
            if not judged:
                break
            found = self.call(name, judged, rule.reject, pod, judged, self.cluster)
            for reason, rejected in found.items():
                if rejected:
                    rejections.append(Rejection(name, reason, rejected))
                    feasible = without(feasible, rejected)
        return Verdict(feasible, rejections)

    def _nominees(self, pod: Pod, nodes: NodeSet) -> dict[NodeSet, list[Pod]]:
        by_node = defaultdict(list)
        for uid, nominee in self.cluster.nominees.items():
            if uid != pod.uid and nominee.priority >= pod.priority and uid not in self.cluster.pods:
                by_node[self.cluster.nodes.bit(nominee.node_name) & nodes].append(nominee)
        by_node.pop(0, None)
        return by_node


def _overriding(policy: Policy, hook: Callable[..., object]) -> list[NamedPredicate]:
    """The predicates that have their own version of an optional method. Most have none."""
    return [p for p in policy.predicates if getattr(type(p.rule), hook.__name__) is not hook]
