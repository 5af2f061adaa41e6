"""Each node's slot and totals, and the indexes over node objects."""

from collections.abc import Iterable, Mapping
from heapq import heappop, heappush
from typing import Any, NamedTuple

from extender.cache.nodeset import NodeSet, from_indexes, pick, toggle, union, without
from extender.cache.topology import Topology
from extender.model.frozen import EMPTY, FrozenMap
from extender.model.node import Node
from extender.model.pod import Pod
from extender.model.selector import NodeTerm, Selector
from extender.model.taints import Taint

_NO_TOPOLOGY = Topology()

Load = tuple[int, int, int]
"""One resource on one node: allocatable, requested, and requested as the scores count it."""


class NodeState:
    """A node and the pods on it. `index` is its bit in every NodeSet."""

    __slots__ = (
        "allocatable",
        "cpu",
        "index",
        "memory",
        "name",
        "node",
        "pods",
        "requested",
        "scored",
        "view",
    )

    def __init__(self, name: str, index: int) -> None:
        self.name = name
        self.index = index
        self.node = Node(name)
        self.allocatable: FrozenMap[int] = EMPTY  # The node's, one look-up nearer for hot loops.
        self.pods: dict[str, Pod] = {}
        self.requested: dict[str, int] = {}
        self.scored: dict[str, int] = {}
        # Scoring a new pod shape reads these two on every node, and look-ups would dominate it.
        self.cpu: Load = (0, 0, 0)
        self.memory: Load = (0, 0, 0)
        self.view: Any = None
        """How users' rules see the node, once one has looked. Any change drops it."""

    @property
    def bit(self) -> NodeSet:
        return 1 << self.index

    def load(self, resource: str) -> Load:
        return (
            self.allocatable.get(resource, 0),
            self.requested.get(resource, 0),
            self.scored.get(resource, 0),
        )

    def describe(self, node: Node) -> None:
        self.node, self.allocatable = node, node.allocatable
        self.view = None
        self.cpu, self.memory = self.load("cpu"), self.load("memory")

    def charge(self, pod: Pod, sign: int) -> None:
        """Put a pod on the node (sign 1) or take it off (sign -1)."""
        self.view = None
        if sign > 0:
            self.pods[pod.uid] = pod
        else:
            del self.pods[pod.uid]
        _add(self.requested, pod.spec.demand.requests, sign)
        _add(self.scored, pod.spec.demand.scored_placed, sign)
        self.cpu, self.memory = self.load("cpu"), self.load("memory")


def _add(totals: dict[str, int], amounts: Mapping[str, int], sign: int) -> None:
    for name, amount in amounts.items():
        if total := totals.get(name, 0) + sign * amount:
            totals[name] = total
        else:
            totals.pop(name, None)


class Offer(NamedTuple):
    """Node names from a request, sorted into those that we know and those that we do not."""

    nodes: NodeSet
    unknown: tuple[str, ...]
    indexes: list[int]
    """Each name's slot, in the request's order. An unknown name's is -1."""


