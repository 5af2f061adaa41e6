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

    def add(self, rule: str, scores: NodeNumbers) -> None:
        self._known.append((rule, scores))
        self._known_total += scores

    def put_off(
        self, rule: str, ceiling: NodeNumbers, score: Callable[[NodeSet], NodeNumbers]
    ) -> None:
        self._put_off.append((rule, score))
        self._hoped += ceiling

    def winner(self, nodes: NodeSet, turn: int) -> tuple[int, int]:
        """Of the nodes with the highest total, the index of the next in turn, and that total."""
        ceilings = self._known_total + self._hoped
        top, favourites = ceilings.highest(nodes)
        if not self._put_off:
            return next_in_turn(favourites, turn), top
        sample = favourites & (2**SAMPLE_SLOTS - 1) << next_in_turn(favourites, turn)
        reached, best = self._totals(sample).highest(sample)
        if reached < top:
            # Of the nodes that could at most tie, only those whose turn comes first matter.
            ahead = _turns_through(nodes, turn, next_in_turn(best, turn))
            rivals = ceilings.at_least(reached + 1, nodes) | ceilings.at_least(reached, ahead)
            reached, best = self._totals(rivals).highest(rivals)
        return next_in_turn(best, turn), reached

    def scores(self, node: NodeSet) -> dict[str, int]:
        """One node's scores by rule. A Policy may list a rule twice, with different arguments."""
        by_rule: dict[str, int] = {}
        for rule, scores in self._known + [(rule, score(node)) for rule, score in self._put_off]:
            by_rule[rule] = by_rule.get(rule, 0) + scores.total(node)
        return by_rule

    def _totals(self, nodes: NodeSet) -> NodeNumbers:
        return sum((score(nodes) for _, score in self._put_off), self._known_total)


def _turns_through(nodes: NodeSet, turn: int, last: int) -> NodeSet:
    from_turn, through_last = nodes >> turn << turn, nodes & (2 << last) - 1
    return from_turn & through_last if turn <= last else from_turn | through_last
