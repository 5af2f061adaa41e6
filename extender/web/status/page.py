"""What every page is made of. Pages share the event loop with filter, so they work in steps."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from extender.pacing import paced

T = TypeVar("T")

Steps = Generator[None, None, T]
"""Work that ends with a T. Wherever it yields, the cluster may change."""

ROWS = 100
_CHUNK = 2000


class Page(NamedTuple):
    template: str
    values: Mapping[str, object]
    status: int = 200


def problem(status: int, title: str, text: str) -> Page:
    return Page("problem.html", {"title": title, "text": text}, status)


async def finish(steps: Steps[T], *, work: float, rest: float) -> T:
    """Rests `rest` seconds for every `work` seconds."""
    results = []

    def to_the_end() -> Steps[None]:
        results.append((yield from steps))
        yield  # The last step earns a rest too.

    async for _ in paced(to_the_end(), work=work, rest=rest):
        pass
    return results[0]


def chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """For loops in which a step for each item would cost more than the item."""
    return (items[start : start + _CHUNK] for start in range(0, len(items), _CHUNK))


class Excerpt(NamedTuple, Generic[T]):
    """One page of a long list."""

    rows: Sequence[T]
    total: int
    number: int
    last_number: int


def excerpt(items: Sequence[T], number: int, size: int = ROWS) -> Excerpt[T]:
    """A list may shrink under an open tab, so a page past the end gives the last."""
    last_number = max(1, -(-len(items) // size))
    number = max(1, min(number, last_number))
    return Excerpt(items[(number - 1) * size : number * size], len(items), number, last_number)
