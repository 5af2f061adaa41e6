"""What kube-scheduler itself must be allowed. Lacking one watch, it never starts to schedule."""

from collections.abc import Collection

from extender.install.doctor.access import Right
from extender.model.releases import Release

_DEVICES = "resource.k8s.io"
_WATCHED = {
    "": "nodes pods namespaces services replicationcontrollers persistentvolumes "
    "persistentvolumeclaims",
    "apps": "replicasets statefulsets",
    "policy": "poddisruptionbudgets",
    "storage.k8s.io": "storageclasses csinodes csidrivers csistoragecapacities",
}
_WRITES = (
    Right("patch", "pods", subresource="status"),
    Right("create", "events", "events.k8s.io"),
    Right("update", "persistentvolumes"),
    Right("update", "persistentvolumeclaims"),
)


def scheduler_rights(
    release: Release, gates: Collection[str], lease: tuple[str, str] | None, *, preempts: bool
) -> list[Right]:
    """`gates` are those that its flags turn on. `lease` is a namespace and a name."""
    watched = [(name, group) for group, names in _WATCHED.items() for name in names.split()]
    writes = [*_WRITES, *([Right("delete", "pods")] if preempts else [])]
    if release.watches_volume_attachments:
        watched.append(("volumeattachments", "storage.k8s.io"))
    if release.allocates_devices:
        watched += [(n, _DEVICES) for n in ("deviceclasses", "resourceclaims", "resourceslices")]
        writes += [Right("update", "resourceclaims", _DEVICES, part) for part in ("", "status")]
    if release.serves_device_classes_by_name or "DRAExtendedResource" in gates:
        writes += [Right(verb, "resourceclaims", _DEVICES) for verb in ("create", "delete")]
    if release.guards_claim_binding:
        writes.append(Right("update", "resourceclaims", _DEVICES, "binding"))
    if release.watches_device_taint_rules or {"DRADeviceTaints", "DRADeviceTaintRules"} & {*gates}:
        watched.append(("devicetaintrules", _DEVICES))
    if "GenericWorkload" in gates:
        watched.append((release.gang_resource, "scheduling.k8s.io"))
    if lease:
        namespace, name = lease
        anywhere_in = Right("create", "leases", "coordination.k8s.io", namespace=namespace)
        writes += [
            anywhere_in,
            *(anywhere_in._replace(verb=v, name=name) for v in ("get", "update")),
        ]
    return [*(Right(verb, *each) for each in watched for verb in ("list", "watch")), *writes]
