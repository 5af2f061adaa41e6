"""What the scheduler asks, and what filter answers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from extender.model.meta import uid_or_name
from extender.model.node import Node
from extender.model.pod import Pod


class Call(NamedTuple):
    pod: Pod
    names: list[str]
    nodes: Sequence[Node] = ()
    """If the scheduler sent whole nodes, these are judged in place of the cache's."""


class BindCall(NamedTuple):
    namespace: str
    name: str
    uid: str
    """May be empty in a request written by hand."""
    node: str

    @property
    def key(self) -> str:
        return uid_or_name(self.uid, self.namespace, self.name)


class Filtered(NamedTuple):
    names: list[str]
    failed: Mapping[str, str] = {}
    unresolvable: Mapping[str, str] = {}
