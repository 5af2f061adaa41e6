"""What a pod asks of a node's cards, and what each card has free, read from pods' annotations."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from extender import Node, Pod

MEMORY = "aliyun.com/gpu-mem"
COUNT = "aliyun.com/gpu-count"
PREFIX = "ALIYUN_COM_GPU_MEM_"

# Far above any real machine. A node that claims more has put something else under that name.
MAX_CARDS = 256


class Need(NamedTuple):
    memory: int
    whole_cards: int
    """0 for a pod that shares one card."""


class Cards(NamedTuple):
    size: int
    free: tuple[int, ...]

    def choose(self, need: Need) -> Sequence[int]:
        """The cards to use, or none if the need cannot be met. A share takes the tightest fit."""
        if need.whole_cards:
            idle = [index for index, free in enumerate(self.free) if free == self.size]
            fits = len(idle) >= need.whole_cards and need.memory <= need.whole_cards * self.size
            return idle[: need.whole_cards] if fits else ()
        memory = need.memory
        roomy = [free for free in self.free if free >= memory]
        return (self.free.index(min(roomy)),) if roomy else ()

    def taking(self, need: Need, indexes: Sequence[int]) -> "Cards":
        free = list(self.free)
        for index in indexes:
            free[index] = 0 if need.whole_cards else max(0, free[index] - need.memory)
        return Cards(self.size, tuple(free))

    def in_order(self) -> "Cards":
        return Cards(self.size, tuple(sorted(self.free)))


class Accounts:
    """Reads pods and nodes under one set of resource and annotation names."""

    def __init__(self, memory: str, count: str, prefix: str) -> None:
        if "/" not in memory or "/" not in count or memory == count:
            raise ValueError("memory and count must be two extended resources, as example.com/gpu")
        self.memory = memory
        self._count = count
        self.index_key = f"{prefix}IDX"
        self._cards: WeakKeyDictionary[Node, Cards] = WeakKeyDictionary()

    def need(self, pod: Pod) -> Need | None:
        requests = pod.requests
        memory, count = requests.get(self.memory, 0), requests.get(self._count, 0)
        if not memory and not count:
            return None
        return Need(memory, 0 if memory and count == 1 else count)

    def cards(self, node: Node) -> Cards:
        """None at all, if the node cannot be given a pod safely."""
        return self._cards.get(node) or self._cards.setdefault(node, self._add_up(node))

    def is_unhealthy(self, node: Node) -> bool:
        """The kubelet takes a failed card out of allocatable, but does not say which card it is."""
        return any(
            node.allocatable.get(name, 0) < node.capacity.get(name, 0)
            for name in (self.memory, self._count)
        )

    def _add_up(self, node: Node) -> Cards:
        count, memory = node.capacity.get(self._count, 0), node.capacity.get(self.memory, 0)
        if not 0 < count <= min(MAX_CARDS, memory) or self.is_unhealthy(node):
            return Cards(0, ())
        cards = Cards(memory // count, (memory // count,) * count)
        for pod in node.pods:
            if (need := self.need(pod)) and pod not in node.nominees:
                # A pod that does not say where it is may be on any card.
                cards = cards.taking(need, self.held(pod, need, count) or range(count))
        for need in sorted(filter(None, map(self.need, node.nominees)), reverse=True):
            # Until its victims have left, there is no telling which card a nominee will get.
            chosen = cards.choose(need)
            cards = cards.taking(need, chosen) if chosen else Cards(cards.size, (0,) * count)
        return cards

    def held(self, pod: Pod, need: Need, count: int) -> Sequence[int]:
        """The cards that a placed pod names, of `count`. None if it names them wrongly."""
        words = {word.strip() for word in pod.annotations.get(self.index_key, "").split(",")}
        indexes = [index for index in range(count) if str(index) in words]
        return indexes if len(words) == len(indexes) >= need.whole_cards else ()
