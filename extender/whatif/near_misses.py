"""The nodes that come closest to fitting a pod, and what stands in the way on each.

The rules have given their verdicts by now. This only looks up the facts behind them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from heapq import nlargest
from itertools import islice

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import from_indexes
from extender.cache.numbers import ZERO, NodeNumbers
from extender.engine.pipeline import Engine
from extender.engine.policy import Policy
from extender.engine.verdict import Rejection
from extender.engine.victims import select_victims
from extender.model.node import POD_SLOTS
from extender.model.pod import MAX_PRIORITY, Pod
from extender.model.selector import equal_to
from extender.model.taints import Taint, tolerates
from extender.rules import placement
from extender.rules.claims import claims_of
from extender.rules.reasons import Cause
from extender.whatif.usage import free, spell

NEAREST = 5
NAMED_PODS = 3


@dataclass(frozen=True)
class Obstacle:
    reason: str
    detail: str
    """Empty where the reason says it all."""


@dataclass(frozen=True)
class Miss:
    node: str
    obstacles: list[Obstacle]


def nearest_nodes(cluster: Cluster, pod: Pod, rejections: list[Rejection]) -> list[NodeState]:
    """Those with the fewest failures. Reasons take turns, so that a common one hides no other."""
    failures = ZERO
    for rejection in rejections:
        failures = failures.step(rejection.nodes, 1)
        if resource := rejection.short_resource:  # A full GPU node is nearer than one with no GPU.
            states = cluster.nodes.states(rejection.nodes)
            lacking = [node.index for node in states if not node.allocatable.get(resource)]
            failures = failures + NodeNumbers.constant(len(rejections), from_indexes(lacking))
    nearest: list[NodeState] = []
    for count, level in sorted(failures.groups(cluster.nodes.present).items()):
        queues = []
        for rejection in rejections if count and len(nearest) < NEAREST else ():
            nodes = cluster.nodes.states(rejection.nodes & level)
            if resource := rejection.short_resource:
                nodes = nlargest(NEAREST, nodes, key=lambda node: free(node, resource))
            queues.append(nodes[:NEAREST])
        turns = [queue[turn] for turn in range(NEAREST) for queue in queues if turn < len(queue)]
        nearest += dict.fromkeys(turns)
    return nearest[:NEAREST]


def spell_taint(taint: Taint) -> str:
    return f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"


def describe_miss(engine: Engine, pod: Pod, node: NodeState, rejections: list[Rejection]) -> Miss:
    failed = [rejection for rejection in rejections if rejection.nodes & node.bit]
    return Miss(
        node.name, [Obstacle(r.reason, "; ".join(_facts(engine, pod, node, r))) for r in failed]
    )


def _facts(engine: Engine, pod: Pod, node: NodeState, rejection: Rejection) -> Iterator[str]:
    cluster = engine.cluster
    if resource := rejection.short_resource:
        yield _shortage(pod, node, resource)
        for nominee in cluster.nominees.values():
            if nominee.node_name == node.name and nominee.uid != pod.uid:
                yield f"room is held for {nominee.full_name}"
        return
    match rejection.cause:
        case Cause.TAINT:
            for taint in node.node.taints:
                is_blocking = taint.effect in placement.BLOCKING_EFFECTS
                if is_blocking and not tolerates(pod.spec.tolerations, taint):
                    yield f"taint {spell_taint(taint)}"
        case Cause.NODE_LABELS:
            yield from _unmet_labels(pod, node, cluster)
        case Cause.SPREAD:
            yield from _crowding(pod, node, cluster)
        case Cause.POD_AFFINITY:
            for term in pod.spec.affinity.required_pods:
                yield f"needs a matching pod in {_domain(term.topology_key, node)}"
        case Cause.POD_ANTI_AFFINITY | Cause.OTHERS_ANTI_AFFINITY:
            yield from _blocked_by(_repelling(pod, node, rejection.cause, cluster))
        case Cause.CLAIM_IN_USE:
            users = (cluster.claim_users.get(claim.key, ()) for claim in claims_of(pod, cluster))
            yield from _blocked_by(cluster.pods[uid] for uids in users for uid in sorted(uids))
        case Cause.VOLUME_LOCATION:
            for claim in claims_of(pod, cluster):
                if claim.bound:
                    yield f"claim {claim.key[1]} is bound to volume {claim.volume_name}"
        case cause:
            if cause is Cause.HOST_PORT:
                yield "needs " + ", ".join(f"{p.port}/{p.protocol}" for p in pod.spec.host_ports)
            yield from _blocked_by(_pods_in_the_way(engine, pod, node, rejection.rule))


def _shortage(pod: Pod, node: NodeState, resource: str) -> str:
    total = node.allocatable.get(resource, 0)
    if resource == POD_SLOTS:
        return f"holds {len(node.pods)} of at most {total} pods"
    needs, has = pod.requests[resource], free(node, resource)
    unit = "CPU" if resource == "cpu" else resource
    exactly = spell(resource, needs) == spell(resource, has)
    return (
        f"needs {spell(resource, needs, exactly=exactly)} {unit},"
        f" {spell(resource, has, exactly=exactly)} free of {spell(resource, total)}"
    )


def _domain(key: str, node: NodeState) -> str:
    value = node.node.labels.get(key)
    return f"{key} (no such label)" if value is None else f"{key}={value}"


def _unmet_labels(pod: Pod, node: NodeState, cluster: Cluster) -> Iterator[str]:
    wanted = list(equal_to(pod.spec.node_selector))
    terms = pod.spec.affinity.required_nodes
    if terms and not cluster.nodes.matching_any(terms) & node.bit:
        wanted += [requirement for term in terms for requirement in term.labels if requirement.key]
    for requirement in dict.fromkeys(wanted):
        key, operator, values = requirement
        value = node.node.labels.get(key)
        if not requirement.accepts(value):
            listed = ",".join(sorted(values))
            is_equality = operator == "In" and len(values) == 1
            needs = f"{key}={listed}" if is_equality else f"{key} {operator} {listed}".rstrip()
            yield f"needs {needs}, has {'no such label' if value is None else value}"


def _crowding(pod: Pod, node: NodeState, cluster: Cluster) -> Iterator[str]:
    for constraint in filter(lambda constraint: constraint.hard, pod.spec.spreads):
        topology = cluster.nodes.topology(constraint.topology_key)
        if not topology.nodes & node.bit:
            yield f"has no label {constraint.topology_key}"
            continue
        counted = placement.included_nodes(pod, constraint, cluster) & topology.nodes
        peers = placement.count_peers(pod, constraint.selector, cluster)
        totals = topology.totals(peers.within(counted))
        yield (
            f"{totals.at(node.index)} matching in {_domain(constraint.topology_key, node)},"
            f" {totals.lowest(counted or node.bit)} in the emptiest, maxSkew {constraint.max_skew}"
            + (f", minDomains {constraint.min_domains}" if constraint.min_domains > 1 else "")
        )


def _repelling(pod: Pod, node: NodeState, cause: Cause, cluster: Cluster) -> Iterator[Pod]:
    """They may be anywhere in the node's zone, so the indexes find them."""
    nodes = cluster.nodes
    if cause is Cause.POD_ANTI_AFFINITY:
        for term in pod.spec.affinity.forbidden_pods:
            query = placement.pods_matching_all([term], cluster)
            near = nodes.topology(term.topology_key).around(node.bit)
            for holder in nodes.states(near & cluster.pod_counts.per_node(query).nonzero()):
                yield from filter(query.selects, holder.pods.values())
        return
    own_labels = placement.namespace_labels(pod, cluster)
    for (term, _, _), owners in cluster.forbidding_terms.selecting(pod, own_labels):
        near = nodes.topology(term.topology_key).around(node.bit)
        for holder in nodes.states(near & owners.nonzero()):
            yield from (p for p in holder.pods.values() if term in p.spec.affinity.forbidden_pods)


def _pods_in_the_way(engine: Engine, pod: Pod, node: NodeState, rule: str) -> Iterable[Pod]:
    """Asks the rule itself which pods it would need gone, so it works for users' rules too."""
    alone = Policy(tuple(p for p in engine.policy.predicates if p.name == rule), ())
    outranking = pod._replace(spec=pod.spec._replace(priority=MAX_PRIORITY))
    candidate = select_victims(Engine(engine.cluster, alone), outranking, node)
    return candidate.victims if candidate else ()


def _blocked_by(pods: Iterable[Pod]) -> Iterator[str]:
    if names := list(dict.fromkeys(pod.full_name for pod in islice(pods, NAMED_PODS + 1))):
        more = " and others" if len(names) > NAMED_PODS else ""
        yield f"blocked by {', '.join(names[:NAMED_PODS])}{more}"
