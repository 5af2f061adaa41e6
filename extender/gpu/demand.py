"""How much of a node's free GPU memory is likely to go unused, given the pods placed so far."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from extender.gpu.cards import Cards, Need
from extender.gpu.gaps import Gaps

COMMON_SHAPES = 48

# Waste is the memory that gaps leave empty, plus these shares of two rougher estimates.
UNREACHABLE_WEIGHT = 0.05
STRANDED_WEIGHT = 0.2
# A node can pick its pods, so it gets by on this share of the usual CPU and memory for each card.
LEAN_RATIO = 0.8


class Shape(NamedTuple):
    need: Need | None
    cpu: int
    memory: int


class Room(NamedTuple):
    """What a node has free. Its cards are sorted, so that nodes alike share their memos."""

    cards: Cards
    cpu: int
    memory: int

    def after(self, shape: Shape) -> "Room":
        cards = self.cards
        if shape.need:
            cards = cards.taking(shape.need, cards.choose(shape.need)).in_order()
        return Room(cards, self.cpu - shape.cpu, self.memory - shape.memory)


class Demand:
    """All waste is counted in cards."""

    def __init__(self, shapes: Collection[Shape]) -> None:
        needs = [shape.need for shape in shapes if shape.need]
        self._needs = Counter(needs)
        self._cpu = sum(shape.cpu for shape in shapes)
        self._memory = sum(shape.memory for shape in shapes)
        self._shared = sum(need.memory for need in needs if not need.whole_cards)
        self._whole = sum(need.whole_cards for need in needs)
        self._by_need = _common(shapes)
        self.added_waste = lru_cache(maxsize=1 << 14)(self._added_waste)
        self._waste = lru_cache(maxsize=1 << 14)(self._expected_waste)
        self._in_gaps = lru_cache(maxsize=1 << 12)(self._left_in_gaps)
        self._takers = lru_cache(maxsize=1 << 12)(self._shapes_with_room)
        self._gaps = lru_cache(maxsize=64)(self._gaps_of)

    def _added_waste(self, room: Room, shape: Shape) -> float:
        """Negative if the pod fills a gap that few others could."""
        return self._waste(room.after(shape)) - self._waste(room)

    def _expected_waste(self, room: Room) -> float:
        idle = sum(room.cards.free) / room.cards.size
        if not idle:
            return 0
        return (
            self._in_gaps(room.cards)
            + UNREACHABLE_WEIGHT * (idle - self._reachable(room))
            + STRANDED_WEIGHT * max(0, idle - self._kept_busy(room))
        )

    def _left_in_gaps(self, cards: Cards) -> float:
        return sum(map(self._gaps(cards.size).left_empty, cards.free))

    def _gaps_of(self, card_size: int) -> Gaps:
        shares: dict[int, float] = defaultdict(float)
        for need, times in self._needs.most_common(COMMON_SHAPES):
            if need.whole_cards <= 1:
                shares[card_size if need.whole_cards else need.memory] += times
        total = self._needs.total()
        return Gaps(card_size, {amount: times / total for amount, times in shares.items()})

    def _reachable(self, room: Room) -> float:
        """The free room that pods of one shape could get at, averaged over the common shapes."""
        cards, free_cpu, free_memory = room
        reachable = 0.0
        for usable, each, cpu, memory, weight in self._takers(cards):
            if cpu and (allowed := free_cpu // cpu * each) < usable:
                usable = allowed
            if memory and (allowed := free_memory // memory * each) < usable:
                usable = allowed
            reachable += weight * usable
        return reachable

    def _shapes_with_room(self, cards: Cards) -> list[tuple[float, int, int, int, float]]:
        """For each: the free room on cards that it fits, its number of cards, and its _Cost."""
        takers = []
        for need, costs in self._by_need.items():
            each = need.whole_cards or 1
            least = cards.size if need.whole_cards else need.memory
            roomy = [free for free in cards.free if free >= least]
            if usable := sum(roomy[len(roomy) % each :]) / cards.size:
                takers += [(usable, each, *cost) for cost in costs]
        return takers

    def _kept_busy(self, room: Room) -> float:
        """How many cards the node's free CPU and memory are enough for."""
        demanded = (self._whole + self._shared / room.cards.size) / LEAN_RATIO
        return min(
            room.cpu * demanded / self._cpu if self._cpu else math.inf,
            room.memory * demanded / self._memory if self._memory else math.inf,
        )


class _Cost(NamedTuple):
    cpu: int
    memory: int
    weight: float


def _common(shapes: Collection[Shape]) -> dict[Need, list[_Cost]]:
    """The most frequent shapes, weighted by the cards that they ask for."""
    common = [
        (need, cpu, memory, times * (need.whole_cards or 1))
        for (need, cpu, memory), times in Counter(shapes).most_common(COMMON_SHAPES)
        if need
    ]
    total = sum(cards for *_, cards in common)
    by_need = defaultdict(list)
    for need, cpu, memory, cards in common:
        by_need[need].append(_Cost(cpu, memory, cards / total))
    return by_need
