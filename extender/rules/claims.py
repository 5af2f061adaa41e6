"""A pod's claims on volumes and devices, which the scheduler binds before the pod."""

from abc import ABC

from extender.cache.cluster import Cluster
from extender.model.devices import DEVICE_CLASS_PREFIX
from extender.model.pod import Pod
from extender.model.storage import Claim
from extender.rules.contract import Predicate

STORAGE_KINDS = frozenset(["PersistentVolumeClaim", "PersistentVolume", "StorageClass"])


def claims_of(pod: Pod, cluster: Cluster) -> list[Claim]:
    """Those of the pod's claims that exist. As in kube-scheduler, each mount counts."""
    claims = (cluster.claims.get(use.name, pod.namespace) for use in pod.volumes.claims)
    return list(filter(None, claims))


def served_by_device_classes(pod: Pod, cluster: Cluster) -> list[str]:
    """The pod's extended resources for which the scheduler can claim devices."""
    classes = cluster.tables["DeviceClass"].records
    if not classes:
        return []
    served = {device_class.extended_resource for device_class in classes.values()}
    if cluster.release.serves_device_classes_by_name:
        served.update(f"{DEVICE_CLASS_PREFIX}{name}" for _, name in classes)
    return [name for name, amount in pod.requests.items() if amount and name in served]


def needs_devices(pod: Pod, cluster: Cluster) -> bool:
    return pod.spec.claims_devices or bool(served_by_device_classes(pod, cluster))


def needs_scheduler(pod: Pod, cluster: Cluster) -> bool:
    """Whether plugins that stay on in the scheduler must see the pod before it is bound."""
    return bool(pod.spec.required_features) or awaits_provisioning(pod, cluster)


def awaits_provisioning(pod: Pod, cluster: Cluster) -> bool:
    """Whether the scheduler may tie a volume or a device to the chosen node before it binds."""
    if needs_devices(pod, cluster):
        return True
    claims = (cluster.claims.get(use.name, pod.namespace) for use in pod.volumes.claims)
    return not all(claim and claim.bound for claim in claims)


class VolumePredicate(Predicate, ABC):
    """A rule that cannot judge any node for a pod whose claims are unusable."""

    kinds = STORAGE_KINDS

    def refuse(self, pod: Pod, cluster: Cluster) -> str | None:
        uses = [(use, cluster.claims.get(use.name, pod.namespace)) for use in pod.volumes.claims]
        for use, claim in uses:
            if not claim and not use.ephemeral:
                return f'persistentvolumeclaim "{use.name}" not found'
        for use, claim in uses:
            subject = f'persistentvolumeclaim "{use.name}"'
            if not claim:
                return f"waiting for ephemeral volume controller to create the {subject}"
            if claim.lost:
                return f'{subject} bound to non-existent persistentvolume "{claim.volume_name}"'
            if claim.terminating:
                return f"{subject} is being deleted"
            if use.ephemeral and claim.controller_uid != pod.uid:
                return (
                    f"PVC {pod.namespace}/{use.name} was not created for pod {pod.full_name}"
                    " (pod is not owner)"
                )
        return None
