"""What the volume controllers and provisioners would do with claims, done in the cache."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet, without
from extender.model.affinity import HOSTNAME
from extender.model.frozen import EMPTY
from extender.model.meta import Key
from extender.model.pod import Pod
from extender.model.selector import equal_to, matches
from extender.model.storage import Claim, Volume
from extender.rules.claims import claims_of
from extender.rules.predicates.volume_binding import match_volumes
from extender.whatif.answer import Caveat, Undermines

_NEW = "(new) "
"""Begins the name of a volume that we suppose to be provisioned."""
_ZONE = "topology.kubernetes.io/zone"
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


class Provisioner:
    """Gives waiting claims their volumes, and keeps count of the storage that those use up."""

    def __init__(self, cluster: Cluster, free_storage: Mapping[Key, int]) -> None:
        """`free_storage` has the bytes of each CSIStorageCapacity that states them."""
        self.cluster = cluster
        self._free = dict(free_storage)

    def consume_volumes(self, placed: Pod) -> None:
        """Give the claims that waited for this pod the volumes that they would get on its node."""
        cluster, node = self.cluster, self.cluster.nodes.slot(placed.node_name)
        waiting = {c.key: c for c in claims_of(placed, cluster) if not (c.bound or c.selected_node)}
        for claim, volume, nodes in list(match_volumes(list(waiting.values()), cluster)):
            if nodes & node.bit:
                _bind(cluster, waiting.pop(claim.key), volume)
        for claim in waiting.values():
            self._use_capacity(claim, node)
            if claim.access_modes & _MANY_NODES:
                _provision(cluster, claim)
            else:  # How far the new volume reaches is the driver's secret, but one node mounts it.
                cluster.claims.assign(claim.key, claim._replace(selected_node=node.name))

    def delete_ephemeral_claims(self, pod: Pod) -> list[Claim]:
        keys = [(pod.namespace, use.name) for use in pod.volumes.claims if use.ephemeral]
        return list(filter(None, (self.cluster.claims.assign(key, None) for key in keys)))

    def renew_ephemeral_claims(self, pod: Pod) -> None:
        """They go with an evicted pod, and its successor gets new ones."""
        for old in self.delete_ephemeral_claims(pod):
            create_claims(
                self.cluster, [old._replace(volume_name="", bound=False, selected_node="")]
            )

    def add_empty_disks(
        self, original: NodeState, own_keys: Collection[str], node_names: Sequence[str]
    ) -> None:
        """Give new nodes the capacity that the original had before it held any volumes."""
        cluster = self.cluster
        for key, capacity in list(cluster.capacities.records.items()):
            is_local = any(requirement.key in own_keys for requirement in capacity.nodes)
            if not is_local or not matches(capacity.nodes, original.node.labels):
                continue
            taken = sum(
                volume.size
                for volume in cluster.volumes.records.values()
                if volume.offering.storage_class == capacity.storage_class
                and any(matches(t.labels, original.node.labels) for t in volume.node_terms or ())
            )
            # A limit on one volume's size that is below the free space is the driver's own.
            is_fixed = key not in self._free or capacity.largest_volume < self._free[key]
            largest = capacity.largest_volume + (0 if is_fixed else taken)
            for name in node_names:
                copy = capacity._replace(nodes=equal_to({HOSTNAME: name}), largest_volume=largest)
                cluster.capacities.assign((name, "/".join(key)), copy)
                if key in self._free:
                    self._free[name, "/".join(key)] = self._free[key] + taken

    def _use_capacity(self, claim: Claim, node: NodeState) -> None:
        table = self.cluster.capacities
        for key, free in self._free.items():
            capacity = table.records[key]
            is_suitable = capacity.storage_class == claim.offering.storage_class
            if is_suitable and free >= claim.size and matches(capacity.nodes, node.node.labels):
                free = self._free[key] = free - claim.size
                table.assign(
                    key, capacity._replace(largest_volume=min(free, capacity.largest_volume))
                )
                return


def zone_caveats(pod: Pod, feasible: NodeSet, cluster: Cluster) -> Iterator[Caveat]:
    """A class that binds at once makes a volume in some zone, which the pod must then follow."""
    zones = cluster.nodes.topology(_ZONE)
    for claim in claims_of(pod, cluster):
        volume = cluster.volumes.get(claim.volume_name)
        if volume and volume.name.startswith(_NEW) and not claim.access_modes & _MANY_NODES:
            reach = cluster.nodes.matching_any(volume.node_terms) & zones.nodes
            if without(reach, zones.around(feasible)):
                yield Caveat(
                    f"StorageClass {claim.offering.storage_class} picks a new volume's zone before"
                    " the pod has a node, and not every zone has room for the pod.",
                    Undermines.A_YES,
                )


def _bind(cluster: Cluster, claim: Claim, volume: Volume) -> None:
    taken = volume._replace(claim=claim.key, claim_uid=claim.uid, available=False)
    cluster.volumes.assign(("", volume.name), taken)
    cluster.claims.assign(claim.key, claim._replace(volume_name=volume.name, bound=True))


def _provision(cluster: Cluster, claim: Claim) -> None:
    storage_class = cluster.storage_classes.get(claim.offering.storage_class)
    if not storage_class or not storage_class.provisions:
        return
    name = f"{_NEW}{claim.uid}"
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
