"""A node, reduced to what scheduling reads. Heartbeats leave the record equal."""

import sys
from typing import NamedTuple

from extender.model.fields import Json, each, flag, integer, nested, text, texts
from extender.model.frozen import EMPTY, FrozenMap, interner
from extender.model.meta import parse_meta
from extender.model.quantity import amounts, in_units
from extender.model.taints import Taint, parse_taint

POD_SLOTS = "pods"
"""The allocatable resource of which every pod takes one."""


class Node(NamedTuple):
    name: str
    labels: FrozenMap[str] = EMPTY
    annotations: FrozenMap[str] = EMPTY
    allocatable: FrozenMap[int] = EMPTY
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    conditions: FrozenMap[str] = EMPTY
    """Status by condition type."""
    images: FrozenMap[int] = EMPTY
    """Bytes by image name."""
    declared_features: frozenset[str] = frozenset()
    unreadable: bool = False
    capacity: FrozenMap[int] = EMPTY


_shared = interner()


def parse_node(raw: Json) -> Node:
    meta = parse_meta(raw)
    capacity, allocatable = nested(raw, "status", _resources)
    conditions = nested(raw, "status", each, "conditions", _condition)
    images = nested(raw, "status", each, "images", _image)
    return Node(
        name=sys.intern(meta.name),
        labels=meta.labels,
        annotations=meta.annotations,
        capacity=_shared(capacity),
        allocatable=_shared(allocatable),
        taints=nested(raw, "spec", each, "taints", parse_taint),
        unschedulable=nested(raw, "spec", flag, "unschedulable"),
        conditions=_shared(FrozenMap(conditions)),
        images=FrozenMap((sys.intern(name), size) for names, size in images for name in names),
        declared_features=_shared(frozenset(nested(raw, "status", texts, "declaredFeatures"))),
    )


def _resources(status: Json) -> tuple[FrozenMap[int], FrozenMap[int]]:
    """Capacity and allocatable. A node written by hand may list only one, which stands for both."""
    allocatable, capacity = (
        FrozenMap((name, in_units(name, nanos)) for name, nanos in amounts(status, field))
        for field in ("allocatable", "capacity")
    )
    return capacity or allocatable, capacity if status.get("allocatable") is None else allocatable


def _condition(raw: Json) -> tuple[str, str]:
    return text(raw, "type"), text(raw, "status")


def _image(raw: Json) -> tuple[tuple[str, ...], int]:
    return texts(raw, "names"), max(0, integer(raw, "sizeBytes"))
