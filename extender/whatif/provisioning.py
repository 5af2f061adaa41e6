"""What the volume controllers and provisioners would do with claims, done in the cache."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.model.frozen import EMPTY
from extender.model.pod import Pod
from extender.model.storage import Claim, Volume
from extender.rules.claims import claims_of
from extender.rules.predicates.volume_binding import match_volumes

_MANY_NODES = frozenset(["ReadWriteMany", "ReadOnlyMany"])


def create_claims(cluster: Cluster, claims: Iterable[Claim]) -> None:
    """Add those that do not exist, and bind the ones that do not wait for a pod."""
    for claim in claims:
        if claim.key in cluster.claims.records:
            continue
        cluster.claims.assign(claim.key, claim)
        storage_class = cluster.storage_classes.get(claim.offering.storage_class)
        if claim.volume_name:
            named = cluster.volumes.get(claim.volume_name)
            if named and named.claim in (None, claim.key):
                _bind(cluster, claim, named)
        elif storage_class and storage_class.waits_for_consumer:
            continue
        elif match := next(match_volumes([claim], cluster), None):
            _bind(cluster, claim, match[1])
        else:
            _provision(cluster, claim)


def consume_volumes(cluster: Cluster, pod: Pod, node: NodeState) -> None:
    """Give the claims that waited for this pod the volumes that they would get on its node."""
    waiting = {c.key: c for c in claims_of(pod, cluster) if not c.bound and not c.selected_node}
    for claim, volume, nodes in list(match_volumes(list(waiting.values()), cluster)):
        if nodes & node.bit:
            _bind(cluster, waiting.pop(claim.key), volume)
    for claim in waiting.values():
        if claim.access_modes & _MANY_NODES:
            _provision(cluster, claim)
        else:  # How far the new volume would reach is the driver's secret, but one node mounts it.
            cluster.claims.assign(claim.key, claim._replace(selected_node=node.name))


def renew_ephemeral_claims(cluster: Cluster, pod: Pod) -> None:
    """They go with an evicted pod, and its successor gets new ones."""
    for use in pod.volumes.claims:
        if use.ephemeral and (old := cluster.claims.assign((pod.namespace, use.name), None)):
            create_claims(cluster, [old._replace(volume_name="", bound=False, selected_node="")])


@contextmanager
def storage_restored(cluster: Cluster) -> Iterator[None]:
    """Undo what a block does to claims and volumes."""
    kinds = ("PersistentVolumeClaim", "PersistentVolume")
    saved = {kind: cluster.tables[kind].records.copy() for kind in kinds}
    try:
        yield
    finally:
        for kind, records in saved.items():
            for key in records.keys() | cluster.tables[kind].records.keys():
                cluster.set_record(kind, key, records.get(key))


def _bind(cluster: Cluster, claim: Claim, volume: Volume) -> None:
    taken = volume._replace(claim=claim.key, claim_uid=claim.uid, available=False)
    cluster.volumes.assign(("", volume.name), taken)
    cluster.claims.assign(claim.key, claim._replace(volume_name=volume.name, bound=True))


def _provision(cluster: Cluster, claim: Claim) -> None:
    storage_class = cluster.storage_classes.get(claim.offering.storage_class)
    if not storage_class or not storage_class.provisions:
        return
    name = f"pvc-{claim.uid}"
    volume = Volume(
        name=name,
        labels=EMPTY,
        offering=claim.offering,
        access_modes=claim.access_modes,
        size=claim.size,
        node_terms=storage_class.allowed_topologies,
        claim=None,
        claim_uid="",
        available=True,
        terminating=False,
        csi=(storage_class.provisioner, name),
        disks=(),
    )
    _bind(cluster, claim, volume)
