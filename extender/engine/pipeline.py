"""Runs a Policy's rules for one pod: filter, score, and pick."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TypeVar

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet, union, without
from extender.cache.numbers import ZERO, NodeNumbers
from extender.engine.decision import Placement, Refusal, RunnerUp
from extender.engine.policy import NamedPredicate, Policy, WeightedPriority
from extender.engine.ranking import Contest, next_in_turn
from extender.engine.verdict import Rejection, Verdict
from extender.model.demand import Demand
from extender.model.frozen import EMPTY, FrozenMap
from extender.model.pod import Pod
from extender.rules.contract import Predicate, Rule, RuleError
from extender.rules.predicates.resources import Resources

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
        self._adding_up = [
            (name, rule) for name, rule in policy.predicates if isinstance(rule, Resources)
        ]
        self._learning = [
            (each.name, each.rule)
            for each in policy.rules
            if type(each.rule).committed is not Rule.committed
        ]

    def filter(self, pod: Pod, nodes: NodeSet) -> Verdict:
        for name, rule in self._refusing:
            if reason := self.call(name, nodes, rule.refuse, pod, self.cluster):
                return Verdict(0, [Rejection(name, reason, nodes)], reason)
        feasible, rejections, _ = self._check(pod, nodes)
        # A pod must fit without a node's nominees, who may not come, and with them, as they may.
        if held := self._nominees(pod, feasible):
            crowded = self._crowded_out(pod, held)
            feasible = without(feasible, union(rejection.nodes for rejection in crowded))
            rejections += crowded
            for bit, nominees in held.items():
                if bit & feasible:
                    with self.cluster.supposing(added=nominees):
                        verdict = self._check(pod, bit)
                    feasible ^= bit ^ verdict.feasible
                    rejections += verdict.rejections
        return Verdict(feasible, rejections)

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
        """The pod's nominated node if that fits, else the highest-scoring of those that do."""
        if nominee := self.cluster.nominees.get(pod.uid):
            verdict = self.filter(pod, nodes & self.cluster.nodes.bit(nominee.node_name))
            if verdict.feasible:
                return self.choose(pod, verdict)
        verdict = self.filter(pod, nodes)
        verdict.raise_failures()
        return self.choose(pod, verdict) if verdict.feasible else Refusal(pod, verdict)

    def choose(self, pod: Pod, verdict: Verdict, node: NodeState | None = None) -> Placement:
        """The second half of `decide`. Given one of the feasible nodes, it only scores that."""
        nodes, slots = verdict.feasible, self.cluster.nodes.slots
        contest, turn = self._contest(pod, nodes), self._next_tie
        total = leaders = 0
        if not node:
            nominee = self.cluster.nominees.get(pod.uid)
            favoured = nodes & self.cluster.nodes.bit(nominee.node_name) if nominee else 0
            total, leaders = contest.leaders(favoured or nodes, turn)
            node = slots[next_in_turn(leaders, turn)]
        scores, notes = contest.scores(node.bit), self.annotations(pod, node)
        runner_up, tied = None, without(leaders, node.bit)
        if others := nodes ^ node.bit:
            total, next_best = (total, tied) if tied else contest.leaders(others, turn)
            runner_up = RunnerUp(slots[next_in_turn(next_best, turn)].name, total)
        return Placement(pod, node.name, notes, verdict, scores, runner_up, self.policy.digest)

    def room_for_nominees_too(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        """The nodes, less those where no evictions could make room beside the nominees."""
        for name, rule in self._adding_up:
            for together, group in _with_nominees(pod, self._nominees(pod, nodes)):
                roomy = self.call(name, group, rule.curable, together, group, self.cluster)
                nodes = without(nodes, group ^ roomy)
        return nodes

    def scarce_resources(self, pod: Pod) -> dict[str, int]:
        """The pod's requests that the rules hold every node to."""
        return {
            resource: amount
            for _, rule in self._adding_up
            for resource, amount in rule.needs(pod, self.cluster)
            if resource in pod.requests
        }

    def committed(self, placed: Pod) -> None:
        """A placement was acted on: pass the turn among tied nodes, and tell the rules."""
        self._next_tie = self.cluster.nodes.bit(placed.node_name).bit_length()
        for name, rule in self._learning:
            self.call(name, 1, rule.committed, placed, self.cluster)

    def annotations(self, pod: Pod, node: NodeState) -> FrozenMap[str]:
        """What the rules want the pod to carry if it goes to that node."""
        if not self._annotating:
            return EMPTY
        chosen: dict[str, str] = {}
        # With the nominees there, so that a rule does not hand out what is being held for them.
        with self.cluster.supposing(added=self._nominees(pod, node.bit).get(node.bit, ())):
            for name, rule in self._annotating:
                wanted = self.call(name, 1, rule.annotate, pod, node, self.cluster)
                self.call(name, 1, _add_annotations, name, wanted, chosen)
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

    def _crowded_out(self, pod: Pod, held: dict[NodeSet, list[Pod]]) -> list[Rejection]:
        """Most nodes with nominees lack the resources, and that shows for many nodes at once."""
        rejections = []
        for name, rule in self._adding_up:
            for together, group in _with_nominees(pod, held):
                found = self.call(name, group, rule.reject, together, group, self.cluster)
                rejections += [Rejection(name, why, nodes) for why, nodes in found.items() if nodes]
        return rejections

    def _nominees(self, pod: Pod, nodes: NodeSet) -> dict[NodeSet, list[Pod]]:
        by_node = defaultdict(list)
        for uid, nominee in self.cluster.nominees.items() if nodes else ():
            if uid != pod.uid and nominee.priority >= pod.priority and uid not in self.cluster.pods:
                by_node[self.cluster.nodes.bit(nominee.node_name) & nodes].append(nominee)
        by_node.pop(0, None)
        return by_node


def _add_annotations(rule: str, wanted: Mapping[str, str], chosen: dict[str, str]) -> None:
    for key, value in wanted.items():
        if chosen.setdefault(key, value) != value:
            problem = f"another rule gave the annotation {key} a different value"
            raise RuleError({f"rule {rule} failed: {problem}": 1})


def _with_nominees(pod: Pod, held: dict[NodeSet, list[Pod]]) -> Iterator[tuple[Pod, NodeSet]]:
    """The pod with the nominees' requests added to its own, for each group of like nodes."""
    wanted = {resource: amount for resource, amount in pod.requests.items() if amount}
    groups: dict[tuple[int, ...], NodeSet] = defaultdict(int)
    for bit, nominees in held.items():
        amounts = [sum([n.requests.get(resource, 0) for n in nominees]) for resource in wanted]
        groups[tuple(amounts)] |= bit
    for more, nodes in groups.items():
        requests = {name: wanted[name] + amount for name, amount in zip(wanted, more, strict=True)}
        demand = pod.spec.demand._replace(requests=FrozenMap(requests))
        yield pod._replace(spec=pod.spec._replace(demand=demand)), nodes


def _overriding(policy: Policy, hook: Callable[..., object]) -> list[NamedPredicate]:
    """The predicates that have their own version of an optional method. Most have none."""
    return [p for p in policy.predicates if getattr(type(p.rule), hook.__name__) is not hook]
