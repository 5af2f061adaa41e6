"""A quick upper bound on how many of a gang's members each domain could take.

It rules out hopeless domains before any member is placed, and ranks the others.
"""

from collections.abc import Hashable, Sequence
from functools import partial

from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet, union, without
from extender.cache.numbers import NodeNumbers
from extender.engine.pipeline import Engine
from extender.model.frozen import FrozenMap
from extender.model.node import POD_SLOTS
from extender.model.pod import Pod
from extender.rules.reasons import Cause

# Placing other members or evicting pods cannot change these.
_LASTING = (Cause.CORDON, Cause.TAINT, Cause.NODE_LABELS)


def shape_of(member: Pod) -> Hashable:
    """Members of one shape are taken to fit on the same nodes."""
    return member.spec, member.volumes


def open_nodes(engine: Engine, member: Pod) -> NodeSet:
    """The nodes that might take the member if other pods came or went."""
    present = engine.cluster.nodes.present
    rejections = engine.filter(member, present).rejections
    return without(present, union(r.nodes for r in rejections if r.cause in _LASTING))


class Room:
    def __init__(
        self, engine: Engine, members: Sequence[Pod], evicting_below: int | None = None
    ) -> None:
        alike: dict[Hashable, list[Pod]] = {}
        for member in members:
            alike.setdefault(member.spec, []).append(member)
        self._wanted = [len(group) for group in alike.values()]
        self._free = [_seats(engine, group[0], None) for group in alike.values()]
        self._most = self._free
        if evicting_below is not None:
            self._most = [_seats(engine, group[0], evicting_below) for group in alike.values()]

    def tightest_first(self, domains: list[NodeSet], needed: int) -> list[NodeSet]:
        """The domains that might take that many members."""
        return sorted(self._roomy(domains, needed), key=self._free[0].total)

    def most_free_first(self, domains: list[NodeSet], needed: int) -> list[NodeSet]:
        return sorted(self._roomy(domains, needed), key=self._free[0].total, reverse=True)

    def _roomy(self, domains: list[NodeSet], needed: int) -> list[NodeSet]:
        def most_members(domain: NodeSet) -> int:
            pairs = zip(self._wanted, self._most, strict=True)
            return sum([min(wanted, seats.total(domain)) for wanted, seats in pairs])

        return [domain for domain in domains if most_members(domain) >= needed]


def _seats(engine: Engine, member: Pod, evicting_below: int | None) -> NodeNumbers:
    """How many pods like this one each node has the resources for."""
    nodes = open_nodes(engine, member)
    needs = FrozenMap(engine.scarce_resources(member))
    count = partial(_count_seats, needs, evicting_below)
    key = (Room, needs, evicting_below)
    return engine.cluster.equivalence.numbers(key, nodes, count).within(nodes)


def _count_seats(
    needs: FrozenMap[int], evicting_below: int | None, states: list[NodeState]
) -> list[int]:
    seats = []
    for state in states:
        used, pods = state.requested, list(state.pods.values())
        if evicting_below is not None:
            pods = [pod for pod in pods if pod.priority >= evicting_below]
            used = {name: sum([pod.requests.get(name, 0) for pod in pods]) for name in needs}
        fitting = [(state.allocatable.get(r, 0) - used.get(r, 0)) // n for r, n in needs.items()]
        seats.append(max(0, min([state.allocatable.get(POD_SLOTS, 0) - len(pods), *fitting])))
    return seats
