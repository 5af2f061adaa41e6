"""Helpers for dicts of sets that keep no empty set."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def file_under(index: dict[K, set[V]], key: K, item: V, sign: int) -> None:
    """Add an item under a key (sign 1), or remove it (sign -1)."""
    items = index.get(key)
    if items is None:
        if sign > 0:
            index[key] = {item}
    elif sign > 0:
        items.add(item)
    else:
        items.discard(item)
        if not items:
            del index[key]
