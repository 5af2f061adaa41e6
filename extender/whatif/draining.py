"""Does what `kubectl drain` does: cordons nodes, and evicts their pods as budgets allow."""

from collections import deque
from collections.abc import Iterable, Iterator

from extender.cache.cluster import Cluster
from extender.model.pod import Pod
from extender.model.taints import CORDON
from extender.whatif.answer import Caveat
from extender.whatif.budgets import Budgets
from extender.whatif.placing import Placer
from extender.whatif.workload import comes_with_node, owner_title


def cordon(cluster: Cluster, name: str) -> None:
    node = cluster.nodes.slot(name).node
    cluster.set_node(name, node._replace(unschedulable=True, taints=(*node.taints, CORDON)))


class Drain:
    def __init__(self, placer: Placer, budgets: Budgets, unstarted: set[str]) -> None:
        self._placer = placer
        self._budgets = budgets
        self._unstarted = unstarted
        self._returning: dict[str, Pod] = {}
        """Evicted pods whose successors will count toward their budgets once they are placed."""
        self.refused: dict[Pod, str] = {}

    def run(self, node_names: Iterable[str]) -> None:
        """Pods whose eviction is refused move last, so that the answer shows whether they fit."""
        placer = self._placer
        nodes = map(placer.cluster.nodes.slot, node_names)
        pods = [pod for node in nodes for pod in node.pods.values() if not comes_with_node(pod)]
        for pod in pods:
            if pod.terminating:
                placer.cluster.set_pod(pod.uid, None)
        # Under one budget, pods that are equally ready get the same answer. So they queue up.
        queues: dict[object, deque[Pod]] = {}
        for pod in pods:
            if not pod.terminating:
                budgets = () if pod.uid in self._unstarted else self._budgets.selecting(pod)
                queues.setdefault((*budgets, placer.is_ready(pod)), deque()).append(pod)
        waiting = list(queues.values())
        while sum(map(self._evict_from, waiting)):
            placer.run()
            if not self._count_returns():
                placer.settle()
                self._count_returns()
            waiting = list(filter(None, waiting))
        self.refused = {
            pod: why for queue in waiting for pod in queue if (why := self._refusal(pod))
        }
        for pod in self.refused:
            placer.recreate(pod)
        placer.settle()
        placer.caveats += _bare_pod_caveats(pods)

    def _refusal(self, pod: Pod) -> str | None:
        if pod.uid in self._unstarted:
            return None
        return self._budgets.refusal(pod, is_ready=self._placer.is_ready(pod))

    def _evict_from(self, queue: deque[Pod]) -> int:
        evicted = 0
        while queue and not self._refusal(queue[0]):
            pod = queue.popleft()
            if self._placer.is_ready(pod):
                self._budgets.count_ready(pod, -1)
                self._returning |= {pod.uid: pod} if pod.controller else {}
            self._placer.recreate(pod)
            evicted += 1
        return evicted

    def _count_returns(self) -> int:
        back = [pod for pod in self._returning.values() if self._placer.is_ready(pod)]
        for pod in back:
            self._budgets.count_ready(self._returning.pop(pod.uid), 1)
        return len(back)


def _bare_pod_caveats(pods: Iterable[Pod]) -> Iterator[Caveat]:
    for pod in pods:
        if not pod.controller and not pod.terminating:
            text = "No controller would recreate it, so kubectl drain needs --force."
            yield Caveat(text).about(owner_title(pod))
