"""A workload as a cluster has it, and what `kubectl apply` would make of it.

A snapshot holds no secrets, so a template is kept in two parts. What bears on scheduling is kept as
it is, and can be merged. The rest, such as the environment, can only cause a rollout. For that a
short digest is enough, which gives away no more than a pod's pod-template-hash label does.
"""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any, NamedTuple, cast

import orjson

from extender.feed.kinds import KINDS
from extender.feed.shapes import Shape, cut, keep
from extender.model.fields import FieldError, Json, each, integer, nested, section, text, texts
from extender.model.meta import LAST_APPLIED, parse_meta
from extender.model.quantity import parse_quantity

_REDACTED = "redacted"
_POD = cast(Mapping[str, Mapping[str, Any]], KINDS["Pod"].fields)
_CONTAINER_LISTS = ("containers", "initContainers")
_CONTAINER = _POD["spec"]["containers"] | keep(ports=keep("containerPort hostPort hostIP protocol"))
_POD_SPEC: dict[str, Shape] = {
    **_POD["spec"],
    **keep(
        "priorityClassName runtimeClassName hostNetwork tolerations resourceClaims",
        containers=_CONTAINER,
        initContainers=_CONTAINER,
    ),
}
_TEMPLATE = keep(
    metadata=keep("labels", annotations=_POD["metadata"]["annotations"]), spec=_POD_SPEC
)
_SPEC = keep(
    """replicas selector strategy updateStrategy paused podManagementPolicy ordinals parallelism
    completions completionMode suspend""",
    template=_TEMPLATE,
    volumeClaimTemplates=keep("spec", metadata=keep("name")),
)
_STATUS = keep("updateRevision succeeded", conditions=keep("type status"))

# The lists that kubectl merges item by item, and the field that tells their items apart.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "volumes": "name",
    "schedulingGates": "name",
    "resourceClaims": "name",
    "ports": "containerPort",
    "topologySpreadConstraints": "topologyKey",
}
# What the API server writes into a template that says nothing.
_DEFAULTS = {
    "apiVersion": "v1",
    "defaultMode": 0o644,
    "dnsPolicy": "ClusterFirst",
    "expirationSeconds": 3600,
    "failureThreshold": 3,
    "path": "/",
    "periodSeconds": 10,
    "protocol": "TCP",
    "restartPolicy": "Always",
    "scheme": "HTTP",
    "successThreshold": 1,
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "timeoutSeconds": 1,
    "volumeMode": "Filesystem",
}
_QUANTITY_LISTS = ("requests", "limits", "overhead")
_QUANTITIES = ("sizeLimit", "divisor")


class LiveWorkload(NamedTuple):
    uid: str
    spec: Json
    last_applied: Json
    """The spec that kubectl last applied. Empty if another tool made the workload."""
    digests: tuple[str, ...]
    """Of the templates whose other fields would change nothing."""
    revision: str
    """The hash in the labels of the pods that are up to date. Empty if it is not known."""
    succeeded: int
    finished: bool

    @classmethod
    def of(cls, obj: Json, revision: str) -> "LiveWorkload | None":
        """None for an object without a template, such as an older snapshot holds."""
        obj = obj if _REDACTED in obj else redact(obj)
        if not nested(obj, "spec", section, "template"):
            return None
        conditions = nested(obj, "status", each, "conditions", dict)
        return cls(
            parse_meta(obj).uid,
            obj["spec"],
            nested(obj, _REDACTED, section, "lastApplied"),
            nested(obj, _REDACTED, texts, "digests"),
            revision,
            nested(obj, "status", integer, "succeeded"),
            any({"type": end, "status": "True"} in conditions for end in ("Complete", "Failed")),
        )

    def merged(self, spec: Json) -> Json:
        """What a manifest omits keeps its live value, unless kubectl itself applied that."""
        return cast(Json, _merge(self.spec, self.last_applied, spec))

    def is_unchanged_by(self, spec: Json) -> bool:
        """Whether applying this spec leaves the template as it is."""
        try:
            before, after = (
                _cut(one, keep(template=_TEMPLATE)) for one in (self.spec, self.merged(spec))
            )
            return _plain(before) == _plain(after) and _digest(_rest(spec)) in self.digests
        except FieldError:
            return False  # Expanding the manifest will report the mistake, with its place.

    def pods_to_run(self, at_once: int) -> int:
        """For a Job: it does not run again what has succeeded."""
        if completions := integer(self.spec, "completions"):
            at_once = max(0, min(at_once, completions - self.succeeded))
        return 0 if self.finished else at_once


