"""Reads the files that users would give to `kubectl apply`, and applies them to the cache."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.documents.errors import InputError
from extender.documents.reading import Located, is_built_in, read_objects
from extender.feed.kinds import KINDS
from extender.model.fields import FieldError, Json, nested, text
from extender.model.frozen import EMPTY, FrozenMap
from extender.model.groups import parse_namespace_labels
from extender.model.meta import parse_meta
from extender.model.node import parse_node
from extender.model.storage import parse_claim, parse_volume
from extender.whatif import workloads
from extender.whatif.admission import ADMISSION_KINDS, Admission
from extender.whatif.provisioning import create_claims
from extender.whatif.workload import MAX_PODS, Workload

SUFFIXES = (".yaml", ".yml", ".json")

_NAMESPACE_LABEL = "kubernetes.io/metadata.name"
_NOT_EVALUATED = {
    "CronJob": "its Jobs are left out",
    "HorizontalPodAutoscaler": "replicas are taken as written",
    "ResourceQuota": "quotas are not checked",
}


class Applied(NamedTuple):
    workloads: list[Workload]
    notes: list[str]


def read_manifests(paths: Sequence[Path], namespace: str | None) -> list[Located]:
    """The objects in files and folders. Those that name no namespace get this one."""
    objects = [located for file in _files(paths) for located in read_objects(file)]
    for position, located in enumerate(objects):
        kind, metadata = located.data["kind"], located.data.get("metadata")
        if is_built_in(located.data) and kind not in workloads.KINDS:
            for meant in get_close_matches(kind.title(), workloads.KINDS, n=1, cutoff=0.85):
                raise located.error(f"unknown kind; did you mean {meant}?", ("kind",))
        if not (kind.isascii() and kind.isalnum()):
            raise located.error("must be made of plain letters and digits", ("kind",))
        if isinstance(metadata, dict):
            metadata["namespace"] = metadata.get("namespace") or namespace
            if not metadata.get("name") and (prefix := metadata.get("generateName")):
                metadata["name"] = f"{prefix}{position}"
    return objects


def apply_manifests(objects: Sequence[Located], cluster: Cluster, admission: Admission) -> Applied:
    """Store all but the workloads, which are returned. Their order in the files does not matter."""
    built_in = [located for located in objects if is_built_in(located.data)]
    for located in built_in:
        with located.blamed():
            _store(located.data, cluster, admission)
    for located in built_in:
        if located.data["kind"] == "PersistentVolumeClaim":
            with located.blamed():
                admission.admit_claim(located.data)
                create_claims(cluster, [parse_claim(located.data)._replace(bound=False)])
    found: dict[str, Workload] = {}
    replicas = 0
    uids = {_uid(located) for located in built_in if located.data["kind"] in workloads.KINDS}
    for located in built_in:
        if located.data["kind"] in workloads.KINDS:
            with located.blamed():
                # `kubectl get all` lists a Deployment, and its ReplicaSets and pods as well.
                owner = parse_meta(located.data).controller
                if owner and owner.uid in uids:
                    continue
                workload = _expand(located.data, cluster, admission)
                if found.setdefault(workload.title, workload) is not workload:
                    raise FieldError(f"{workload.title} is defined twice", "metadata", "name")
                if (replicas := replicas + workload.replicas) > MAX_PODS:
                    raise FieldError(f"these files make more than {MAX_PODS:,} pods")
    return Applied(list(found.values()), _notes(objects))


def _uid(located: Located) -> str:
    with located.blamed():
        return parse_meta(located.data).uid


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in dict.fromkeys(paths):
        if not path.is_dir():
            yield path
            continue
        inside = [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in SUFFIXES
            and file.is_file()
            and file.stem.lower() != "kustomization"
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        ]
        if not inside:
            raise InputError(f"holds no {', '.join(SUFFIXES)} files", str(path))
        # Helm leaves an empty file for a template that is switched off.
        yield from (file for file in inside if file.stat().st_size > len("\r\n"))


def _store(obj: Json, cluster: Cluster, admission: Admission) -> None:
    kind = obj["kind"]
    if kind in ADMISSION_KINDS:
        admission.learn(obj)
    if kind == "Node":
        node = parse_node(obj)
        cluster.set_node(node.name, node)
    elif kind == "PersistentVolume":
        volume = parse_volume(obj)
        if not cluster.volumes.get(volume.name):  # One that exists may have been claimed since.
            cluster.set_record(kind, ("", volume.name), volume._replace(available=not volume.claim))
    elif kind == "Namespace":
        name = nested(obj, "metadata", text, "name")
        _label_namespace(cluster, name, parse_namespace_labels(obj))
    elif kind in ("Service", "StorageClass", "CSIDriver", "CSINode", "CSIStorageCapacity"):
        declared = KINDS[kind]
        cluster.set_record(kind, declared.key_of(obj), declared.parse and declared.parse(obj))


def _expand(obj: Json, cluster: Cluster, admission: Admission) -> Workload:
    expansion = workloads.Expansion(obj, admission)
    group = expansion.group
    if expansion.owner_kind in cluster.controllers:  # Default spreading reads its selector.
        cluster.set_record(expansion.owner_kind, (group.namespace, group.name), group)
    _label_namespace(cluster, group.namespace, EMPTY)
    return expansion.workload


def _label_namespace(cluster: Cluster, name: str, labels: FrozenMap[str]) -> None:
    merged = {**(cluster.namespaces.get(name) or {}), **labels, _NAMESPACE_LABEL: name}
    cluster.set_record("Namespace", ("", name), FrozenMap(merged))


def _notes(objects: Iterable[Located]) -> list[str]:
    kinds = Counter((located.data["kind"], is_built_in(located.data)) for located in objects)
    notes = [
        f"Not evaluated: {count} {kind} ({_NOT_EVALUATED[kind]})."
        for (kind, _), count in kinds.items()
        if kind in _NOT_EVALUATED
    ]
    if custom := sorted(kind for kind, built_in in kinds if not built_in):
        notes.append(f"Not evaluated: any pods that operators make for {', '.join(custom)}.")
    return notes
