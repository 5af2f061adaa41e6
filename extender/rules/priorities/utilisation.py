"""What the resource scores share: which resources count, and their weighted mean."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from extender.cache.nodes import Load, NodeState
from extender.rules.contract import MAX_SCORE

Resources = Sequence[Mapping[str, Any]]
"""As configured: each has a name and a weight."""
Amounts = tuple[tuple[str, int], ...]
Rate = Callable[[int, Iterable[Load]], Sequence[int | None]]
"""Scores nodes for one resource of which a pod wants an amount. None leaves it out of the mean."""

CPU_AND_MEMORY = {"cpu": 1, "memory": 1}
_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")


def weights_of(resources: Resources) -> Mapping[str, int]:
    return {resource["name"]: resource["weight"] for resource in resources} or CPU_AND_MEMORY


def scored_amounts(names: Iterable[str], requests: Mapping[str, int]) -> Amounts:
    """A resource such as a GPU counts only for a pod that wants some."""
    return tuple(
        (name, requests.get(name, 0))
        for name in names
        if name in _ALWAYS_SCORED or requests.get(name)
    )


def weighted_sums(
    rate: Rate, amounts: Amounts, weights: Mapping[str, int], states: list[NodeState]
) -> Iterable[tuple[int, int]]:
    """For each node, the sum of its weighted scores and of their weights."""
    totals, counted = [0] * len(states), [0] * len(states)
    for name, amount in amounts:
        weight, loads = weights[name], [state.load(name) for state in states]
        for position, score in enumerate(rate(amount, loads)):
            allocatable, _, _ = loads[position]
            if allocatable and score is not None:
                totals[position] += score * weight
                counted[position] += weight
    return zip(totals, counted, strict=True)


def share_free(amount: int, loads: Iterable[Load]) -> list[int]:
    return [
        free * MAX_SCORE // total if (free := total - used - amount) > 0 else 0
        for total, _, used in loads
    ]


def share_used(amount: int, loads: Iterable[Load]) -> list[int]:
    return [
        min(used + amount, total) * MAX_SCORE // total if total else 0 for total, _, used in loads
    ]
