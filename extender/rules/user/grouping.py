"""Calls a rule once for all the nodes that agree on the labels that it reads."""

from collections.abc import Callable, Iterator, Mapping
from itertools import compress, pairwise
from operator import not_
from typing import Any, NoReturn

from extender.cache.nodes import Nodes
from extender.cache.nodeset import NodeSet, union
from extender.cache.topology import Topology
from extender.rules.user.faults import STOPPING

# A call for a group costs about as much as this many calls for single nodes.
WORTH_A_GROUP = 3


class _NeedsTheNode(BaseException):
    """The rule read something that may differ within the group."""


def ask_by_group(
    judge: Callable[[Any, Any], object], pod: object, wanted: NodeSet, nodes: Nodes
) -> tuple[list[object], list[NodeSet], NodeSet]:
    """Answers or errors; the nodes that each is for; and the nodes to be asked one by one."""
    if wanted.bit_count() < WORTH_A_GROUP:
        return [], [], wanted
    labels = _GroupLabels(nodes)
    stand_in, slots = _GroupNode(labels), nodes.slots
    # Most groups get the same answer as the one before, so only the changes are recorded.
    answers: list[object] = []
    left_at_change: list[NodeSet] = []
    while wanted:
        labels.example, labels.group = slots[wanted.bit_length() - 1].node.labels, wanted
        try:
            answer = judge(pod, stand_in)
        except STOPPING:
            raise
        except BaseException as error:  # sys.exit() in a rule must not end the server.
            answer = error
        if labels.needs_the_node:  # A flag too, since a rule may catch anything.
            answer, labels.needs_the_node = _NeedsTheNode, False
        if not answers or answer is not answers[-1]:
            answers.append(answer)
            left_at_change.append(wanted)
        wanted ^= labels.group
    groups = [before ^ after for before, after in pairwise([*left_at_change, 0])]
    is_answered = [answer is not _NeedsTheNode for answer in answers]
    singly = union(compress(groups, map(not_, is_answered)))
    return list(compress(answers, is_answered)), list(compress(groups, is_answered)), singly


class _GroupLabels(Mapping[str, str]):
    """Answers as the example would, and narrows the group to the nodes that answer the same."""

    __slots__ = ("_nodes", "_topologies", "example", "group", "needs_the_node")

    def __init__(self, nodes: Nodes) -> None:
        self.example: Mapping[str, str] = {}
        self.group: NodeSet = 0
        self.needs_the_node = False
        self._nodes = nodes
        self._topologies: dict[str, Topology] = {}

    def get(self, key: str, default: Any = None) -> Any:
        value = self.example.get(key)
        if value is None:
            self.group ^= self.group & self._nodes.topology(key).nodes
            return default
        self.group &= (self._topologies.get(key) or self._shared(key)).domains[value]
        return value

    def __getitem__(self, key: str) -> str:
        self.get(key)
        return self.example[key]

    def __contains__(self, key: Any) -> bool:
        if key not in self.example:
            return self.get(key, False) is not False
        self.group &= self._nodes.topology(key).nodes
        return True

    def give_up(self, *_: object) -> NoReturn:
        self.needs_the_node = True
        raise _NeedsTheNode

    def __iter__(self) -> Iterator[str]:
        self.give_up()

    __len__ = __hash__ = __repr__ = __or__ = __ror__ = __getattr__ = give_up

    def _shared(self, key: str) -> Topology:
        topology = self._nodes.topology(key)
        if len(topology.domains) * WORTH_A_GROUP > topology.nodes.bit_count():
            self.group &= topology.nodes
            self.give_up()
        self._topologies[key] = topology
        return topology


class _GroupNode:
    labels: _GroupLabels

    def __init__(self, labels: _GroupLabels) -> None:
        vars(self)["labels"] = labels

    def _give_up(self, *_: object) -> NoReturn:
        self.labels.give_up()

    __getattr__ = __setattr__ = __eq__ = __hash__ = __repr__ = _give_up
