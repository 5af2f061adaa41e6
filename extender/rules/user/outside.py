"""Values from outside the cluster's objects, which rules read and something else refreshes."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, Protocol, TypeVar

T = TypeVar("T")

MIN_INTERVAL = 0.1
_NO_VALUE: Any = object()


class Api(Protocol):
    """The cluster's API server, reached with the extender's own credentials."""

    def get(self, path: str, params: Mapping[str, str] | None = None) -> dict[str, Any]:
        """The decoded reply to a GET of a path such as /apis/metrics.k8s.io/v1beta1/nodes."""


class OutsideData(Generic[T]):
    generation: ClassVar[int] = 0
    """Rises when any of them is set. Cached answers hold for one generation."""

    def __init__(self, fetch: Callable[..., T], every: float, initial: T) -> None:
        self.fetch = fetch
        self.name = fetch.__name__
        self.every = every
        self._value = initial

    @property
    def has_value(self) -> bool:
        return self._value is not _NO_VALUE

    @property
    def value(self) -> T:
        """What the last successful refresh returned. It never changes during a decision."""
        if self._value is _NO_VALUE:
            raise LookupError(f"{self.name} has no value yet")
        return self._value

    def set(self, value: T) -> None:
        self._value = value
        OutsideData.generation += 1


DECLARED: list[OutsideData[Any]] = []


def outside_data(
    *, every: float, initial: Any = _NO_VALUE
) -> Callable[[Callable[..., T]], OutsideData[T]]:
    """Call `fetch()` or `fetch(api)` in a thread, with `every` seconds between calls.

    Without an `initial` value, the extender is not ready until a call has succeeded.
    """
    if not every >= MIN_INTERVAL:
        raise ValueError(f"every must be at least {MIN_INTERVAL} seconds")

    def declare(fetch: Callable[..., T]) -> OutsideData[T]:
        import inspect  # Slow to import, and every command imports this module.

        if inspect.iscoroutinefunction(fetch):
            raise TypeError(f"{fetch.__name__} must be a plain function; it may block")
        DECLARED.append(data := OutsideData(fetch, every, initial))
        return data

    return declare
