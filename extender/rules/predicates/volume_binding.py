"""CheckVolumeBinding: bound volumes must reach the node; unbound claims must be satisfiable."""

from collections.abc import Iterator

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet, union, without
from extender.cache.numbers import ZERO, NodeNumbers, tally
from extender.model.meta import Key
from extender.model.pod import Pod
from extender.model.selector import NodeTerm, matches
from extender.model.storage import Claim, Volume
from extender.rules.claims import STORAGE_KINDS, VolumePredicate, claims_of
from extender.rules.contract import Rejections, first_reasons
from extender.rules.in_tree import PLUGINS, migrated_terms
from extender.rules.reasons import Cause, Reason

REASON_AFFINITY = Reason(
    "node(s) didn't match PersistentVolume's node affinity", Cause.VOLUME_LOCATION
)
REASON_NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
REASON_NO_SPACE = "node(s) did not have enough free storage"
REASON_VOLUME_GONE = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
REASON_UNBOUND = "pod has unbound immediate PersistentVolumeClaims"


class VolumeBinding(VolumePredicate):
    kinds = STORAGE_KINDS | {"CSIDriver", "CSINode", "CSIStorageCapacity"}

    def refuse(self, pod: Pod, cluster: Cluster) -> str | None:
        if reason := super().refuse(pod, cluster):
            return reason
        ready = all(claim.bound or _waits(claim, cluster) for claim in claims_of(pod, cluster))
        return None if ready else REASON_UNBOUND

    def reject(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> Rejections:
        if not pod.volumes.claims:
            return {}
        claims = claims_of(pod, cluster)
        bound = first_reasons(nodes, _check_bound([c for c in claims if c.bound], cluster))
        unbound = first_reasons(nodes, _check_unbound([c for c in claims if not c.bound], cluster))
        return bound | unbound


def match_volumes(claims: list[Claim], cluster: Cluster) -> Iterator[tuple[Claim, Volume, NodeSet]]:
    """On which nodes each claim would take which existing volume: the smallest that is left."""
    taken: dict[str, NodeSet] = {}
    for claim in sorted(claims, key=lambda claim: claim.size):
        unserved = cluster.nodes.present
        for volume in _suitable_volumes(claim, cluster):
            reach = _reach(volume, cluster)
            if volume.claim:  # Where a claim's own volume cannot go, no other will do.
                unserved &= reach
            served = without(unserved & reach, taken.get(volume.name, 0))
            if served:
                taken[volume.name] = taken.get(volume.name, 0) | served
                unserved ^= served
                yield claim, volume, served
            if not unserved:
                break


def _waits(claim: Claim, cluster: Cluster) -> bool:
    storage_class = cluster.storage_classes.get(claim.offering.storage_class)
    return bool(storage_class and storage_class.waits_for_consumer and not claim.volume_name)


def _reach(volume: Volume, cluster: Cluster) -> NodeSet:
    terms = volume.node_terms
    # Like kube-scheduler, this sees the node's labels but not its name.
    return cluster.nodes.matching_any(terms and tuple(NodeTerm(term.labels) for term in terms))


def _reach_when_bound(volume: Volume, cluster: Cluster) -> NodeSet:
    reach = _reach(volume, cluster)
    plugin = PLUGINS.get(volume.disks[0].kind) if volume.disks else None
    if not plugin or not plugin.zone_label:
        return reach

    def have_migrated(states: list[NodeState]) -> list[int]:
        csi_nodes = (cluster.csi_nodes.get(state.name) for state in states)
        return [bool(found and plugin.provisioner in found.migrated) for found in csi_nodes]

    everyone = cluster.nodes.present
    migrated = cluster.equivalence.numbers(plugin, everyone, have_migrated).nonzero()
    translated = cluster.nodes.matching_any(migrated_terms(volume, plugin))
    return without(reach, migrated) | translated & migrated


def _check_bound(claims: list[Claim], cluster: Cluster) -> Iterator[tuple[str, NodeSet]]:
    everyone = cluster.nodes.present
    for claim in claims:
        if volume := cluster.volumes.get(claim.volume_name):
            yield REASON_AFFINITY, without(everyone, _reach_when_bound(volume, cluster))
        else:
            yield REASON_VOLUME_GONE, everyone


def _check_unbound(claims: list[Claim], cluster: Cluster) -> Iterator[tuple[str, NodeSet]]:
    everyone = cluster.nodes.present
    pinned = [claim for claim in claims if claim.selected_node]
    free = sorted((c for c in claims if not c.selected_node), key=lambda claim: claim.size)
    for claim in pinned:
        yield REASON_NO_VOLUME, without(everyone, cluster.nodes.bit(claim.selected_node))
    # Counted, because kube-scheduler wants a volume for each mount of the same claim.
    matched: dict[Key, NodeNumbers] = {}
    for claim, _, served in match_volumes(free, cluster):
        tally(matched, claim.key, served, 1)
    for claim in pinned + free:
        served = matched.get(claim.key, ZERO).at_least(claims.count(claim), everyone)
        for reason, able in _provisioning(claim, cluster):
            yield reason, without(everyone, served | able)


def _provisioning(claim: Claim, cluster: Cluster) -> Iterator[tuple[str, NodeSet]]:
    """Each condition for making a new volume, and the nodes that meet it."""
    class_name = claim.offering.storage_class
    storage_class = cluster.storage_classes.get(class_name)
    if not storage_class or not storage_class.provisions:
        yield REASON_NO_VOLUME, 0
        return
    yield REASON_NO_VOLUME, cluster.nodes.matching_any(storage_class.allowed_topologies)
    driver = cluster.csi_drivers.get(storage_class.provisioner)
    if claim.size and driver and driver.reports_capacity:
        roomy = (c for c in cluster.capacities.group(class_name) if c.largest_volume >= claim.size)
        yield REASON_NO_SPACE, union(cluster.nodes.matching(capacity.nodes) for capacity in roomy)


def _suitable_volumes(claim: Claim, cluster: Cluster) -> list[Volume]:
    def suits(volume: Volume) -> bool:
        return (
            volume.offering == claim.offering
            and volume.size >= claim.size
            and not volume.terminating
        )

    named = filter(suits, cluster.volumes.group(claim.key))
    own = [volume for volume in named if volume.claim_uid in ("", claim.uid)]
    unclaimed = [
        volume
        for volume in filter(suits, cluster.volumes.group(claim.offering))
        if volume.available
        and claim.access_modes <= volume.access_modes
        and matches(claim.selector, volume.labels)
    ]
    return own[:1] + sorted(unclaimed, key=lambda volume: (volume.size, volume.name))
