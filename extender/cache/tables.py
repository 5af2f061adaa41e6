"""Stores for the kinds other than nodes and pods."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Generic, TypeVar

from extender.cache.multimap import file_under
from extender.cache.selector_index import SelectorIndex
from extender.model.groups import Budget, Group
from extender.model.meta import Key
from extender.model.pod import Pod
from extender.model.selector import matches

T = TypeVar("T")
G = TypeVar("G", bound=Group | Budget)


class Table(Generic[T]):
    """One kind's records, by namespace and name, and optionally by one more key."""

    def __init__(self, group_by: Callable[[T], Hashable] | None = None) -> None:
        self.records: dict[Key, T] = {}
        self.version = 0
        """Rises with every change."""
        self._versions: dict[Key, int] = {}
        self._in_order: list[T] | None = None
        self._group_by = group_by
        self._groups: dict[Hashable, set[Key]] = {}

    def get(self, name: str, namespace: str = "") -> T | None:
        return self.records.get((namespace, name))

    def version_of(self, key: Key) -> int:
        """The table's version when that record last changed, or 0 if there is none."""
        return self._versions.get(key, 0)

    def in_order(self) -> Sequence[T]:
        if self._in_order is None:
            self._in_order = [self.records[key] for key in sorted(self.records)]
        return self._in_order

    def group(self, value: Hashable) -> list[T]:
        return [self.records[key] for key in self._groups.get(value, ())]

    def assign(self, key: Key, record: T | None) -> T | None:
        """Store a record, or with None remove it. Return the one that was there."""
        previous = self.records.get(key)
        if previous == record:
            return previous
        self.version += 1
        self._in_order = None
        if previous is not None:
            del self.records[key], self._versions[key]
            self._index(key, previous, -1)
        if record is not None:
            self.records[key], self._versions[key] = record, self.version
            self._index(key, record, 1)
        return previous

    def _index(self, key: Key, record: T, sign: int) -> None:
        if self._group_by:
            file_under(self._groups, self._group_by(record), key, sign)


class SelectorTable(Table[G]):
    """Records that select pods in their own namespace."""

    def __init__(self) -> None:
        super().__init__()
        self._selectors: SelectorIndex[Key] = SelectorIndex()

    def selecting(self, pod: Pod) -> Iterator[G]:
        """The records that select the pod, in order of name."""
        for key in sorted(self._selectors.candidates(pod.namespace, pod.labels)):
            if matches(self.records[key].selector, pod.labels):
                yield self.records[key]

    def _index(self, key: Key, record: G, sign: int) -> None:
        if sign > 0:
            self._selectors.add(key, frozenset([record.namespace]), record.selector)
        else:
            self._selectors.remove(key)
