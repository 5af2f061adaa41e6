"""Remembered per-node results, shared by all pods that look the same to a rule.

A key holds everything that the computation reads from the pod. The computation may read one node
and the pods on it, and nothing else: then the journal of changed nodes tells exactly which results
are out of date, and nothing ever has to be invalidated by hand.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from extender.cache.nodes import Nodes, NodeState
from extender.cache.nodeset import NodeSet, from_indexes, without
from extender.cache.numbers import NodeNumbers

T = TypeVar("T", bound=Hashable)

MAX_ENTRIES = 4096
MAX_JOURNAL = 32768


class Journal:
    """The indexes of the nodes that changed lately, in order."""

    def __init__(self) -> None:
        self.version = 0
        self._changes: list[int] = []
        # One decision asks the same question for each of its rules.
        self._last_span, self._last_changed = (0, 0), 0

    def record(self, index: int) -> None:
        self.version += 1
        self._changes.append(index)
        if len(self._changes) > MAX_JOURNAL:
            del self._changes[: MAX_JOURNAL // 2]

    def unchanged_since(self, version: int, nodes: NodeSet) -> NodeSet:
        """Those of the nodes that are known not to have changed."""
        missed = self.version - version
        if missed > len(self._changes):
            return 0
        if not missed:
            return nodes
        if self._last_span != (version, missed):
            self._last_span = (version, missed)
            self._last_changed = from_indexes(self._changes[-missed:])
        return without(nodes, self._last_changed)


@dataclass(slots=True)
class _Entry:
    version: int
    current: NodeSet = 0
    numbers: NodeNumbers = field(default_factory=NodeNumbers)
    groups: dict[Any, NodeSet] = field(default_factory=dict)


def group_nodes(states: Sequence[NodeState], values: Iterable[T | None]) -> dict[T, NodeSet]:
    """Group nodes by their values, leaving out those whose value is None."""
    indexes = defaultdict(list)
    for state, value in zip(states, values, strict=True):
        if value is not None:
            indexes[value].append(state.index)
    return {value: from_indexes(members) for value, members in indexes.items()}


class EquivalenceCache:
    def __init__(self, nodes: Nodes, journal: Journal) -> None:
        self._nodes = nodes
        self._journal = journal
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()

    def numbers(
        self, key: Hashable, nodes: NodeSet, compute: Callable[[list[NodeState]], Sequence[int]]
    ) -> NodeNumbers:
        """A number for each of the nodes. What the result holds for other nodes means nothing."""
        entry = self._entry(key)
        if missing := without(nodes, entry.current):
            computed = NodeNumbers.from_values(compute(self._nodes.states(missing)), missing)
            entry.numbers = entry.numbers.replace(missing, computed)
            entry.current |= missing
        return entry.numbers

    def groups(
        self,
        key: Hashable,
        nodes: NodeSet,
        compute: Callable[[list[NodeState]], Iterable[T | None]],
    ) -> dict[T, NodeSet]:
        """The nodes grouped by a value, such as a reason. Those with None are left out."""
        entry = self._entry(key)
        if missing := without(nodes, entry.current):
            states = self._nodes.states(missing)
            groups = group_nodes(states, compute(states))
            for value, members in entry.groups.items():
                if kept := without(members, missing):
                    groups[value] = groups.get(value, 0) | kept
            entry.groups = groups
            entry.current |= missing
        return {value: hit for value, members in entry.groups.items() if (hit := members & nodes)}

    def _entry(self, key: Hashable) -> _Entry:
        entry = self._entries.get(key)
        if entry is None:
            entry = self._entries[key] = _Entry(self._journal.version)
            if len(self._entries) > MAX_ENTRIES:
                self._entries.popitem(last=False)
        else:
            self._entries.move_to_end(key)
            entry.current = self._journal.unchanged_since(entry.version, entry.current)
            entry.version = self._journal.version
        return entry
