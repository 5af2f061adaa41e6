"""SharedGpuPacking: prefer the node where the pod leaves the least GPU memory unusable."""

from collections import Counter, OrderedDict
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from extender import Node, Pod, priority
from extender.gpu.cards import COUNT, MEMORY, PREFIX, Accounts, Cards, Need

REMEMBERED_PODS = 4096
# Each new estimate costs every cached score, so they come ever more rarely, down to this.
RELEARN_EVERY = 2048
COMMON_SHAPES = 48
# Waste that grows by this many cards scores 25; no change scores 50.
HALFWAY = 0.1


class Shape(NamedTuple):
    need: Need
    cpu: int
    memory: int


class Demand:
    """What the next pods are expected to ask for."""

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
        self.waste = lru_cache(maxsize=1 << 15)(self._waste)
        self._usable = lru_cache(maxsize=1 << 13)(self._usable_by_shape)

    def _waste(self, cards: Cards, cpu: int, memory: int) -> float:
        """How many cards' worth of a node's free GPU memory is expected to stay unused."""
        idle = sum(cards.free) / cards.size
        usable = sum([part for c, m, part in self._usable(cards) if c <= cpu and m <= memory])
        # A node may have CPU for the next pod, and yet too little to keep all its cards busy.
        demanded = self._whole + self._shared / cards.size
        served = min(
            cpu * demanded / self._cpu if self._cpu else idle,
            memory * demanded / self._memory if self._memory else idle,
        )
        return idle - usable + max(0, idle - served)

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


@priority("SharedGpuPacking", weight=10, reads=["requests"])
class SharedGpuPacking:
    def __init__(self, memory: str = MEMORY, count: str = COUNT, prefix: str = PREFIX) -> None:
        self._accounts = Accounts(memory, count, prefix)
        self._recent: OrderedDict[str, Shape] = OrderedDict()
        self._seen = 0
        self._demand = Demand([])
        self.version = 0
        """How many pods had been seen when the demand was last estimated."""

    def applies(self, pod: Pod) -> bool:
        need = self._accounts.need(pod)
        if need and pod.uid not in self._recent:
            requests = pod.requests
            self._learn(pod.uid, Shape(need, requests.get("cpu", 0), requests.get("memory", 0)))
        return bool(need)

    def __call__(self, pod: Pod, node: Node) -> int:
        need, cards = self._accounts.need(pod), self._accounts.cards(node)
        if not cards.free:
            return 0
        cpu, memory = _free(node, "cpu"), _free(node, "memory")
        after = self._demand.waste(
            _in_order(cards.taking(need, cards.choose(need)) if need else cards),
            cpu - pod.requests.get("cpu", 0),
            memory - pod.requests.get("memory", 0),
        )
        growth = after - self._demand.waste(_in_order(cards), cpu, memory)
        return round(50 - 50 * growth / (abs(growth) + HALFWAY))

    def _learn(self, uid: str, shape: Shape) -> None:
        self._recent[uid] = shape
        if len(self._recent) > REMEMBERED_PODS:
            self._recent.popitem(last=False)
        self._seen += 1
        if self._seen >= self.version + min(self.version, RELEARN_EVERY):
            self._demand, self.version = Demand(self._recent.values()), self._seen


def _free(node: Node, resource: str) -> int:
    return node.allocatable.get(resource, 0) - node.requested.get(resource, 0)


def _in_order(cards: Cards) -> Cards:
    """Nodes that differ only in which card is which share one memo entry."""
    return Cards(cards.size, tuple(sorted(cards.free)))
