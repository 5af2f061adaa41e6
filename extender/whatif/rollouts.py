"""The controllers' part in a simulation: they create and delete pods until a workload is right.

Each makes its moves a step at a time, and the scheduler has its turn between steps.
"""

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import count

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, union, without
from extender.model.pod import Pod
from extender.rules.placement import BLOCKING_EFFECTS, selected_nodes, untolerated
from extender.whatif.placing import Placer
from extender.whatif.workload import Replica, Update, Workload, home_of, pinned

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


class Controller(ABC):
    def __init__(self, workload: Workload, placer: Placer) -> None:
        self.workload = workload
        self._placer = placer
        self._update = workload.update or Update()
        for pod in (*workload.current, *workload.outdated):
            placer.adopt(pod, workload.title)

    @abstractmethod
    def step(self) -> bool:
        """Return whether it did anything."""

    @property
    def outdated(self) -> list[Pod]:
        """Those that should have been replaced, and have not been."""
        return [pod for pod in self.workload.outdated if pod.uid in self._placer.pods]

    def hindrance(self) -> str:
        """Why some pods are still outdated."""
        return "A new pod must run before the next old one may go."

    def uncreated(self) -> Iterator[tuple[Pod, str]]:
        """Pods that it would make if it could get on, each with the reason."""
        return iter(())

    def _create(self, replica: Replica) -> Pod:
        self._placer.create(replica, self.workload.title)
        return replica.pod


class _Interchangeable(Controller):
    """For a Deployment and for any other workload whose pods have no identity."""

    def __init__(self, workload: Workload, placer: Placer) -> None:
        super().__init__(workload, placer)
        self._numbers = count()
        self._old = deque(self._in_deletion_order(workload.outdated))
        current = self._in_deletion_order(workload.current)
        surplus = max(0, len(current) - workload.replicas)
        for pod in current[:surplus]:
            placer.delete(pod)
        del current[:surplus]
        self._new = {pod.uid for pod in current}
        self._unready = {pod.uid for pod in current if pod.node_name and not placer.is_ready(pod)}
        self._surge = self._update.surge.rounded_up(workload.replicas)
        unavailable = self._update.unavailable.rounded_down(workload.replicas)
        self._unavailable = unavailable if unavailable or self._surge else 1

    def step(self) -> bool:
        wanted, new, old = self.workload.replicas, self._new, self._old
        waiting = self._placer.waiting[self.workload.title]
        spare = 0
        if old:
            available = len(new) - len(new.intersection(waiting) | self._unready)
            spare = max(0, min(len(old), len(old) + available - (wanted - self._unavailable)))
        for _ in range(spare):
            self._placer.delete(old.popleft())
        if spare:
            self._placer.retry([self.workload.title])
        missing = min(wanted - len(new), wanted + self._surge - len(new) - len(old))
        for _ in range(missing):
            new.add(self._create(self.workload.replica(next(self._numbers))).uid)
        return spare > 0 or missing > 0

    def hindrance(self) -> str:
        limits = f"maxSurge is {self._surge} and maxUnavailable is {self._unavailable}"
        return f"{super().hindrance()[:-1]}, as {limits}."

    def _in_deletion_order(self, pods: Sequence[Pod]) -> list[Pod]:
        """As a ReplicaSet ranks them."""
        per_node = Counter(pod.node_name for pod in pods)

        def worth(pod: Pod) -> tuple[bool, bool, int, int, float]:
            cost = pod.annotations.get(DELETION_COST, "")
            return (
                bool(pod.node_name),
                self._placer.is_ready(pod),
                int(cost) if cost.removeprefix("-").isdecimal() else 0,
                -per_node[pod.node_name],
                -pod.created,
            )

        return sorted(pods, key=worth)


