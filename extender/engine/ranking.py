"""Finds the best-scoring node without scoring those that cannot win."""

from collections.abc import Callable

from extender.cache.nodeset import NodeSet, first
from extender.cache.numbers import ZERO, NodeNumbers

SAMPLE_SLOTS = 256


def next_in_turn(nodes: NodeSet, turn: int) -> int:
    """The first index from `turn` on, starting over at the end."""
    return first(nodes >> turn << turn or nodes)


class Contest:
    """One pod's scores. Costly ones may be put off, behind ceilings that they cannot exceed."""

    def __init__(self) -> None:
        self._known: list[tuple[str, NodeNumbers]] = []
        self._put_off: list[tuple[str, Callable[[NodeSet], NodeNumbers]]] = []
        self._known_total = self._hoped = ZERO
        # The scores that were put off, for the nodes on which they were last needed.
        self._worked_out: list[tuple[str, NodeNumbers]] = []
        self._scored: NodeSet = 0

    def add(self, rule: str, scores: NodeNumbers) -> None:
        self._known.append((rule, scores))
        self._known_total += scores

    def put_off(
        self, rule: str, ceiling: NodeNumbers, score: Callable[[NodeSet], NodeNumbers]
    ) -> None:
        self._put_off.append((rule, score))
        self._hoped += ceiling

    def leaders(self, nodes: NodeSet, turn: int) -> tuple[int, NodeSet]:
        """The highest total, and nodes that have it. Among them is the next in turn that has."""
        ceilings = self._known_total + self._hoped
        top, favourites = ceilings.highest(nodes)
        if not self._put_off:
            return top, favourites
        sample = favourites & (2**SAMPLE_SLOTS - 1) << next_in_turn(favourites, turn)
        reached, best = self._totals(sample).highest(sample)
        if reached < top:
            # Of the nodes that could at most tie, only those whose turn comes first matter.
            ahead = _turns_through(nodes, turn, next_in_turn(best, turn))
            rivals = ceilings.at_least(reached + 1, nodes) | ceilings.at_least(reached, ahead)
            reached, best = self._totals(rivals | best).highest(rivals | best)
        return reached, best

    def scores(self, node: NodeSet) -> dict[str, int]:
        """One node's scores by rule. A Policy may list a rule twice, with different arguments."""
        if not node & self._scored:
            self._totals(node)
        by_rule: dict[str, int] = {}
        for rule, scores in self._known + self._worked_out:
            by_rule[rule] = by_rule.get(rule, 0) + (scores.total(node) if scores else 0)
        return by_rule

    def _totals(self, nodes: NodeSet) -> NodeNumbers:
        self._scored = nodes
        self._worked_out = [(rule, score(nodes)) for rule, score in self._put_off]
        return sum((scores for _, scores in self._worked_out), self._known_total)


def _turns_through(nodes: NodeSet, turn: int, last: int) -> NodeSet:
    from_turn, through_last = nodes >> turn << turn, nodes & (2 << last) - 1
    return from_turn & through_last if turn <= last else from_turn | through_last
