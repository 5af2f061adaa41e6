"""SharedGpuFits: a pod's GPU memory must fit on one card, which it is then given."""

import time
from functools import lru_cache
from typing import Literal

from extender import Node, Pod, predicate
from extender.gpu.cards import COUNT, MEMORY, PREFIX, Accounts, Need

REASON_NO_CARDS = "node(s) had no shared GPUs"
REASON_NO_ROOM = "node(s) had no GPU with enough free memory"
REASON_NO_WHOLE_CARDS = "node(s) had too few idle GPUs"
REASON_UNHEALTHY = "node(s) had an unhealthy GPU"
_CANNOT = "the gpushare device plugin cannot give"
REASON_WHOLE_CARDS = f"{_CANNOT} GPUs by count"
REASON_INIT_CONTAINER = f"{_CANNOT} a GPU to an init container"
REASON_SEVERAL_CONTAINERS = f"{_CANNOT} a GPU to more than one container of a pod"


@predicate("SharedGpuFits", reads=["requests", "containers"])
class SharedGpuFits:
    def __init__(
        self,
        memory: str = MEMORY,
        count: str = COUNT,
        prefix: str = PREFIX,
        plugin: Literal["gpushare", "custom"] = "gpushare",
    ) -> None:
        self.accounts = Accounts(memory, count, prefix)
        self._prefix = prefix
        self._plugin = plugin
        self._request = lru_cache(maxsize=1)(self._request_of)  # Once a decision, not once a node.

    def applies(self, pod: Pod) -> bool:
        return bool(self.accounts.need(pod))

    def __call__(self, pod: Pod, node: Node) -> str | None:
        need, refusal = self._request(pod)
        if refusal or not need:
            return refusal
        cards = self.accounts.cards(node)
        if cards.choose(need):
            return None
        if not cards.free:
            return REASON_UNHEALTHY if self.accounts.is_unhealthy(node) else REASON_NO_CARDS
        return REASON_NO_WHOLE_CARDS if need.whole_cards else REASON_NO_ROOM

    def annotate(self, pod: Pod, node: Node) -> dict[str, str]:
        need, cards = self.accounts.need(pod), self.accounts.cards(node)
        if not need:
            return {}
        return {
            self.accounts.index_key: ",".join(map(str, cards.choose(need))),
            f"{self._prefix}POD": str(need.memory or need.whole_cards * cards.size),
            f"{self._prefix}DEV": str(cards.size),
            f"{self._prefix}ASSIGNED": "false",
            f"{self._prefix}ASSUME_TIME": str(time.time_ns()),
        }

    def _request_of(self, pod: Pod) -> tuple[Need | None, str | None]:
        """What the pod needs, and why the device plugin could not give it that on any node."""
        need = self.accounts.need(pod)
        if not need or self._plugin != "gpushare":
            return need, None
        if need.whole_cards:  # It reads one card's index, and only for a pod that asks for memory.
            return need, REASON_WHOLE_CARDS
        # The kubelet asks it once for each container, and says only how much. It looks for a pod
        # whose app containers add up to that, so it would find no pod, or the wrong one.
        asking = [each for each in pod.containers if each.requests.get(self.accounts.memory)]
        if any(each.init for each in asking):
            return need, REASON_INIT_CONTAINER
        return need, REASON_SEVERAL_CONTAINERS if len(asking) > 1 else None
