"""How much of a node's free GPU memory is likely to go unused, given the pods seen so far."""

from collections import Counter
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from extender.gpu.cards import Cards, Need

COMMON_SHAPES = 48
# Being short of CPU or memory wastes cards for good, and the mix of pods varies by node.
STRANDING_WEIGHT = 3


class Shape(NamedTuple):
    need: Need
    cpu: int
    memory: int


class Room(NamedTuple):
    """What a node has free. Its cards are sorted, so that nodes alike share their memos."""

    cards: Cards
    cpu: int
    memory: int

    def after(self, shape: Shape) -> "Room":
        cards = self.cards.taking(shape.need, self.cards.choose(shape.need))
        return Room(cards.in_order(), self.cpu - shape.cpu, self.memory - shape.memory)


class Demand:
    def __init__(self, shapes: Collection[Shape]) -> None:
        common = Counter(shapes).most_common(COMMON_SHAPES)
        total = sum(times for _, times in common)
        self._by_need: dict[Need, list[tuple[int, int, float]]] = {}
        for (need, cpu, memory), times in common:
            self._by_need.setdefault(need, []).append((cpu, memory, times / total))
        self._cpu = sum(shape.cpu for shape in shapes)
        self._memory = sum(shape.memory for shape in shapes)
        self._shared = sum(s.need.memory for s in shapes if not s.need.whole_cards)
        self._whole = sum(shape.need.whole_cards for shape in shapes)
        self.added_waste = lru_cache(maxsize=1 << 14)(self._added_waste)
        self._waste = lru_cache(maxsize=1 << 14)(self._expected_waste)
        self._usable = lru_cache(maxsize=1 << 12)(self._usable_by_shape)

    def _added_waste(self, room: Room, shape: Shape) -> float:
        """In cards. Negative if the pod fills a gap that few others could."""
        return self._waste(room.after(shape)) - self._waste(room)

    def _expected_waste(self, room: Room) -> float:
        cards, cpu, memory = room
        idle = sum(cards.free) / cards.size
        usable = sum([part for c, m, part in self._usable(cards) if c <= cpu and m <= memory])
        # A node may have CPU for the next pod, and yet too little to keep all its cards busy.
        demanded = self._whole + self._shared / cards.size
        served = min(
            cpu * demanded / self._cpu if self._cpu else idle,
            memory * demanded / self._memory if self._memory else idle,
        )
        return idle - usable + STRANDING_WEIGHT * max(0, idle - served)

    def _usable_by_shape(self, cards: Cards) -> list[tuple[int, int, float]]:
        """For each shape: its CPU, its memory, and its likelihood times the room it could use."""
        parts = []
        for need, shapes in self._by_need.items():
            least = cards.size if need.whole_cards else need.memory
            roomy = [free for free in cards.free if free >= least]
            if len(roomy) >= (need.whole_cards or 1):
                room = sum(roomy) / cards.size
                parts += [(cpu, memory, share * room) for cpu, memory, share in shapes]
        return parts
