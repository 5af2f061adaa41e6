"""Values that many records can share."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NoReturn, TypeVar

V = TypeVar("V")


class FrozenMap(dict[str, V]):
    """A read-only, hashable dict. Unlike a mapping proxy, it reads at a dict's speed."""

    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenMap, (dict(self),)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("this mapping is read-only")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse


EMPTY: FrozenMap[Any] = FrozenMap()


def interner() -> Callable[[V], V]:
    """Return a function that swaps a value for an equal one seen lately, so replicas share it."""

    @lru_cache(maxsize=4096)
    def intern(value: V) -> V:
        return value

    return intern
