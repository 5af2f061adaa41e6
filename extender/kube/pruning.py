"""Decodes only the wanted fields of JSON. Most of a pod is never read, and skipping is cheap."""

from collections.abc import Callable, Mapping
from typing import Any, TypedDict

import msgspec

Fields = Mapping[str, object]
"""Each key to keep. A value that is Fields prunes the object, or list of objects, under it."""

Decode = Callable[[bytes | msgspec.Raw], Any]
UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def decoder(fields: Fields | None) -> Decode:
    """None keeps everything. The function raises one of UNDECODABLE if the text is bad."""
    return msgspec.json.Decoder(_type_of(fields)).decode


def _type_of(fields: object) -> Any:
    if not isinstance(fields, Mapping):
        return Any
    members = {key: _type_of(value) for key, value in fields.items()}
    pruned: Any = TypedDict("pruned", members, total=False)  # type: ignore[misc]
    # A value of the wrong type is passed on, for its reader to name in an error.
    single = pruned | str | int | float | bool | None
    return single | list[single]
