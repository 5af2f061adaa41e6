"""Ranges of requests. Pods of many shapes fall in one, and so share a cached ceiling."""

from typing import NamedTuple

# Narrower brackets rule out more nodes, but there are more of them to keep current.
_NARROWEST = {"cpu": 256, "memory": 2**30}


class Bracket(NamedTuple):
    least: int
    most: int


def bracket(resource: str, amount: int) -> Bracket:
    """Large amounts have two brackets for each doubling."""
    width = max(_NARROWEST[resource], 1 << amount.bit_length() >> 2)
    least = amount - amount % width
    return Bracket(least, least + width)
