"""Reads the files that users would give to `kubectl apply`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from extender.documents.errors import InputError
from extender.documents.reading import Located, check_kind, read_objects
from extender.feed.kinds import KINDS
from extender.whatif import workloads
from extender.whatif.inventory import PLANNING_KINDS

SUFFIXES = (".yaml", ".yml", ".json")

_KNOWN_KINDS = frozenset([*KINDS, *PLANNING_KINDS, *workloads.KINDS])


def read_manifests(paths: Sequence[Path], namespace: str | None) -> list[Located]:
    """The objects in files and folders. Those that name no namespace get this one."""
    objects = [located for file in _files(paths) for located in read_objects(file)]
    for position, located in enumerate(objects):
        check_kind(located, _KNOWN_KINDS)
        if isinstance(metadata := located.data.get("metadata"), dict):
            metadata["namespace"] = metadata.get("namespace") or namespace
            if not metadata.get("name") and (prefix := metadata.get("generateName")):
                metadata["name"] = f"{prefix}{position}"
    return objects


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
