"""Find the selectors that may match a pod, without trying them all."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from extender.cache.multimap import file_under
from extender.model.selector import Selector

T = TypeVar("T", bound=Hashable)

# Namespace, label key and label value. None stands for any.
_Anchor = tuple[str | None, str | None, str | None]


class SelectorIndex(Generic[T]):
    """Files each item under a label that every pod it selects must have."""

    def __init__(self) -> None:
        self._items: dict[_Anchor, set[T]] = {}
        self._anchors: dict[T, list[_Anchor]] = {}

    def add(self, item: T, namespaces: frozenset[str] | None, selector: Selector) -> None:
        scopes: list[str | None] = [None] if namespaces is None else list(namespaces)
        options: list[list[_Anchor]] = [
            [(scope, key, value) for scope in scopes for value in values]
            for key, operator, values in selector
            if operator == "In"
        ] or [
            [(scope, key, None) for scope in scopes]
            for key, operator, _ in selector
            if operator == "Exists"
        ]
        # The least crowded label, so that one that many selectors share (env=prod) holds few.
        unlabelled: list[_Anchor] = [(scope, None, None) for scope in scopes]
        anchors = min(options or [unlabelled], key=self._crowding)
        self._anchors[item] = anchors
        for anchor in anchors:
            file_under(self._items, anchor, item, 1)

    def remove(self, item: T) -> None:
        for anchor in self._anchors.pop(item):
            file_under(self._items, anchor, item, -1)

    def candidates(self, namespace: str, labels: Mapping[str, str]) -> Iterator[T]:
        """Every item that selects such a pod, once each, and a few that do not."""
        if not self._items:
            return
        filed = self._items.get
        for scope in (namespace, None):
            yield from filed((scope, None, None), ())
            for key, value in labels.items():
                yield from filed((scope, key, value), ())
                yield from filed((scope, key, None), ())

    def _crowding(self, anchors: list[_Anchor]) -> int:
        return sum(len(self._items.get(anchor, ())) for anchor in anchors)
