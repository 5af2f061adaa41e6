"""A set of nodes is an int with one bit a node, so set algebra runs in C."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from itertools import accumulate, compress
from operator import or_
from typing import TypeVar

NodeSet = int
T = TypeVar("T")

# Up to this size it is quicker to visit the members than to convert the whole set.
FEW = 32
# With a member in every so many slots, it is quicker to visit all the slots.
_DENSE = 6
_DIGIT_TO_FLAG = bytes.maketrans(b"01", b"\x00\x01")


def without(nodes: NodeSet, removed: NodeSet) -> NodeSet:
    # `& ~removed` is slower: Python has to build the two's complement of a negative int.
    return nodes ^ (nodes & removed)


def union(sets: Iterable[NodeSet]) -> NodeSet:
    return reduce(or_, sets, 0)


def first(nodes: NodeSet) -> int:
    """The lowest index in a set that is not empty."""
    return (nodes ^ (nodes - 1)).bit_length() - 1


def from_indexes(indexes: Sequence[int]) -> NodeSet:
    if len(indexes) <= FEW:
        return union([1 << index for index in indexes])
    digits = bytearray(b"0") * (max(indexes) + 1)
    for index in indexes:
        digits[index] = 49  # "1"
    return int(digits[::-1], 2)


def to_indexes(nodes: NodeSet) -> list[int]:
    """In order."""
    if nodes.bit_count() > FEW:
        # Each run of zeros, from the low end, and the one after it.
        steps = [len(zeros) + 1 for zeros in f"{nodes:b}".split("1")[:0:-1]]
        return list(accumulate(steps, initial=-1))[1:]
    indexes = []
    while nodes:
        indexes.append(index := nodes.bit_length() - 1)
        nodes ^= 1 << index
    return indexes[::-1]


def to_flags(nodes: NodeSet) -> bytes:
    """A byte for each slot up to the last member's: 1 for a member, else 0."""
    return f"{nodes:b}"[::-1].encode().translate(_DIGIT_TO_FLAG)


def pick(items: Sequence[T], nodes: NodeSet) -> list[T]:
    """The items at the set's indexes, in order."""
    count = nodes.bit_count()
    if count == 1:  # The usual case: the node that the last pod went to.
        return [items[nodes.bit_length() - 1]]
    if count * _DENSE > nodes.bit_length():
        return list(compress(items, to_flags(nodes)))
    return [items[index] for index in _recent_indexes(nodes)]


# Several rules in a row ask about the same nodes.
_recent_indexes = lru_cache(maxsize=2)(to_indexes)


def toggle(index: dict[T, NodeSet], key: T, nodes: NodeSet) -> None:
    """Add nodes to the set under `key`, or take them out again. Empty sets are not kept."""
    if members := index.get(key, 0) ^ nodes:
        index[key] = members
    else:
        del index[key]
