"""Typed reads from Kubernetes JSON. As in Go, null and absent both mean the zero value."""

import re
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, TypeVar

from extender.model.frozen import EMPTY, FrozenMap

Json = dict[str, Any]
T = TypeVar("T")

# Replicas share their small maps. The cache outlives them, so it must not hold large ones.
MAX_SHARED_MAP_CHARACTERS = 2048

_PLAIN_KEY = re.compile(r"[\w-]+")
_JSON_TYPES = {
    dict: "an object",
    list: "a list",
    str: "a string",
    bool: "true or false",
    int: "an integer",
    float: "a decimal number",
    type(None): "null",
}


class FieldError(ValueError):
    """A value that cannot be used, and the path to it."""

    def __init__(self, problem: str, *path: str | int) -> None:
        super().__init__(problem, *path)
        self.problem = problem
        self.path = path

    def under(self, *parents: str | int) -> "FieldError":
        return FieldError(self.problem, *parents, *self.path)

    def __str__(self) -> str:
        return f"{dotted(self.path)}: {self.problem}" if self.path else self.problem


def dotted(path: tuple[str | int, ...]) -> str:
    """A path as people write it: spec.containers[0].resources.requests['nvidia.com/gpu']."""
    steps = (
        f".{step}" if isinstance(step, str) and _PLAIN_KEY.fullmatch(step) else f"[{step!r}]"
        for step in path
    )
    return "".join(steps).removeprefix(".")


def wrong_type(expected: type, value: object, *path: str | int) -> FieldError:
    found = _JSON_TYPES.get(type(value), type(value).__name__)
    return FieldError(f"expected {_JSON_TYPES[expected]}, found {found}", *path)


def _reader(expected: type[T], zero: T) -> Callable[[Json, str], T]:
    def read(parent: Json, key: str) -> T:
        value = parent.get(key)
        if value is None:
            return zero
        if type(value) is not expected:
            raise wrong_type(expected, value, key)
        return value

    return read


text = _reader(str, "")
integer = _reader(int, 0)
flag = _reader(bool, False)
section: Callable[[Json, str], Json] = _reader(dict, EMPTY)
_items: Callable[[Json, str], list[Any]] = _reader(list, [])


def nested(parent: Json, key: str, parse: Callable[..., T], *args: Any) -> T:
    """Parse the object at `key`, or an empty one if there is none."""
    child = section(parent, key)
    try:
        return parse(child, *args)
    except FieldError as error:
        raise error.under(key) from None


def optional(parent: Json, key: str, parse: Callable[..., T], *args: Any) -> T | None:
    """Parse the object at `key`, where an absent object means something else than an empty one."""
    return None if parent.get(key) is None else nested(parent, key, parse, *args)


def each(parent: Json, key: str, parse: Callable[..., T], *args: Any) -> tuple[T, ...]:
    """Parse every object in the list at `key`."""
    if key not in parent:
        return ()
    parsed: list[T] = []
    for item in _items(parent, key):
        try:
            if type(item) is not dict:
                raise wrong_type(dict, item)
            parsed.append(parse(item, *args))
        except FieldError as error:
            raise error.under(key, len(parsed)) from None
    return tuple(parsed)


def texts(parent: Json, key: str) -> tuple[str, ...]:
    values = _items(parent, key)
    for position, value in enumerate(values):
        if type(value) is not str:
            raise wrong_type(str, value, key, position)
    return tuple(values)


def text_map(parent: Json, key: str, *, without: str = "") -> FrozenMap[str]:
    pairs = []
    for name, value in section(parent, key).items():
        if value is not None and type(value) is not str:
            raise wrong_type(str, value, key, name)
        if name != without:
            pairs.append((name, value or ""))
    if sum([len(name) + len(value) for name, value in pairs]) > MAX_SHARED_MAP_CHARACTERS:
        return FrozenMap(pairs)
    return _shared_map(tuple(pairs)) if pairs else EMPTY


@lru_cache(maxsize=4096)
def _shared_map(pairs: tuple[tuple[str, str], ...]) -> FrozenMap[str]:
    return FrozenMap((sys.intern(str(name)), value) for name, value in pairs)


def timestamp(parent: Json, key: str) -> float | None:
    """Read an RFC 3339 time as seconds since the epoch."""
    value = text(parent, key)
    if not value:
        return None
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        raise FieldError(f"{value[:40]!r} is not an RFC 3339 time", key) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
