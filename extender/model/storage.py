"""Claims, volumes, storage classes and the CSI objects."""

from typing import NamedTuple

from extender.model.fields import Json, each, flag, integer, nested, optional, text, texts
from extender.model.frozen import FrozenMap
from extender.model.meta import Key, Meta, parse_meta
from extender.model.quantity import size
from extender.model.selector import (
    EVERYTHING,
    NOTHING,
    NodeTerm,
    Requirement,
    Selector,
    label_selector,
    node_terms,
)
from extender.model.volumes import Disk, parse_disks

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"
BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
DEFAULT_CLASS_MARKS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class Offering(NamedTuple):
    """What a volume must have in common with a claim."""

    storage_class: str
    volume_mode: str
    attributes_class: str


class Claim(NamedTuple):
    key: Key
    uid: str
    offering: Offering
    access_modes: frozenset[str]
    size: int
    selector: Selector
    volume_name: str
    bound: bool
    lost: bool
    terminating: bool
    controller_uid: str
    selected_node: str


class Volume(NamedTuple):
    name: str
    labels: FrozenMap[str]
    offering: Offering
    access_modes: frozenset[str]
    size: int
    node_terms: tuple[NodeTerm, ...] | None
    claim: Key | None
    claim_uid: str
    available: bool
    terminating: bool
    csi: tuple[str, str] | None
    """Driver and handle."""
    disks: tuple[Disk, ...]


class StorageClass(NamedTuple):
    provisioner: str
    waits_for_consumer: bool
    allowed_topologies: tuple[NodeTerm, ...] | None

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", "kubernetes.io/no-provisioner")


class CsiNode(NamedTuple):
    limits: FrozenMap[int]
    """The most volumes that each driver can attach. Unlimited drivers are left out."""
    migrated: frozenset[str]
    """The in-tree provisioners whose volumes a CSI driver mounts on this node."""
    drivers: frozenset[str]


class CsiDriver(NamedTuple):
    reports_capacity: bool
    must_be_installed: bool
    """Pods that use it wait for a node whose CSINode lists it."""


class StorageCapacity(NamedTuple):
    storage_class: str
    nodes: Selector
    largest_volume: int


class Attachment(NamedTuple):
    node_name: str
    driver: str
    volume_name: str


def parse_claim(raw: Json) -> Claim:
    meta = parse_meta(raw)
    volume_name = nested(raw, "spec", text, "volumeName")
    selector = nested(raw, "spec", label_selector, "selector")
    return Claim(
        key=(meta.namespace, meta.name),
        uid=meta.uid,
        offering=nested(raw, "spec", _offering, meta),
        access_modes=frozenset(nested(raw, "spec", texts, "accessModes")),
        size=nested(raw, "spec", nested, "resources", nested, "requests", size, "storage"),
        selector=EVERYTHING if selector == NOTHING else selector,
        volume_name=volume_name,
        bound=bool(volume_name) and BIND_COMPLETED in meta.annotations,
        lost=nested(raw, "status", text, "phase") == "Lost",
        terminating=meta.terminating,
        controller_uid=meta.controller.uid if meta.controller else "",
        selected_node=meta.annotations.get(SELECTED_NODE, ""),
    )


def parse_volume(raw: Json) -> Volume:
    meta = parse_meta(raw)
    return Volume(
        name=meta.name,
        labels=meta.labels,
        offering=nested(raw, "spec", _offering, meta),
        access_modes=frozenset(nested(raw, "spec", texts, "accessModes")),
        size=nested(raw, "spec", nested, "capacity", size, "storage"),
        node_terms=nested(raw, "spec", nested, "nodeAffinity", node_terms, "required"),
        claim=nested(raw, "spec", optional, "claimRef", _pair, "namespace", "name"),
        claim_uid=nested(raw, "spec", nested, "claimRef", text, "uid"),
        available=nested(raw, "status", text, "phase") == "Available",
        terminating=meta.terminating,
        csi=nested(raw, "spec", optional, "csi", _pair, "driver", "volumeHandle"),
        disks=nested(raw, "spec", parse_disks),
    )


def _pair(raw: Json, first: str, second: str) -> tuple[str, str]:
    return text(raw, first), text(raw, second)


def _offering(spec: Json, meta: Meta) -> Offering:
    return Offering(
        meta.annotations.get(BETA_CLASS, text(spec, "storageClassName")),
        text(spec, "volumeMode") or "Filesystem",
        text(spec, "volumeAttributesClassName"),
    )


def parse_storage_class(raw: Json) -> StorageClass:
    return StorageClass(
        provisioner=text(raw, "provisioner"),
        waits_for_consumer=text(raw, "volumeBindingMode") == "WaitForFirstConsumer",
        allowed_topologies=each(raw, "allowedTopologies", _topology_term) or None,
    )


def _topology_term(raw: Json) -> NodeTerm:
    def requirement(item: Json) -> Requirement:
        return Requirement(text(item, "key"), "In", frozenset(texts(item, "values")))

    return NodeTerm(each(raw, "matchLabelExpressions", requirement) or NOTHING)


def parse_csi_node(raw: Json) -> CsiNode:
    def limit(driver: Json) -> tuple[str, int] | None:
        count = nested(driver, "allocatable", integer, "count")
        stated = (driver.get("allocatable") or {}).get("count") is not None
        return (text(driver, "name"), count) if stated else None

    return CsiNode(
        FrozenMap(filter(None, nested(raw, "spec", each, "drivers", limit))),
        frozenset(parse_meta(raw).annotations.get(MIGRATED_PLUGINS, "").split(",")),
        frozenset(nested(raw, "spec", each, "drivers", text, "name")),
    )


def parse_csi_driver(raw: Json) -> CsiDriver:
    return CsiDriver(
        reports_capacity=nested(raw, "spec", flag, "storageCapacity"),
        must_be_installed=nested(raw, "spec", flag, "preventPodSchedulingIfMissing"),
    )


def parse_storage_capacity(raw: Json) -> StorageCapacity:
    stated = "capacity" if raw.get("maximumVolumeSize") is None else "maximumVolumeSize"
    return StorageCapacity(
        text(raw, "storageClassName"), label_selector(raw, "nodeTopology"), size(raw, stated)
    )


def parse_attachment(raw: Json) -> Attachment:
    return Attachment(
        node_name=nested(raw, "spec", text, "nodeName"),
        driver=nested(raw, "spec", text, "attacher"),
        volume_name=nested(raw, "spec", nested, "source", text, "persistentVolumeName"),
    )
