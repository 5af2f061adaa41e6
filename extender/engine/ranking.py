"""Finds the best-scoring node without scoring those that cannot win."""

from collections.abc import Callable

from extender.cache.nodeset import NodeSet, first
from extender.cache.numbers import NodeNumbers

SAMPLE_SLOTS = 256


def next_in_turn(nodes: NodeSet, turn: int) -> int:
    """The first index from `turn` on, starting over at the end."""
    return first(nodes >> turn << turn or nodes)


def winner(
    nodes: NodeSet, turn: int, ceilings: NodeNumbers, totals: Callable[[NodeSet], NodeNumbers]
) -> int:
    """Of the nodes with the highest total, the next in turn. No total is above its ceiling."""
    top, favourites = ceilings.highest(nodes)
    sample = favourites & (2**SAMPLE_SLOTS - 1) << next_in_turn(favourites, turn)
    reached, best = totals(sample).highest(sample)
    if reached < top:
        # Of the nodes that could at most tie, only those whose turn comes first matter.
        ahead = _turns_through(nodes, turn, next_in_turn(best, turn))
        rivals = ceilings.at_least(reached + 1, nodes) | ceilings.at_least(reached, ahead)
        _, best = totals(rivals).highest(rivals)
    return next_in_turn(best, turn)


def _turns_through(nodes: NodeSet, turn: int, last: int) -> NodeSet:
    from_turn, through_last = nodes >> turn << turn, nodes & (2 << last) - 1
    return from_turn & through_last if turn <= last else from_turn | through_last
