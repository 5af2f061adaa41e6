"""Which one constraint, if it were given up, would open how many nodes to a pod."""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import nlargest
from typing import Any, TypeVar

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, union, without
from extender.engine.pipeline import Engine
from extender.engine.verdict import Rejection
from extender.model.frozen import FrozenMap
from extender.model.node import POD_SLOTS
from extender.model.pod import Pod
from extender.model.taints import CORDON, Taint, Toleration
from extender.rules.contract import RuleError
from extender.rules.reasons import Cause
from extender.whatif.near_misses import spell_taint
from extender.whatif.usage import free, spell
from extender.whatif.wording import some

T = TypeVar("T")

MAX_TAINTS = 10  # An autoscaler can give each node a taint of its own.
# Kubernetes sets these taints on a node that is cordoned or unwell. The cure is on the node.
_CONDITION_PREFIX = "node.kubernetes.io/"


@dataclass(frozen=True)
class Relaxation:
    change: str
    opens: int


def relaxations(engine: Engine, pod: Pod, rejections: list[Rejection]) -> Iterator[Relaxation]:
    """Each change that is worth a try, for a pod that fits nowhere. Some will open no node."""
    if engine.filter(pod, 0).refusal:  # No node is looked at until that is put right.
        return
    cluster, tried = engine.cluster, set()
    for rejection in rejections:
        variants = dict(_variants(pod, rejection, cluster))
        for change, variant in variants.items():
            if change not in tried:
                tried.add(change)
                opened = _feasible(engine, variant)
                yield Relaxation(_spelt_out(change, rejection, opened, cluster), opened.bit_count())
        if not variants:  # Nothing in the pod to change: count the nodes with no other fault.
            others = union(other.nodes for other in rejections if other is not rejection)
            opened = without(rejection.nodes, others)
            change = f"waive {rejection.rule}: {rejection.reason}"
            yield Relaxation(_spelt_out(change, rejection, opened, cluster), opened.bit_count())


def _feasible(engine: Engine, pod: Pod) -> NodeSet:
    try:
        return engine.filter(pod, engine.cluster.nodes.present).feasible
    except RuleError:  # The changed pod could not be scheduled either.
        return 0


def _spelt_out(change: str | Taint, rejection: Rejection, opened: NodeSet, cluster: Cluster) -> str:
    """A change, with the nodes or the amount that it concerns. A taint stands for its removal."""
    names = some(cluster.nodes.names(opened))
    if isinstance(change, Taint):
        if change.key == CORDON.key:
            return f"uncordon {names}"
        return f"repair {names}: {change.key.removeprefix(_CONDITION_PREFIX)}"
    resource = rejection.short_resource
    if resource == POD_SLOTS:
        return f"move a pod off {names}, or raise maxPods there"
    if resource and opened:
        room = [free(node, resource) for node in cluster.nodes.states(opened)]
        if most := max(room):
            last = f", the last at {spell(resource, min(room))}" if min(room) < most else ""
            return (
                f"request less {resource} (the first node opens at {spell(resource, most)}{last})"
            )
    return change


def _variants(
    pod: Pod, rejection: Rejection, cluster: Cluster
) -> Iterator[tuple[str | Taint, Pod]]:
    """The pod without each of the constraints that may be behind a rejection."""
    spec, affinity = pod.spec, pod.spec.affinity

    def changed(**fields: Any) -> Pod:
        return pod._replace(spec=spec._replace(**fields))

    def tolerating(taint: Taint) -> tuple[str | Taint, Pod]:
        if taint.key.startswith(_CONDITION_PREFIX):  # One condition may bring two effects.
            always = Toleration(taint.key, "Exists", "", "")
            return Taint(taint.key, "", ""), changed(tolerations=(*spec.tolerations, always))
        toleration = Toleration(taint.key, "Equal", taint.value, taint.effect)
        return f"tolerate {spell_taint(taint)}", changed(
            tolerations=(*spec.tolerations, toleration)
        )

    if (resource := rejection.short_resource) and resource != POD_SLOTS:
        demand = spec.demand._replace(requests=FrozenMap(pod.requests | {resource: 0}))
        yield f"request no {resource}", changed(demand=demand)
    match rejection.cause:
        case Cause.CORDON:
            yield tolerating(CORDON)
        case Cause.TAINT:
            reach = {
                t: (n & rejection.nodes).bit_count() for t, n in cluster.nodes.by_taint.items()
            }
            yield from map(tolerating, nlargest(MAX_TAINTS, reach, key=reach.__getitem__))
        case Cause.NODE_LABELS:
            for key, value in spec.node_selector.items():
                rest = FrozenMap(pair for pair in spec.node_selector.items() if pair[0] != key)
                yield f"drop nodeSelector {key}={value}", changed(node_selector=rest)
            if affinity.required_nodes is not None:
                anywhere = affinity._replace(required_nodes=None)
                yield "drop the required node affinity", changed(affinity=anywhere)
        case Cause.HOST_PORT:
            for port, ports in _each_left_out(spec.host_ports):
                yield f"drop hostPort {port.port}/{port.protocol}", changed(host_ports=ports)
        case Cause.SPREAD:
            for constraint, spreads in _each_left_out(spec.spreads):
                yield f"drop the spread over {constraint.topology_key}", changed(spreads=spreads)
        case Cause.POD_AFFINITY:
            for number, (term, terms) in enumerate(_each_left_out(affinity.required_pods), 1):
                change = f"drop pod affinity term {number} ({term.topology_key})"
                yield change, changed(affinity=affinity._replace(required_pods=terms))
        case Cause.POD_ANTI_AFFINITY:
            for number, (term, terms) in enumerate(_each_left_out(affinity.forbidden_pods), 1):
                change = f"drop pod anti-affinity term {number} ({term.topology_key})"
                yield change, changed(affinity=affinity._replace(forbidden_pods=terms))


def _each_left_out(items: tuple[T, ...]) -> Iterator[tuple[T, tuple[T, ...]]]:
    for position, item in enumerate(items):
        yield item, items[:position] + items[position + 1 :]
