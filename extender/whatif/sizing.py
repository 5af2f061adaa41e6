"""Finds the fewest nodes to add, by trying."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from extender.whatif.placing import Progress
from extender.whatif.simulation import Simulation
from extender.whatif.trials import trial

MAX_ADDED_NODES = 20_000

Prepare = Callable[[Mapping[str, int]], Simulation]
"""Gives the simulation that has so many copies of each of the nodes in question."""


class _Result(NamedTuple):
    shortfall: int
    pods: int


def fewest_copies(originals: Sequence[str], prepare: Prepare, progress: Progress) -> dict[str, int]:
    """The fewest copies that leave as few pods pending as any number would.

    With several originals, none of the counts can be lowered by itself.
    """

    @cache
    def result(*counts: int) -> _Result:
        progress("Trying more nodes", sum(counts), None)
        return trial(partial(_try, prepare, dict(zip(originals, counts, strict=True))))

    def with_each(count: int) -> _Result:
        return result(*[count] * len(originals))

    limit = min(with_each(0).pods, MAX_ADDED_NODES // len(originals))
    count = best = 0
    # A few nodes may help no pod where more would help all, as with a gang.
    while with_each(count).shortfall and count < limit:
        count = min(limit, 2 * count or 1)
        if with_each(count).shortfall < with_each(best).shortfall:
            best = count
    least, counts = with_each(best).shortfall, [best] * len(originals)

    def is_enough(position: int, count: int) -> bool:
        return result(*counts[:position], count, *counts[position + 1 :]).shortfall <= least

    for position in range(len(counts)):
        counts[position] = bisect_left(range(best), True, key=partial(is_enough, position))
    return dict(zip(originals, counts, strict=True))


def _try(prepare: Prepare, copies: Mapping[str, int]) -> _Result:
    simulation = prepare(copies)
    forecast = simulation.run()
    return _Result(simulation.shortfall(), len(forecast.placed) + len(forecast.pending))
