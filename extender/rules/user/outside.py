"""Values from outside the cluster's objects, which rules read and something else refreshes."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, Protocol, TypeVar

from extender.rules.user.declarations import note_in_module
from extender.rules.user.sight import RUNNING

T = TypeVar("T")

MIN_INTERVAL = 0.1
_NO_VALUE: Any = object()


class Api(Protocol):
    """The cluster's API server, reached with the extender's own credentials."""

    def get(self, path: str, params: Mapping[str, str] | None = None) -> dict[str, Any]:
        """The decoded reply to a GET of a path such as /apis/metrics.k8s.io/v1beta1/nodes."""


class OutsideData(Generic[T]):
    def __init__(
        self, fetch: Callable[..., T], every: float, initial: T, max_age: float | None = None
    ) -> None:
        self.fetch = fetch
        self.name = fetch.__name__
        self.every = every
        self.max_age = max_age
        self.version = 0
        """Rises with each new value. Cached answers hold for one version."""
        self._value = self._initial = initial

    @property
    def has_value(self) -> bool:
        return self._value is not _NO_VALUE

    @property
    def value(self) -> T:
        """What the last successful refresh returned. It never changes during a decision."""
        if sight := RUNNING.get(None):
            sight.versions[self] = self.version
        if self._value is _NO_VALUE:
            problem = "is older than its max_age" if self.version else "has no value yet"
            raise LookupError(f"{self.name} {problem}")
        return self._value

    def set(self, value: T) -> None:
        self._value = value
        self.version += 1

    def expire(self) -> None:
        """Go back to `initial`, or to no value, as when `max_age` has passed."""
        self.set(self._initial)


def outside_data(
    *, every: float, initial: Any = _NO_VALUE, max_age: float | None = None
) -> Callable[[Callable[..., T]], OutsideData[T]]:
    """Call `fetch()` or `fetch(api)` in a thread, with `every` seconds between calls.

    Without an `initial` value, the extender is not ready until a call has succeeded. A value older
    than `max_age` seconds gives way to `initial`; if there is none, rules that read it fail.
    """
    if not every >= MIN_INTERVAL:
        raise ValueError(f"every must be at least {MIN_INTERVAL} seconds")
    if max_age is not None and not max_age > every:
        raise ValueError("max_age must be longer than every, or good data would expire")

    def declare(fetch: Callable[..., T]) -> OutsideData[T]:
        import inspect  # Slow to import, and every command imports this module.

        if inspect.iscoroutinefunction(fetch):
            raise TypeError(f"{fetch.__name__} must be a plain function; it may block")
        note_in_module(data := OutsideData(fetch, every, initial, max_age))
        return data

    return declare
