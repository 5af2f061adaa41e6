"""The few facts about nodes, pods and claims that the simulation knows, and their JSON."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from extender.gpu.cards import COUNT, MEMORY, PREFIX
from tests import builders as b

SCHEDULER = "default-scheduler"
RACK = "rack"
CARDS, CARD_SIZE = 2, 4
SELECTED_NODE = "volume.kubernetes.io/selected-node"


@dataclass(frozen=True)
class Node:
    name: str
    cpu: int
    rack: str
    tainted: bool = False

    def json(self):
        taints = [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]
        cards = {COUNT: str(CARDS), MEMORY: str(CARDS * CARD_SIZE)}
        labels = {RACK: self.rack}
        return b.node(self.name, self.cpu, labels=labels, extra=cards, taints=taints * self.tainted)


@dataclass(frozen=True)
class Gang:
    name: str
    minimum: int
    in_one_rack: bool


@dataclass(frozen=True)
class Pod:
    name: str
    uid: str
    cpu: int
    created: float
    priority: int = 0
    grace: float = 0
    """How long it takes to leave once it is deleted."""
    loner: bool = False
    """Loners have required anti-affinity to each other."""
    licensed: bool = False
    """A user's rule limits how many of these run in the whole cluster."""
    gpu_memory: int = 0
    claim: str = ""
    gang: Gang | None = None
    scheduler: str = SCHEDULER
    annotations: dict = field(default_factory=dict)
    node: str = ""
    nominated: str = ""
    marked_unschedulable: bool = False
    preempted: bool = False
    terminating: bool = False

    @property
    def card(self):
        return self.annotations.get(f"{PREFIX}IDX")

    def json(self):
        meta = {"uid": self.uid, "annotations": self.annotations}
        meta["creationTimestamp"] = datetime.fromtimestamp(int(self.created), UTC).isoformat()
        if self.terminating:
            meta["deletionTimestamp"] = meta["creationTimestamp"]
        if self.gang:
            job = {"apiVersion": "batch/v1", "kind": "Job", "controller": True}
            meta["ownerReferences"] = [job | {"name": self.gang.name, "uid": self.gang.name}]
            marks = {"kube-extender.io/min-members": str(self.gang.minimum)}
            marks |= {"kube-extender.io/within": RACK} if self.gang.in_one_rack else {}
            meta["annotations"] = self.annotations | marks
        conditions = []
        if self.marked_unschedulable:
            conditions += [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
        if self.preempted:
            reason = "PreemptionByScheduler"
            conditions += [{"type": "DisruptionTarget", "status": "True", "reason": reason}]
        labels = {"app": "loner"} if self.loner else {}
        return b.pod(
            self.name,
            self.cpu,
            on=self.node,
            labels=labels | ({"licence": "yes"} if self.licensed else {}),
            extra={MEMORY: self.gpu_memory or None},
            meta=meta,
            status={"nominatedNodeName": self.nominated, "conditions": conditions},
            priority=self.priority,
            schedulerName=self.scheduler,
            affinity=b.away_from(b.term(labels)) if self.loner else {},
            volumes=b.mounts(self.claim) if self.claim else [],
        )


@dataclass(frozen=True)
class Claim:
    """Its volume has the same name, and is made on the node that the scheduler selects."""

    name: str
    selected: str = ""
    bound: bool = False

    def json(self):
        claim = b.claim(self.name, self.name if self.bound else None, storage_class="local")
        claim["metadata"]["annotations"] |= {SELECTED_NODE: self.selected} if self.selected else {}
        return claim


@dataclass(frozen=True)
class Volume:
    name: str
    node: str

    def json(self):
        owner = {"namespace": "default", "name": self.name}
        return b.volume(self.name, storage_class="local", on=self.node, claimRef=owner)


STORAGE_CLASS = b.storage_class("local", "csi.test")
KIND_NAMES = {Node: "Node", Pod: "Pod", Claim: "PersistentVolumeClaim", Volume: "PersistentVolume"}


class State:
    """The cluster at one moment, as the API server has it or as somebody's watch shows it."""

    def __init__(self):
        self.by_kind = {kind: {} for kind in KIND_NAMES}
        self.nodes, self.pods, self.claims, self.volumes = self.by_kind.values()

    def apply(self, obj, deleted=False):
        if deleted:
            self.by_kind[type(obj)].pop(obj.name, None)
        else:
            self.by_kind[type(obj)][obj.name] = obj

    def everything(self):
        return [obj for objects in self.by_kind.values() for obj in objects.values()]

    def current(self, pod):
        """That pod as it is now, or None if it has gone or another has its name."""
        found = self.pods.get(pod.name)
        return found if found and found.uid == pod.uid else None

    def bound(self):
        return [pod for pod in self.pods.values() if pod.node]

    def members(self, gang):
        return [pod for pod in self.pods.values() if pod.gang == gang and not pod.terminating]

    def volume_reaches(self, pod, node_name):
        claim = self.claims.get(pod.claim)
        return not pod.claim or bool(claim and claim.selected in ("", node_name))

    def allows(self, pod, node):
        """Whether the node would take the pod, if there were room."""
        return not node.tainted and self.volume_reaches(pod, node.name)

    def nodes_for(self, pod, placed):
        """The names of the nodes where the pod fits beside the `placed` pods."""
        allowed = (node for node in self.nodes.values() if self.allows(pod, node))
        return {node.name for node in allowed if self.has_room(pod, node, placed)}

    def has_room(self, pod, node, placed):
        """As a stock scheduler sees it, which knows nothing of seats and cards."""
        neighbours = [other for other in placed if other.node == node.name and other.uid != pod.uid]
        if pod.loner and any(other.loner for other in neighbours):
            return False
        return pod.cpu + sum(other.cpu for other in neighbours) <= node.cpu


class TrueState(State):
    seats = 2

    def has_room(self, pod, node, placed):
        others = [other for other in placed if other.uid != pod.uid]
        if pod.licensed and sum(other.licensed for other in others) >= self.seats:
            return False
        if pod.gpu_memory:
            neighbours = [other for other in others if other.node == node.name]
            cards = [pod.card] if pod.node else map(str, range(CARDS))
            used = (sum(n.gpu_memory for n in neighbours if n.card == card) for card in cards)
            if min(used) + pod.gpu_memory > CARD_SIZE:
                return False
        return super().has_room(pod, node, others)
