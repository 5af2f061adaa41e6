"""Reads a snapshot's pods quickly: of a replica, only what sets it apart from an earlier one.

Two pods are alike if the fields that `KINDS` declares are the same text, but for those below.
"""

import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Annotated, Any

import msgspec
import orjson

from extender.feed.kinds import KINDS
from extender.feed.shapes import Shape, keep
from extender.model.fields import Json, text_map
from extender.model.meta import LAST_APPLIED, uid_or_name
from extender.model.pod import NOT_STARTED, Pod, parse_pod
from extender.model.receipt import as_given
from extender.model.releases import Release

MAX_TEMPLATES = 256

_Time = Annotated[datetime, msgspec.Meta(tz=True)]
_OWN_FIELDS = {
    "metadata": {"name": str, "uid": str, "annotations": dict, "creationTimestamp": _Time},
    # Volumes' names are dropped, since each pod's token volume has a random one.
    "spec": {"nodeName": str, "volumes": {"name": None}},
    "status": {"startTime": _Time},
}


def _struct(fields: Mapping[str, Shape], own: Mapping[str, Any]) -> Any:
    members: list[tuple[str, Any, Any]] = []
    for key, shape in fields.items():
        if isinstance(shape, Mapping):
            part = _struct(shape, own.get(key, {}))
            members.append((key, part | list[part] | None, None))  # type: ignore[valid-type]
        elif key not in own:
            members.append((key, msgspec.Raw, None))
        elif own[key]:
            members.append((key, own[key] | None, None))
    return msgspec.defstruct("Part", members, omit_defaults=True, gc=False)


class ReplicaReader:
    """`may_skim` says whether a pod and its replicas may be read here."""

    def __init__(self, may_skim: Callable[[Json], bool]) -> None:
        fields = {**KINDS["Pod"].fields, **keep("apiVersion kind")}
        self._decode = msgspec.json.Decoder(_struct(fields, _OWN_FIELDS)).decode
        self._may_skim = may_skim
        self._templates: dict[tuple[bytes, bool, Release], Pod | None] = {}

    def read(self, text: msgspec.Raw, release: Release) -> Pod | None:
        """What `parse_pod` would give. None for another kind, or for anything unusual."""
        try:
            return self._read(text, release)
        except (msgspec.MsgspecError, ValueError, AttributeError, RecursionError):
            return None  # The usual reader will take it, or say what is wrong.

    def _read(self, text: msgspec.Raw, release: Release) -> Pod | None:
        parts = self._decode(text)
        meta, spec, status = parts.metadata, parts.spec, parts.status
        if not (status and spec.containers and meta.name):
            return None
        name, uid, notes, created = meta.name, meta.uid, meta.annotations, meta.creationTimestamp
        node_name, started = spec.nodeName or "", status.startTime
        meta.name = meta.uid = meta.annotations = meta.creationTimestamp = None
        spec.nodeName = status.startTime = None
        key = msgspec.json.encode(parts), bool(node_name), release
        if key not in self._templates:
            if len(self._templates) >= MAX_TEMPLATES:
                self._templates.clear()
            self._templates[key] = self._template(orjson.loads(memoryview(text)), release)
        if not (template := self._templates[key]):
            return None
        uid = uid_or_name(uid, template.namespace, name)
        annotations = text_map({"annotations": notes}, "annotations", without=LAST_APPLIED)
        return template._replace(
            name=name,
            uid=uid,
            annotations=as_given(uid, annotations) if node_name else annotations,
            node_name=sys.intern(node_name),
            started=started.timestamp() if started else NOT_STARTED,
            created=created.timestamp() if created else 0.0,
        )

    def _template(self, obj: Json, release: Release) -> Pod | None:
        if (obj.get("apiVersion"), obj.get("kind")) != ("v1", "Pod") or not self._may_skim(obj):
            return None
        pod = parse_pod(obj, release)
        # An ephemeral volume's claim is named after its pod.
        return None if any(claim.ephemeral for claim in pod.volumes.claims) else pod
