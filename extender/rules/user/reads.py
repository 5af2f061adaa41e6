"""What a rule reads from the pod. Pods that agree on that share its cached answers."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from hashlib import blake2b
from typing import Any, NoReturn

from extender.rules.user.pod_view import PodView
from extender.rules.user.views import Pod

Entry = tuple[str, str | None]
"""A field, and for a mapping perhaps one of its keys."""

# A rule that works its keys out may never run out of new ones.
MAX_KEYS = 32

_FIELDS = [name for name, member in vars(Pod).items() if isinstance(member, property)]
_MAPS = ("labels", "annotations", "requests", "namespace_labels", "node_selector")
_ONE_KEY = re.compile(rf"({'|'.join(_MAPS)})\[([\w./-]+)\]")


class UndeclaredRead(BaseException):
    """Not an Exception, so that a rule's own `except Exception` cannot hide it."""


def parse_reads(entries: Iterable[str]) -> tuple[Entry, ...]:
    parsed: list[Entry] = []
    for entry in [entries] if isinstance(entries, str) else entries:
        if entry in _FIELDS:
            parsed.append((entry, None))
        elif match := _ONE_KEY.fullmatch(str(entry)):
            parsed.append((match[1], match[2]))
        else:
            choices = f"{', '.join(_FIELDS)}, or one key, as in labels[team]"
            raise ValueError(f"reads cannot hold {entry!r}; choose from {choices}")
    return tuple(parsed)


class Reads:
    """Those that the rule declared, or with None all that it has made so far, for any pod."""

    def __init__(self, declared: Iterable[Entry] | None) -> None:
        self._entries = dict.fromkeys(declared or ())
        self._is_declared = declared is not None

    def __len__(self) -> int:
        return len(self._entries)

    def key(self, pod: PodView) -> Hashable:
        """Equal for pods that the rule cannot tell apart."""
        values = []
        for field, key in self._entries:
            value = getattr(pod, field) if key is None else getattr(pod, field).get(key)
            if field == "annotations":  # They can be large, and the key outlives the pod.
                value = blake2b(ascii(value).encode(), digest_size=16).digest()
            values.append(value)
        return tuple(values)

    def note(self, field: str, key: str | None = None) -> None:
        if (field, key) in self._entries or (field, None) in self._entries:
            return
        if self._is_declared:
            entry = field if key is None else f"{field}[{key}]"
            raise UndeclaredRead(f"add {entry!r} to the rule's reads")
        self._entries[field, key if len(self._entries) < MAX_KEYS else None] = None


class TracedPod:
    """Stands in for a pod during one run, and notes each first read."""

    def __init__(self, pod: PodView, reads: Reads) -> None:
        vars(self).update(_pod=pod, _reads=reads)

    def __getattr__(self, field: str) -> Any:
        if field in _MAPS:
            value: Any = _TracedMap(field, self._pod, self._reads)
        elif field in _FIELDS:
            self._reads.note(field)
            value = getattr(self._pod, field)
        else:
            raise AttributeError(f"a pod has no {field!r}")
        vars(self)[field] = value
        return value

    def __setattr__(self, field: str, value: object) -> NoReturn:
        raise AttributeError("a pod is read-only")


class _TracedMap(Mapping[str, Any]):
    __slots__ = ("_field", "_noted", "_reads", "_whole")

    def __init__(self, field: str, pod: PodView, reads: Reads) -> None:
        self._field = field
        self._whole: Mapping[str, Any] = getattr(pod, field)
        self._reads = reads
        self._noted: set[str] = set()

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self._noted:
            self._reads.note(self._field, key)
            self._noted.add(key)
        return self._whole.get(key, default)

    def __contains__(self, key: Any) -> bool:
        return self.get(key) is not None

    def __getitem__(self, key: str) -> Any:
        self.get(key)
        return self._whole[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def __hash__(self) -> int:
        return hash(self._all())

    def __repr__(self) -> str:
        return repr(self._all())

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def _all(self) -> Mapping[str, Any]:
        self._reads.note(self._field)
        return self._whole
