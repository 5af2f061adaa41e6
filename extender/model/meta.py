"""The metadata that every object has."""

import sys
from typing import NamedTuple

from extender.model.fields import FieldError, Json, each, flag, nested, text, text_map
from extender.model.frozen import FrozenMap

# A copy of the whole manifest: large, and it may hold secrets from the pod's environment.
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
"""A pattern for one part of a dotted name."""

Key = tuple[str, str]
"""Namespace and name. The namespace is empty for cluster-wide kinds."""


class Owner(NamedTuple):
    api_version: str
    kind: str
    name: str
    uid: str


class Meta(NamedTuple):
    name: str
    namespace: str
    uid: str
    labels: FrozenMap[str]
    annotations: FrozenMap[str]
    controller: Owner | None
    terminating: bool


class Identity(NamedTuple):
    name: str
    namespace: str
    uid: str


def parse_identity(raw: Json) -> Identity:
    """Read only what names an object, which works even when the rest of it is unreadable."""
    return nested(raw, "metadata", _identity)


def uid_or_name(uid: str, namespace: str, name: str) -> str:
    """Objects written by hand have no UID, so their name stands in."""
    return uid or f"{namespace}/{name}"


def parse_meta(raw: Json) -> Meta:
    return nested(raw, "metadata", _meta)


def _identity(metadata: Json) -> Identity:
    name = text(metadata, "name")
    if not name:
        raise FieldError("is required", "name")
    namespace = sys.intern(text(metadata, "namespace") or "default")
    return Identity(name, namespace, uid_or_name(text(metadata, "uid"), namespace, name))


def _meta(metadata: Json) -> Meta:
    return Meta(
        *_identity(metadata),
        text_map(metadata, "labels"),
        text_map(metadata, "annotations", without=LAST_APPLIED),
        next(filter(None, each(metadata, "ownerReferences", _controller)), None),
        bool(text(metadata, "deletionTimestamp")),
    )


def _controller(reference: Json) -> Owner | None:
    if not flag(reference, "controller"):
        return None
    return Owner(*[sys.intern(text(reference, k)) for k in ("apiVersion", "kind", "name", "uid")])
