"""The volumes that a pod mounts."""

from typing import NamedTuple

from extender.model.fields import Json, each, flag, nested, text, texts
from extender.model.quantity import size

EBS = "awsElasticBlockStore"
GCE_PD = "gcePersistentDisk"
AZURE_DISK = "azureDisk"
CINDER = "cinder"
PORTWORX = "portworxVolume"
ISCSI = "iscsi"
RBD = "rbd"

_ID_FIELDS = {
    EBS: "volumeID",
    GCE_PD: "pdName",
    AZURE_DISK: "diskName",
    CINDER: "volumeID",
    PORTWORX: "volumeID",
    ISCSI: "iqn",
    RBD: "image",
}


class Disk(NamedTuple):
    """An in-tree volume source."""

    kind: str
    id: str
    read_only: bool


class ClaimUse(NamedTuple):
    name: str
    ephemeral: bool


class Volumes(NamedTuple):
    claims: tuple[ClaimUse, ...] = ()
    disks: tuple[Disk, ...] = ()
    empty_dir_bytes: int = 0
    """The size limits of emptyDir volumes that are backed by the node's disk."""
    images: tuple[str, ...] = ()


NO_VOLUMES = Volumes()


def parse_volumes(spec: Json, pod_name: str) -> Volumes:
    volumes = [one for one in each(spec, "volumes", _volume, pod_name) if one != NO_VOLUMES]
    if not volumes:
        return NO_VOLUMES
    return Volumes(
        tuple(claim for volume in volumes for claim in volume.claims),
        tuple(disk for volume in volumes for disk in volume.disks),
        sum(volume.empty_dir_bytes for volume in volumes),
        tuple(image for volume in volumes for image in volume.images),
    )


def _volume(raw: Json, pod_name: str) -> Volumes:
    if raw.get("persistentVolumeClaim") is not None:
        name = nested(raw, "persistentVolumeClaim", text, "claimName")
        return Volumes(claims=(ClaimUse(name, ephemeral=False),))
    if raw.get("ephemeral") is not None:
        return Volumes(claims=(ClaimUse(f"{pod_name}-{text(raw, 'name')}", ephemeral=True),))
    if raw.get("emptyDir") is not None:
        return Volumes(empty_dir_bytes=nested(raw, "emptyDir", _disk_backed_limit))
    if raw.get("image") is not None:
        return Volumes(images=(nested(raw, "image", text, "reference"),))
    return Volumes(disks=parse_disks(raw))


def _disk_backed_limit(empty_dir: Json) -> int:
    return 0 if text(empty_dir, "medium") else size(empty_dir, "sizeLimit")


def parse_disks(source: Json) -> tuple[Disk, ...]:
    """Read the disk behind a pod's volume or a PersistentVolume."""
    for kind in source:
        if kind in _ID_FIELDS and source[kind] is not None:
            return nested(source, kind, _disks, kind)
    return ()


def _disks(raw: Json, kind: str) -> tuple[Disk, ...]:
    names = [text(raw, _ID_FIELDS[kind])]
    if kind == RBD:
        # Two images are the same if any monitor is shared, so each monitor names the image once.
        pool = text(raw, "pool") or "rbd"
        names = [f"{monitor} {pool} {names[0]}" for monitor in texts(raw, "monitors")]
    return tuple(Disk(kind, name, flag(raw, "readOnly")) for name in names)
