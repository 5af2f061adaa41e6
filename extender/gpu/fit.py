"""SharedGpuFits: a pod's GPU memory must fit on one card, which it is then given."""

import time
from functools import lru_cache

from extender import Node, Pod, predicate
from extender.gpu.cards import COUNT, MEMORY, PREFIX, Accounts

REASON_NO_CARDS = "node(s) had no shared GPUs"
REASON_NO_ROOM = "node(s) had no GPU with enough free memory"
REASON_NO_WHOLE_CARDS = "node(s) had too few idle GPUs"


@predicate("SharedGpuFits", reads=["requests"])
class SharedGpuFits:
    def __init__(self, memory: str = MEMORY, count: str = COUNT, prefix: str = PREFIX) -> None:
        self._accounts = Accounts(memory, count, prefix)
        self._prefix = prefix
        self._need = lru_cache(maxsize=1)(self._accounts.need)  # Once a decision, not once a node.

    def applies(self, pod: Pod) -> bool:
        return bool(self._accounts.need(pod))

    def __call__(self, pod: Pod, node: Node) -> str | None:
        need, cards = self._need(pod), self._accounts.cards(node)
        if not need or cards.choose(need):
            return None
        if not cards.free:
            return REASON_NO_CARDS
        return REASON_NO_WHOLE_CARDS if need.whole_cards else REASON_NO_ROOM

    def annotate(self, pod: Pod, node: Node) -> dict[str, str]:
        need, cards = self._accounts.need(pod), self._accounts.cards(node)
        if not need:
            return {}
        return {
            self._accounts.index_key: ",".join(map(str, cards.choose(need))),
            f"{self._prefix}POD": str(need.memory or need.whole_cards * cards.size),
            f"{self._prefix}DEV": str(cards.size),
            f"{self._prefix}ASSIGNED": "false",
            f"{self._prefix}ASSUME_TIME": str(time.time_ns()),
        }
