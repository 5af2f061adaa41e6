"""Long loops that share the event loop with the scheduler's calls."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")


async def paced(items: Iterable[T], *, work: float, rest: float) -> AsyncIterator[T]:
    """Rest for `rest` seconds whenever the loop over the items has run for `work`."""
    rest_at = time.monotonic() + work
    for item in items:
        yield item
        if time.monotonic() > rest_at:
            await asyncio.sleep(rest)
            rest_at = time.monotonic() + work
