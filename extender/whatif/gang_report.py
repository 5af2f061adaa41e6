"""How far a gang is from starting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.engine.decision import Plan
from extender.engine.gangs import plan_gang
from extender.engine.pipeline import Engine
from extender.model.frozen import FrozenMap
from extender.model.gang import MIN_MEMBERS
from extender.model.pod import Pod


@dataclass
class GangReport:
    name: str
    minimum: int
    within: str
    started: int
    """Members that count toward the minimum already: they have a node, or have succeeded."""
    waiting: int
    room_for: int | None = None
    """How many of the waiting members fit together. None if room was not looked for."""
    obstacle: str | None = None
    """Why one more would not."""


def domain_around(cluster: Cluster, label: str, node_name: str) -> NodeSet:
    """The nodes that a gang may use once it has a member on that one."""
    nodes = cluster.nodes
    return nodes.topology(label).around(nodes.bit(node_name)) if label else nodes.present


def measure_room(engine: Engine, members: Sequence[Pod], report: GangReport) -> Iterator[None]:
    """Fill in the report of a gang that cannot start, by planning it with smaller minimums."""
    largest, too_many = Plan([]), report.minimum - report.started
    while (placed := len(largest.placements)) + 1 < too_many:
        yield
        # A plan has all that fit in its domain, but that is the tightest one that will do.
        count = (placed + too_many + 1) // 2 if report.within else placed + 1
        lowered = FrozenMap({MIN_MEMBERS: str(report.started + count)})
        # Between steps, a server may have given some of them a node.
        waiting = [m.on("", lowered) for m in members if m.uid not in engine.cluster.pods]
        plan = plan_gang(engine, waiting) if waiting else None
        if isinstance(plan, Plan) and len(plan.placements) > placed:
            largest = plan
        else:
            too_many = count
    report.room_for = len(largest.placements)
    report.obstacle = _obstacle(engine, members, largest, report.within)


def _obstacle(engine: Engine, members: Sequence[Pod], plan: Plan, within: str) -> str | None:
    cluster = engine.cluster
    if within and not cluster.nodes.topology(within).nodes:
        return f"No node has the label {within}."
    if not plan.placements:
        return None
    nodes = domain_around(cluster, within, plan.placements[0].node)
    with cluster.supposing(added=[placement.placed for placement in plan.placements]):
        for member in members:
            if member.uid not in cluster.pods:
                verdict = engine.filter(member, nodes)
                return None if verdict.feasible else verdict.message(nodes.bit_count())
    return None