class _StatefulSet(Controller):
    """Creates from the lowest ordinal up, and then replaces from the highest down."""

    def __init__(self, workload: Workload, placer: Placer) -> None:
        super().__init__(workload, placer)
        self._replicas = [workload.replica(number) for number in range(workload.replicas)]
        by_name = {pod.name: pod for pod in (*workload.current, *workload.outdated)}
        self._pods = [by_name.pop(replica.pod.name, None) for replica in self._replicas]
        for surplus in by_name.values():
            placer.delete(surplus)
        self._old = {pod.uid for pod in workload.outdated}
        self._next_up, self._next_down = 0, len(self._pods) - 1

    @property
    def outdated(self) -> list[Pod]:
        pods = self._pods[self._update.partition :]
        return [pod for pod in pods if pod and pod.uid in self._old]

    def step(self) -> bool:
        created = self._create_missing()
        return created or (self._next_up == len(self._pods) and self._replace_next())

    def hindrance(self) -> str:
        pods = filter(None, self._pods if self.workload.ordered else reversed(self._pods))
        names = (pod.name for pod in pods if not self._placer.is_ready(pod))
        return f"It waits for {next(names, 'a replica')} to be ready."

    def uncreated(self) -> Iterator[tuple[Pod, str]]:
        reason = "Not created until the replicas before it run (podManagementPolicy OrderedReady)"
        for replica, pod in zip(self._replicas, self._pods, strict=True):
            if not pod:
                yield replica.pod, reason

    def _create_missing(self) -> bool:
        created = False
        while self._next_up < len(self._pods):
            if not (pod := self._pods[self._next_up]):
                pod = self._pods[self._next_up] = self._create(self._replicas[self._next_up])
                created = True
            if self.workload.ordered and not self._placer.is_ready(pod):
                break
            self._next_up += 1
        return created

    def _replace_next(self) -> bool:
        while self._next_down >= self._update.partition and (pod := self._pods[self._next_down]):
            if pod.uid in self._old:
                self._placer.delete(pod)
                self._pods[self._next_down] = self._create(self._replicas[self._next_down])
                return True
            if not self._placer.is_ready(pod):
                break
            self._next_down -= 1
        return False


class _DaemonSet(Controller):
    """Replaces on all nodes at once. A real one goes a few at a time, and sticks on the same."""

    def __init__(self, workload: Workload, placer: Placer) -> None:
        super().__init__(workload, placer)
        cluster, template = placer.cluster, workload.replica(0).pod
        wanting = nodes_wanting(template, cluster)
        keeping = nodes_wanting(template, cluster, ("NoExecute",))
        served = set()
        self._relieved: dict[str, Pod] = {}
        """By node, the outdated pods that go once their successors run."""
        for pod in workload.current:
            if keeping & cluster.nodes.bit(home_of(pod)):
                served.add(home_of(pod))
            else:
                placer.delete(pod)
        for pod in workload.outdated:
            has_successor = (
                wanting & cluster.nodes.bit(pod.node_name) and pod.node_name not in served
            )
            if self._update.surge.number and placer.is_ready(pod) and has_successor:
                self._relieved[pod.node_name] = pod
            else:
                placer.delete(pod)
        self._lacking = [name for name in cluster.nodes.names(wanting) if name not in served]
        self._successors: dict[str, Pod] = {}

    def step(self) -> bool:
        lacking, self._lacking = self._lacking, []
        for number, node in enumerate(lacking):
            pod, claims = self.workload.replica(number)
            pod = pinned(pod._replace(name=f"{self.workload.name}-{node}"), node)
            self._successors[node] = self._create(Replica(pod, claims))
        done = [node for node in self._relieved if self._placer.is_ready(self._successors[node])]
        for node in done:
            self._placer.delete(self._relieved.pop(node))
        return bool(lacking or done)

    def hindrance(self) -> str:
        return "With maxSurge, a node's new pod must run before its old one may go."


def nodes_wanting(
    daemon: Pod, cluster: Cluster, effects: Sequence[str] = BLOCKING_EFFECTS
) -> NodeSet:
    """The nodes for which a DaemonSet with this template makes a pod, whether or not it fits."""
    nodes = without(selected_nodes(daemon, cluster), union(untolerated(daemon, effects, cluster)))
    return nodes & cluster.nodes.bit(daemon.node_name) if daemon.node_name else nodes


def controller_for(workload: Workload, placer: Placer) -> Controller:
    if workload.kind == "StatefulSet":
        return _StatefulSet(workload, placer)
    return (_DaemonSet if workload.kind == "DaemonSet" else _Interchangeable)(workload, placer)


def converge(controllers: Sequence[Controller], placer: Placer) -> None:
    """Until no controller can move and no pod can be placed."""
    while True:
        moving = controllers
        moved = False
        while moving := [controller for controller in moving if controller.step()]:
            placer.run()
            moved = True
        if not placer.settle() and not moved:
            return
