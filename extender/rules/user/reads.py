"""What a cached rule declares that it reads from the pod, and a pod that shows it nothing else."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NoReturn, cast

from extender.rules.user.views import Pod

_MAPS = ("labels", "annotations", "requests")
_FIELDS = ("name", "namespace", "uid", "priority", "containers", *_MAPS)
_ONE_KEY = re.compile(rf"({'|'.join(_MAPS)})\[([\w./-]+)\]")


class UndeclaredRead(BaseException):
    """Not an Exception, so that a rule's own `except Exception` cannot hide it."""

    def __init__(self, entry: str) -> None:
        super().__init__(f"add {entry!r} to the rule's reads")


class Reads:
    def __init__(self, entries: Iterable[str]) -> None:
        self._fields: list[str] = []
        self._keys: dict[str, list[str]] = {}
        for entry in [entries] if isinstance(entries, str) else entries:
            if entry in _FIELDS:
                self._fields.append(entry)
            elif match := _ONE_KEY.fullmatch(str(entry)):
                self._keys.setdefault(match[1], []).append(match[2])
            else:
                choices = f"{', '.join(_FIELDS)}, or one key, as in labels[team]"
                raise ValueError(f"reads cannot hold {entry!r}; choose from {choices}")

    def key(self, pod: Pod) -> Hashable:
        """Equal for pods that the rule cannot tell apart."""
        values = [getattr(pod, field) for field in self._fields]
        values += [getattr(pod, field).get(k) for field, keys in self._keys.items() for k in keys]
        return tuple(values)

    def narrow(self, pod: Pod) -> Pod:
        narrowed = _NarrowPod()
        for field, keys in self._keys.items():
            vars(narrowed)[field] = _NarrowMap(field, keys, getattr(pod, field))
        vars(narrowed).update({field: getattr(pod, field) for field in self._fields})
        return cast(Pod, narrowed)


class _NarrowPod:
    def __getattr__(self, field: str) -> NoReturn:
        if field in _FIELDS:
            raise UndeclaredRead(field)
        raise AttributeError(f"a pod has no {field!r}")

    def __setattr__(self, field: str, value: object) -> NoReturn:
        raise AttributeError("a pod is read-only")


class _NarrowMap(Mapping[str, Any]):
    def __init__(self, field: str, keys: list[str], whole: Mapping[str, Any]) -> None:
        self._field = field
        self._keys = keys
        self._whole = whole

    def __getitem__(self, key: str) -> Any:
        if key not in self._keys:
            raise UndeclaredRead(f"{self._field}[{key}]")
        return self._whole[key]

    def __iter__(self) -> Iterator[str]:
        raise UndeclaredRead(self._field)

    def __len__(self) -> int:
        raise UndeclaredRead(self._field)
