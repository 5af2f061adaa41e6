"""Everything that rules read: nodes, the pods placed on them, and the other kinds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from extender.cache.equivalence import EquivalenceCache, Journal
from extender.cache.gangs import Gangs
from extender.cache.multimap import file_under
from extender.cache.nodes import Nodes
from extender.cache.nodeset import NodeSet, union
from extender.cache.numbers import ZERO, NodeNumbers, tally
from extender.cache.placed_terms import PlacedTerm, PlacedTerms
from extender.cache.pod_counts import PodCounts
from extender.cache.tables import SelectorTable, Table
from extender.model.frozen import FrozenMap
from extender.model.groups import CONTROLLER_KINDS, Budget, Group
from extender.model.meta import Key
from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.releases import DEFAULT_RELEASE
from extender.model.storage import (
    Attachment,
    Claim,
    CsiDriver,
    CsiNode,
    StorageCapacity,
    StorageClass,
    Volume,
)
from extender.model.volumes import Disk


class Cluster:
    """To rules, a reserved pod is like any other. The Ledger knows the difference."""

    def __init__(self) -> None:
        self.release = DEFAULT_RELEASE
        """Set before any pod is read."""
        self.nodes = Nodes()
        self.pods: dict[str, Pod] = {}
        """Placed pods, by UID."""
        self.nominees: dict[str, Pod] = {}
        """Pending pods that room is held for, each as it would be on its node, by UID."""
        self.journal = Journal()
        self.equivalence = EquivalenceCache(self.nodes, self.journal)
        self.pod_counts = PodCounts(self.nodes, self.pods)

        self.requiring_terms = PlacedTerms()
        self.forbidding_terms = PlacedTerms()
        self.preferring_terms = PlacedTerms()
        self.by_priority: dict[int, NodeNumbers] = {}
        self.by_host_port: dict[tuple[str, int, str | None], NodeNumbers] = {}
        """By protocol, port and address. Each use also counts under the address None."""
        self.by_disk: dict[Disk, NodeNumbers] = {}
        self.claim_users: dict[Key, set[str]] = {}
        self.unreadable_pods = ZERO

        tables: defaultdict[str, Table[Any]] = defaultdict(Table)
        self.tables = tables
        """The records of every other kind, by its name. Those below have indexes, or a type."""
        self.services = tables["Service"] = SelectorTable[Group]()
        self.budgets = tables["PodDisruptionBudget"] = SelectorTable[Budget]()
        self.volumes = tables["PersistentVolume"] = Table[Volume](lambda v: v.claim or v.offering)
        self.capacities = tables["CSIStorageCapacity"] = Table[StorageCapacity](
            lambda c: c.storage_class
        )
        self.attachments = tables["VolumeAttachment"] = Table[Attachment](lambda a: a.node_name)
        for kind in CONTROLLER_KINDS:
            tables[kind] = Table[Group](lambda group: group.controller and group.controller.uid)
        self.namespaces: Table[FrozenMap[str]] = tables["Namespace"]
        self.claims: Table[Claim] = tables["PersistentVolumeClaim"]
        self.storage_classes: Table[StorageClass] = tables["StorageClass"]
        self.csi_nodes: Table[CsiNode] = tables["CSINode"]
        self.csi_drivers: Table[CsiDriver] = tables["CSIDriver"]
        self.controllers: dict[str, Table[Group]] = {
            kind: tables[kind] for kind in ("ReplicationController", "ReplicaSet", "StatefulSet")
        }
        self.gangs = Gangs(tables)

    def set_node(self, name: str, node: Node | None) -> bool:
        """Store a node, or with None remove it. Return whether anything changed."""
        known = self.nodes.get(name)
        if (known and known.node) == node:
            return False
        state = self.nodes.slot(name)
        self.nodes.assign(state, node)
        self.journal.record(state.index)
        self.nodes.tidy(state)
        return True

    def set_pod(self, uid: str, pod: Pod | None) -> bool:
        """Place a pod on the node that it names, or with None take it off. As `set_node`."""
        previous = self.pods.get(uid)
        if previous == pod:
            return False
        if previous:
            del self.pods[uid]
            self._charge(previous, -1)
        if pod:
            self.pods[uid] = pod
            self._charge(pod, 1)
        return True

    def set_record(self, kind: str, key: Key, record: object) -> bool:
        """Store a record of another kind, or with None remove it. As `set_node`."""
        previous = self.tables[kind].assign(key, record)
        if previous == record:
            return False
        # These two kinds describe one node each, so cached results treat them as part of it.
        names = [key[1]] if kind == "CSINode" else []
        names += [r.node_name for r in (previous, record) if isinstance(r, Attachment)]
        for state in filter(None, map(self.nodes.get, names)):
            self.journal.record(state.index)
        return True

    def holding_pods_below(self, priority: int) -> NodeSet:
        return union(n.nonzero() for level, n in self.by_priority.items() if level < priority)

    @contextmanager
    def supposing(
        self, *, added: Iterable[Pod] = (), removed: Iterable[Pod] = (), nodes: Iterable[Node] = ()
    ) -> Iterator[None]:
        """Change the cluster for the length of a block. These pods and nodes are then restored."""
        pods_before: dict[str, Pod | None] = {}
        nodes_before: dict[str, Node | None] = {}
        try:
            for node in nodes:
                known = self.nodes.get(node.name)
                if not known or known.node != node:
                    nodes_before.setdefault(node.name, known.node if known else None)
                    self.set_node(node.name, node)
            for uid, pod in [*((p.uid, None) for p in removed), *((p.uid, p) for p in added)]:
                pods_before.setdefault(uid, self.pods.get(uid))
                self.set_pod(uid, pod)
            yield
        finally:
            for uid, pod in pods_before.items():
                self.set_pod(uid, pod)
            for name, before in nodes_before.items():
                self.set_node(name, before)

    def _charge(self, pod: Pod, sign: int) -> None:
        state = self.nodes.slot(pod.node_name)
        bit, spec = state.bit, pod.spec
        state.charge(pod, sign)
        self.pod_counts.charge(pod, bit, sign)
        tally(self.by_priority, spec.priority, bit, sign)
        for term in spec.affinity.required_pods:
            self.requiring_terms.charge(PlacedTerm(term, 0, spec.priority), bit, sign)
        for term in spec.affinity.forbidden_pods:
            self.forbidding_terms.charge(PlacedTerm(term, 0, spec.priority), bit, sign)
        for weight, term in spec.affinity.preferred_pods:
            self.preferring_terms.charge(PlacedTerm(term, weight, spec.priority), bit, sign)
        for protocol, port, address in spec.host_ports:
            tally(self.by_host_port, (protocol, port, address), bit, sign)
            tally(self.by_host_port, (protocol, port, None), bit, sign)
        for disk in pod.volumes.disks:
            tally(self.by_disk, disk, bit, sign)
        for claim in pod.volumes.claims:
            if not claim.ephemeral:
                file_under(self.claim_users, (pod.namespace, claim.name), pod.uid, sign)
        if sign > 0:
            self.gangs.placed.put(pod)
        else:
            self.gangs.placed.drop(pod.uid)
        if pod.unreadable:
            self.unreadable_pods = self.unreadable_pods.step(bit, sign)
        self.journal.record(state.index)
        self.nodes.tidy(state)
