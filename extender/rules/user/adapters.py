"""Fits a user's rule, which judges one node, to the engine's contract, which judges sets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from types import NoneType
from typing import Any, TypeVar

from extender.cache.cluster import Cluster
from extender.cache.equivalence import group_nodes
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet, union, without
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import MAX_SCORE, Predicate, Priority, Rejections
from extender.rules.user.answers import checked_annotations, checked_reason, checked_score
from extender.rules.user.declarations import Declaration
from extender.rules.user.faults import Faults, WrongAnswer
from extender.rules.user.node_views import view_after_evictions, views_of
from extender.rules.user.outside import OutsideData
from extender.rules.user.views import Node

T = TypeVar("T")

# Reasons that vary by node would fill the cache, and by attempt would make the scheduler spin.
MAX_REASONS = 100
_SCORES = frozenset(range(MAX_SCORE + 1))


class _UserRule(ABC):
    def __init__(self, declaration: Declaration, arguments: Mapping[str, Any]) -> None:
        self._declaration = declaration
        target = declaration.target
        self._instance = target(**arguments) if isinstance(target, type) else None
        if self._instance is not None:
            self._judge = self._instance.__call__
        else:
            self._judge = partial(target, **arguments) if arguments else target
        self._applies_hook = getattr(self._instance, "applies", None)

    def committed(self, pod: Pod) -> None:
        if hook := getattr(self._instance, "placed", None):
            self._guarded(1, lambda: hook(pod))

    def _applies(self, pod: Pod, nodes: NodeSet) -> bool:
        hook = self._applies_hook
        return not hook or self._guarded(nodes, lambda: bool(hook(pod)))

    def _cache_key(self, pod: Pod) -> Hashable | None:
        if not (reads := self._declaration.reads):
            return None
        version = getattr(self._instance, "version", None)
        return self, reads.key(pod), version, OutsideData.generation

    def _answers(self, pod: Pod, nodes: list[Node]) -> list[Any]:
        judge, reads = self._judge, self._declaration.reads
        shown = reads.narrow(pod) if reads else pod
        answers, faults = [], Faults(self._declaration)
        for node in nodes:
            try:
                answers.append(judge(shown, node))
            except BaseException as error:  # sys.exit() in a rule must not end the server.
                faults.add(error)
        if not self._are_plain(answers):
            for position, answer in enumerate(answers):
                try:
                    answers[position] = self._checked(answer)
                except WrongAnswer as error:
                    faults.add(error)
        if faults:
            raise faults.error()
        return answers

    @abstractmethod
    def _are_plain(self, answers: list[Any]) -> bool:
        """Whether all can be used as they are. Much quicker than checking each."""

    @abstractmethod
    def _checked(self, answer: object) -> object: ...

    def _guarded(self, nodes: NodeSet, hook: Callable[[], T]) -> T:
        try:
            return hook()
        except BaseException as error:
            faults = Faults(self._declaration)
            faults.add(error, nodes.bit_count())
        raise faults.error()


class UserPredicate(_UserRule, Predicate):
    def __init__(self, declaration: Declaration, arguments: Mapping[str, Any]) -> None:
        super().__init__(declaration, arguments)
        self._reasons: set[str] = set()

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        if not self._applies(pod, nodes):
            return {}
        return self._rejections(pod, nodes, cluster, None)

    def curable(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeSet:
        return without(nodes, union(self._rejections(pod, nodes, cluster, pod.priority).values()))

    def annotate(self, pod: Pod, node: NodeState, cluster: Cluster) -> Mapping[str, str]:
        hook = getattr(self._instance, "annotate", None)
        if not hook or not self._applies(pod, node.bit):
            return {}
        (view,) = views_of([node], cluster)
        return self._guarded(node.bit, lambda: checked_annotations(hook(pod, view), pod))

    def _rejections(
        self, pod: Pod, nodes: NodeSet, cluster: Cluster, evicting_below: int | None
    ) -> Rejections:
        def compute(states: list[NodeState]) -> list[str | None]:
            if evicting_below is None:
                views = views_of(states, cluster)
            else:
                views = [view_after_evictions(state, evicting_below, cluster) for state in states]
            return self._answers(pod, views)

        if key := self._cache_key(pod):
            return cluster.equivalence.groups((key, evicting_below), nodes, compute)
        states = cluster.nodes.states(nodes)
        return group_nodes(states, compute(states))

    def _are_plain(self, answers: list[Any]) -> bool:
        return {*map(type, answers)} <= {str, NoneType} and {*answers} - {None} <= self._reasons

    def _checked(self, answer: object) -> str | None:
        if answer is None:
            return None
        reason = checked_reason(answer)
        if reason not in self._reasons and len(self._reasons) >= MAX_REASONS:
            return f"node(s) were rejected by {self._declaration.name}"
        self._reasons.add(reason)
        return reason


class UserPriority(_UserRule, Priority):
    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        if not self._applies(pod, nodes):
            return ZERO

        def compute(states: list[NodeState]) -> list[int]:
            return self._answers(pod, views_of(states, cluster))

        if key := self._cache_key(pod):
            return cluster.equivalence.numbers(key, nodes, compute)
        return NodeNumbers.from_values(compute(cluster.nodes.states(nodes)), nodes)

    def _are_plain(self, answers: list[Any]) -> bool:
        return {*map(type, answers)} <= {int} and {*answers} <= _SCORES

    def _checked(self, answer: object) -> int:
        return checked_score(answer)
