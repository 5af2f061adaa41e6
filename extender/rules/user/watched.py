"""`watch()`: objects of any kind, kept current for the rules that read them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from extender.model.fields import Json, section
from extender.model.frozen import FrozenMap
from extender.model.meta import DNS_LABEL, LAST_APPLIED
from extender.rules.user.sight import current_sight

_API_VERSION = re.compile(rf"({DNS_LABEL}(\.{DNS_LABEL})*/)?{DNS_LABEL}")
_KIND = re.compile(r"[A-Z][A-Za-z0-9]*")


@dataclass(frozen=True, order=True)
class Watch:
    """It holds no objects itself: it reads those of the cluster that the rule is judging."""

    api_version: str
    kind: str
    name: str = field(init=False, repr=False)
    """Of its table in the cache, apart from the built-in kinds' tables."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", f"{self.kind} ({self.api_version})")

    def get(self, name: str, namespace: str | None = None) -> Mapping[str, Any] | None:
        """Leave `namespace` out for a kind that has none."""
        found: Json | None = current_sight().record(self.name, namespace or "default", name)
        return found

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        """In order of namespace and name."""
        return iter(current_sight().table(self.name).in_order())


def watch(api_version: str, kind: str) -> Watch:
    """Objects of that kind as read-only JSON. It is watched only if a rule that is on uses it."""
    if not (isinstance(api_version, str) and _API_VERSION.fullmatch(api_version)):
        raise ValueError(f"expected an apiVersion such as example.com/v1, not {api_version!r}")
    if not (isinstance(kind, str) and _KIND.fullmatch(kind)):
        raise ValueError(f"expected a kind such as Dataset, not {kind!r}")
    return Watch(api_version, kind)


def parse_watched(raw: Json) -> Json:
    """Without the server's bookkeeping, which is large and changes when nothing else does."""
    metadata = dict(section(raw, "metadata"))
    for key in ("managedFields", "resourceVersion"):
        metadata.pop(key, None)
    if annotations := section(metadata, "annotations"):
        metadata["annotations"] = {k: v for k, v in annotations.items() if k != LAST_APPLIED}
    frozen: Json = _frozen(raw | {"metadata": metadata})
    return frozen


class _FrozenList(list[Any]):
    """Unlike a tuple, it equals the list that a rule compares it with."""

    __slots__ = ()

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("this list is read-only")

    def __reduce__(self) -> tuple[Any, ...]:
        return _FrozenList, (list(self),)

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return FrozenMap({key: _frozen(item) for key, item in value.items()})
    return _FrozenList(map(_frozen, value)) if isinstance(value, list) else value
