"""One non-negative integer for each node, with arithmetic on all nodes at once.

The numbers are stored sideways: plane k is the set of nodes whose number has bit k set. Adding two
scores, or finding the nodes with the highest, then takes a few set operations for each bit of the
numbers, however many nodes there are. Instances never change.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import TypeVar

from extender.cache.nodeset import FEW, NodeSet, pick, to_flags, to_indexes, union, without

K = TypeVar("K")

# For each bit of a byte, a table that turns the byte into that bit's digit.
_BIT_TO_DIGIT = [bytes(b"01"[byte >> bit & 1] for byte in range(256)) for bit in range(8)]


class NodeNumbers:
    __slots__ = ("_planes",)

    def __init__(self, planes: Iterable[NodeSet] = ()) -> None:
        self._planes = list(planes)
        while self._planes and not self._planes[-1]:
            self._planes.pop()

    @staticmethod
    def constant(value: int, nodes: NodeSet) -> "NodeNumbers":
        """`value` on these nodes, and 0 elsewhere."""
        return NodeNumbers([nodes if value >> bit & 1 else 0 for bit in range(value.bit_length())])

    @staticmethod
    def from_groups(groups: Iterable[tuple[int, NodeSet]]) -> "NodeNumbers":
        """Each group's value on its nodes. The groups must not overlap."""
        planes: list[NodeSet] = []
        for value, nodes in groups:
            planes += [0] * (value.bit_length() - len(planes))
            while value:
                bit = value.bit_length() - 1
                planes[bit] |= nodes
                value ^= 1 << bit
        return NodeNumbers(planes)

    @staticmethod
    def from_values(values: Sequence[int], nodes: NodeSet) -> "NodeNumbers":
        """One value for each of the nodes, in index order."""
        if len(values) == 1:  # The usual case: the node that the last pod went to.
            return NodeNumbers.constant(values[0], nodes)
        if len(values) <= FEW:
            bits = [1 << index for index in to_indexes(nodes)]
            return NodeNumbers.from_groups(zip(values, bits, strict=True))
        size, width = nodes.bit_length(), max(values).bit_length()
        indexes = pick(range(size), nodes) if len(values) < size else None
        planes = []
        for shift in range(0, width, 8):
            octets = bytearray(values if width <= 8 else [value >> shift & 255 for value in values])
            if indexes:
                packed, octets = octets, bytearray(size)
                for index, octet in zip(indexes, packed, strict=True):
                    octets[index] = octet
            octets.reverse()
            planes += [int(octets.translate(table), 2) for table in _BIT_TO_DIGIT[: width - shift]]
        return NodeNumbers(planes)

    def __bool__(self) -> bool:
        return bool(self._planes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NodeNumbers) and self._planes == other._planes

    def __repr__(self) -> str:
        return f"NodeNumbers({ {i: self.at(i) for i in to_indexes(self.nonzero())} })"

    def __add__(self, other: "NodeNumbers") -> "NodeNumbers":
        if not self._planes or not other._planes:
            return self or other
        planes, carry = [], 0
        for left, right in zip_longest(self._planes, other._planes, fillvalue=0):
            either = left ^ right
            planes.append(either ^ carry)
            carry = left & right | either & carry
        return NodeNumbers([*planes, carry])

    def __sub__(self, other: "NodeNumbers") -> "NodeNumbers":
        """The difference, which must not be negative on any node."""
        planes, borrow = [], 0
        for left, right in zip_longest(self._planes, other._planes, fillvalue=0):
            plane = left ^ right ^ borrow
            planes.append(plane)
            borrow = right & borrow | plane & (right | borrow)
        return NodeNumbers(planes)

    def step(self, nodes: NodeSet, sign: int) -> "NodeNumbers":
        """One more (sign 1) or one fewer (sign -1) on these nodes."""
        planes, bit = [*self._planes, 0], 0
        while nodes:
            before = planes[bit]
            planes[bit] = before ^ nodes
            nodes &= before if sign > 0 else planes[bit]
            bit += 1
        return NodeNumbers(planes)

    def times(self, factor: int) -> "NodeNumbers":
        if factor == 1 or not self._planes:
            return self
        product = ZERO
        for shift in range(factor.bit_length()):
            if factor >> shift & 1:
                product += NodeNumbers([0] * shift + self._planes)
        return product

    def halved(self) -> "NodeNumbers":
        return NodeNumbers(self._planes[1:])

    def within(self, nodes: NodeSet) -> "NodeNumbers":
        return NodeNumbers([plane & nodes for plane in self._planes])

    def replace(self, nodes: NodeSet, other: "NodeNumbers") -> "NodeNumbers":
        """These numbers, but `other`'s on the given nodes. Elsewhere `other` must be 0."""
        pairs = zip_longest(self._planes, other._planes, fillvalue=0)
        return NodeNumbers(
            [old if (was := old & nodes) == new else old ^ was ^ new for old, new in pairs]
        )

    def map(self, nodes: NodeSet, function: Callable[[int], int]) -> "NodeNumbers":
        """Apply a function, once for each distinct value on these nodes."""
        groups = self.groups(nodes).items()
        return NodeNumbers.from_groups([(function(value), members) for value, members in groups])

    def at(self, index: int) -> int:
        return self.total(1 << index)

    def to_bytes(self, slots: int) -> bytes:
        """The number in each of that many slots. All must be below 256."""
        flags = [int.from_bytes(to_flags(plane), "little") for plane in self._planes]
        return sum([ones << bit for bit, ones in enumerate(flags)]).to_bytes(slots, "little")

    def nonzero(self) -> NodeSet:
        return union(self._planes)

    def total(self, nodes: NodeSet) -> int:
        return sum([(plane & nodes).bit_count() << bit for bit, plane in enumerate(self._planes)])

    def highest(self, nodes: NodeSet) -> tuple[int, NodeSet]:
        """The highest value on these nodes, and the nodes that have it."""
        value = 0
        for plane in reversed(self._planes):
            value <<= 1
            if ones := nodes & plane:
                value, nodes = value | 1, ones
        return value, nodes

    def lowest(self, nodes: NodeSet) -> int:
        """The lowest value on these nodes, of which there must be some."""
        value = 0
        for plane in reversed(self._planes):
            zeros = without(nodes, plane)
            value, nodes = value << 1 | (not zeros), zeros or nodes
        return value

    def at_least(self, bound: int, nodes: NodeSet) -> NodeSet:
        """Those of the nodes whose number is `bound` or more."""
        if bound <= 0:
            return nodes
        if bound.bit_length() > len(self._planes):
            return 0
        above, level = 0, nodes
        for bit in reversed(range(len(self._planes))):
            ones = level & self._planes[bit]
            if bound >> bit & 1:
                level = ones
            elif ones:
                above, level = above | ones, level ^ ones
            if not level:
                break
        return above | level

    def groups(self, nodes: NodeSet) -> Mapping[int, NodeSet]:
        """These nodes, grouped by their number."""
        groups = {0: nodes} if nodes else {}
        for bit, plane in enumerate(self._planes):
            split = {}
            for value, members in groups.items():
                ones = members & plane
                if ones:
                    split[value | 1 << bit] = ones
                if ones != members:
                    split[value] = members ^ ones
            groups = split
        return groups


ZERO = NodeNumbers()


def tally(counts: dict[K, NodeNumbers], key: K, nodes: NodeSet, sign: int) -> None:
    """Count one more or one fewer on these nodes under `key`. Keys that reach 0 are dropped."""
    if numbers := counts.get(key, ZERO).step(nodes, sign):
        counts[key] = numbers
    else:
        del counts[key]
