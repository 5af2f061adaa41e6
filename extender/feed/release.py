"""Which release's rules a cluster gets: as its API server says, or as its snapshot records."""

from extender.model.fields import FieldError, Json, text
from extender.model.releases import DEFAULT_RELEASE, Release, parse_release

_MARK = {"apiVersion": "kube-extender.io/v1", "kind": "Release"}


def release_of(server_version: str) -> Release:
    try:
        return parse_release(server_version)
    except FieldError:  # A build from source calls itself v0.0.0.
        return DEFAULT_RELEASE


def release_record(release: Release) -> Json:
    """A snapshot's first item, since the release bears on how pods are read."""
    return _MARK | {"version": str(release)}


def recorded_release(obj: Json) -> Release | None:
    """None for any other object. Raises FieldError."""
    if not _MARK.items() <= obj.items():
        return None
    version = text(obj, "version")
    try:
        return parse_release(version)
    except FieldError as error:
        raise error.under("version") from None