def redact(obj: Json, keep_annotation: str = "") -> Json:
    metadata = keep("name namespace uid ownerReferences", annotations=keep(keep_annotation))
    if obj["kind"] in ("ReplicaSet", "Job") and parse_meta(obj).controller:
        return _cut(obj, keep(metadata=metadata))  # These are many, and nobody applies them.
    applied = _last_applied(obj)
    live_rest, applied_rest = _rest(section(obj, "spec")), _rest(applied)
    unchanging = [applied_rest] if applied and _is_within(applied_rest, live_rest) else []
    return _cut(obj, keep(metadata=metadata, spec=_SPEC, status=_STATUS)) | {
        _REDACTED: {
            "lastApplied": _cut(applied, _SPEC),
            "digests": sorted({_digest(rest) for rest in (live_rest, *unchanging)}),
        }
    }


def _cut(value: Json, shape: Shape) -> Json:
    try:
        return cast(Json, cut(value, shape))
    except (AttributeError, TypeError):
        raise FieldError("has a field of the wrong type", "spec") from None


def _last_applied(obj: Json) -> Json:
    try:
        applied = orjson.loads(nested(obj, "metadata", nested, "annotations", text, LAST_APPLIED))
    except orjson.JSONDecodeError:
        return {}
    return section(applied, "spec") if isinstance(applied, dict) else {}


def _merge(live: Any, applied: Any, wanted: Any, name: str = "") -> Any:
    if isinstance(live, dict) and isinstance(wanted, dict):
        applied = applied if isinstance(applied, dict) else {}
        omitted = {k: value for k, value in live.items() if k not in wanted and k not in applied}
        return {k: _merge(live.get(k), applied.get(k), wanted[k], k) for k in wanted} | omitted
    if not (key := _MERGE_KEYS.get(name)) or not (_holds_objects(live) and _holds_objects(wanted)):
        return wanted
    live, applied = _by(key, live), _by(key, applied if _holds_objects(applied) else [])
    others = [live[k] for k in sorted(live.keys() - applied.keys() - _by(key, wanted).keys())]
    if name == "volumes":  # A volume has one source, so the manifest's replaces the live one.
        return [*wanted, *others]
    keys = [repr(item.get(key)) for item in wanted]
    return [*map(_merge, map(live.get, keys), map(applied.get, keys), wanted), *others]


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _by(key: str, items: list[Json]) -> dict[str, Json]:
    return {repr(item.get(key)): item for item in items}


def _rest(spec: Json) -> Any:
    """The part of the template that is not kept as it is."""
    pod = nested(spec, "template", section, "spec")
    rest = {key: value for key, value in pod.items() if key == "volumes" or key not in _POD_SPEC}
    rest.pop("serviceAccount", None)  # The server's copy of serviceAccountName.
    return _plain(rest | {key: list(each(pod, key, _container_rest)) for key in _CONTAINER_LISTS})


def _container_rest(container: Json) -> Json:
    rest = {key: value for key, value in container.items() if key not in ("image", "resources")}
    name = text(container, "image").rpartition("/")[2]
    is_latest = name.endswith(":latest") or ":" not in name
    if rest.get("imagePullPolicy") == ("Always" if is_latest else "IfNotPresent"):
        del rest["imagePullPolicy"]
    return rest


def _plain(value: Any, name: str = "") -> Any:
    """One spelling for what the API server takes to be the same."""
    if isinstance(value, list):
        items = [_plain(item) for item in value]
        key = _MERGE_KEYS.get(name)
        return (
            sorted(items, key=lambda i: repr(i.get(key)))
            if key and _holds_objects(items)
            else items
        )
    if not isinstance(value, dict):
        return _amount(value) if name in _QUANTITIES else value
    if name in _QUANTITY_LISTS:
        return {key: _amount(item) for key, item in value.items()}
    if name in ("labels", "annotations", "nodeSelector", "matchLabels"):
        return value
    fields = {key: _plain(item, key) for key, item in value.items() if item != _DEFAULTS.get(key)}
    # An empty selector selects everything, and an absent one nothing.
    selectors = ("labelSelector", "namespaceSelector")
    return {key: item for key, item in fields.items() if item or key in selectors}


def _amount(value: object) -> str:
    """As text, since a count of billionths may be too large for JSON."""
    try:
        return str(parse_quantity(value) or "")
    except FieldError:
        return repr(value)


def _is_within(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_within(value, whole.get(key)) for key, value in part.items())
    if _holds_objects(part) and isinstance(whole, list):
        return all(any(_is_within(item, other) for other in whole) for item in part)
    return bool(part == whole)


def _digest(rest: Any) -> str:
    return sha256(orjson.dumps(rest, default=str, option=orjson.OPT_SORT_KEYS)).hexdigest()[:8]
