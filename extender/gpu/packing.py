"""SharedGpuPacking: prefer the node where the pod leaves the least GPU memory unusable."""

from collections import OrderedDict
from functools import lru_cache
from weakref import WeakKeyDictionary

from extender import Node, Pod, priority
from extender.gpu.cards import COUNT, MEMORY, PREFIX, Accounts
from extender.gpu.demand import Demand, Room, Shape

REMEMBERED_PODS = 4096
# Each new estimate costs every cached score, so they come ever more rarely, down to this.
RELEARN_EVERY = 2048
# Adding this many cards of waste scores 25, and adding none scores 50.
HALFWAY = 0.015


@priority("SharedGpuPacking", weight=10, reads=["requests"])
class SharedGpuPacking:
    def __init__(self, memory: str = MEMORY, count: str = COUNT, prefix: str = PREFIX) -> None:
        self._accounts = Accounts(memory, count, prefix)
        self._shape = lru_cache(maxsize=1)(self._shape_of)  # Once a decision, not once a node.
        self._rooms: WeakKeyDictionary[Node, Room] = WeakKeyDictionary()
        self._recent: OrderedDict[str, Shape] = OrderedDict()
        self._seen = 0
        self._demand: Demand | None = None
        self._own_kind = lru_cache(maxsize=1)(lambda shape: Demand([shape]))
        self.version = 0
        """How many pods had been placed when the demand was last estimated."""

    def applies(self, pod: Pod) -> bool:
        """Where GPUs are shared, other pods can strand them too, by taking the CPU or memory."""
        return bool(self._demand or self._accounts.need(pod))

    def placed(self, pod: Pod) -> None:
        shape = self._shape_of(pod)
        if shape.need and pod.uid not in self._recent:
            self._learn(pod.uid, shape)

    def __call__(self, pod: Pod, node: Node) -> int:
        room = self._rooms.get(node) or self._rooms.setdefault(node, self._room_of(node))
        shape, added = self._shape(pod), 0.0
        if any(room.cards.free):
            # Until a pod has been placed, the best guess is that more like this one will come.
            added = (self._demand or self._own_kind(shape)).added_waste(room, shape)
        return round(50 - 50 * added / (abs(added) + HALFWAY))

    def _shape_of(self, pod: Pod) -> Shape:
        need = self._accounts.need(pod)
        return Shape(need, pod.requests.get("cpu", 0), pod.requests.get("memory", 0))

    def _room_of(self, node: Node) -> Room:
        cpu, memory = (
            max(0, node.allocatable.get(name, 0) - node.requested.get(name, 0))
            for name in ("cpu", "memory")
        )
        return Room(self._accounts.cards(node).in_order(), cpu, memory)

    def _learn(self, uid: str, shape: Shape) -> None:
        self._recent[uid] = shape
        if len(self._recent) > REMEMBERED_PODS:
            self._recent.popitem(last=False)
        self._seen += 1
        if self._seen >= self.version + min(self.version, RELEARN_EVERY):
            self._demand, self.version = Demand(self._recent.values()), self._seen