class Nodes:
    """All nodes. A name that pods refer to keeps a slot even while there is no such node."""

    def __init__(self) -> None:
        self.present: NodeSet = 0
        self.cordoned: NodeSet = 0
        self.unreadable: NodeSet = 0
        self.by_taint: dict[Taint, NodeSet] = {}
        self.by_condition: dict[tuple[str, str], NodeSet] = {}
        self.by_image: dict[str, dict[int, NodeSet]] = {}
        """By image name, then by its size on the node."""
        self.departures = 0
        """How many nodes have been removed. A removed node's bit may pass to a new node."""
        self._vacated_at: dict[int, int] = {}
        self.slots: list[NodeState] = []
        self._names: list[str] = []
        self._free_slots: list[int] = []
        self._by_name: dict[str, NodeState] = {}
        self._present_indexes: dict[str, int] = {}
        self._topologies: dict[str, Topology] = {}
        self._last_offer: tuple[list[str], Offer] | None = None

    def get(self, name: str) -> NodeState | None:
        """The node of that name, if there is one."""
        index = self._present_indexes.get(name)
        return None if index is None else self.slots[index]

    def bit(self, name: str) -> NodeSet:
        index = self._present_indexes.get(name)
        return 0 if index is None else 1 << index

    def states(self, nodes: NodeSet) -> list[NodeState]:
        return pick(self.slots, nodes)

    def names(self, nodes: NodeSet) -> list[str]:
        return pick(self._names, nodes)

    def survivors(self, nodes: NodeSet, departures: int) -> NodeSet:
        """Those nodes of an older set that are still there. It was made at that many departures."""
        if not nodes or departures == self.departures:
            return nodes
        vacated = [index for index, at in self._vacated_at.items() if at > departures]
        return without(nodes, from_indexes(vacated))

    def offer(self, names: list[str]) -> Offer:
        # The scheduler often sends the same list again, and comparing is quicker than hashing.
        if self._last_offer and self._last_offer[0] == names:
            return self._last_offer[1]
        known = self._present_indexes
        try:
            indexes = list(map(known.__getitem__, names))
            offer = Offer(from_indexes(indexes), (), indexes)
        except KeyError:
            indexes = [known.get(name, -1) for name in names]
            nodes = from_indexes([index for index in indexes if index >= 0])
            offer = Offer(nodes, tuple(sorted(set(names).difference(known))), indexes)
        self._last_offer = (names.copy(), offer)
        return offer

    def topology(self, key: str) -> Topology:
        return self._topologies.get(key, _NO_TOPOLOGY)

    def matching(self, selector: Selector) -> NodeSet:
        nodes = self.present
        for requirement in selector:
            nodes &= self.topology(requirement.key).matching(requirement, self.present)
        return nodes

    def matching_any(self, terms: Iterable[NodeTerm] | None) -> NodeSet:
        """The nodes that any of the terms selects. No terms at all (None) selects every node."""
        return self.present if terms is None else union(map(self.matching_term, terms))

    def matching_term(self, term: NodeTerm) -> NodeSet:
        nodes = self.matching(term.labels)
        for _, operator, names in term.names:
            named = union(map(self.bit, names))
            nodes = nodes & named if operator == "In" else without(nodes, named)
        return nodes

    def slot(self, name: str) -> NodeState:
        """The state under that name, made if need be. Pair with `tidy`."""
        state = self._by_name.get(name)
        if state is None:
            index = heappop(self._free_slots) if self._free_slots else len(self.slots)
            state = self._by_name[name] = NodeState(name, index)
            self.slots[index : index + 1] = [state]
            self._names[index : index + 1] = [name]
        return state

    def tidy(self, state: NodeState) -> None:
        """Free the slot if neither a node nor a pod needs it."""
        if not state.pods and state.name not in self._present_indexes:
            del self._by_name[state.name]
            heappush(self._free_slots, state.index)

    def assign(self, state: NodeState, node: Node | None) -> None:
        """Give a slot its node object, or with None take it away."""
        if state.name in self._present_indexes:
            self._toggle_indexes(state)
        state.describe(node or Node(state.name))
        if node:
            self._toggle_indexes(state)
        if bool(node) != (state.name in self._present_indexes):
            self._last_offer = None
            self.present ^= state.bit
            if self._present_indexes.pop(state.name, None) is None:
                self._present_indexes[state.name] = state.index
            else:
                self.departures += 1
                self._vacated_at[state.index] = self.departures

    def _toggle_indexes(self, state: NodeState) -> None:
        node, bit = state.node, state.bit
        if node.unschedulable:
            self.cordoned ^= bit
        if node.unreadable:
            self.unreadable ^= bit
        for taint in set(node.taints):
            toggle(self.by_taint, taint, bit)
        for condition in node.conditions.items():
            toggle(self.by_condition, condition, bit)
        for key, value in node.labels.items():
            topology = self._topologies.get(key) or self._topologies.setdefault(key, Topology())
            topology.toggle(state.index, value)
            if not topology.nodes:
                del self._topologies[key]
        for image, size in node.images.items():
            sizes = self.by_image.setdefault(image, {})
            toggle(sizes, size, bit)
            if not sizes:
                del self.by_image[image]
