"""Long loops that share the event loop with the scheduler's calls."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

Clock = Callable[[], float]
"""Seconds that never go back."""


async def paced(
    items: Iterable[T], *, work: float, rest: float, clock: Clock = time.monotonic
) -> AsyncIterator[T]:
    """Rest `rest` seconds for every `work` seconds in the loop. A slow item earns a longer rest."""
    started = clock()
    for item in items:
        yield item
        if (worked := clock() - started) > work:
            await asyncio.sleep(rest * worked / work)
            started = clock()
