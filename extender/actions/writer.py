"""Every write to the cluster waits its turn here, and is retried by one policy."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from enum import Enum, auto
from math import inf

from extender.kube.client import MAX_RETRY_AFTER
from extender.kube.errors import ApiError, KubeError, Unreachable
from extender.pacing import Clock


class Lane(Enum):
    BIND = auto()
    PREEMPT = auto()
    WAKE = auto()
    EVENT = auto()


# Writes in flight. Together they fit the client's connections, so no lane queues behind another.
WIDTHS = {Lane.BIND: 16, Lane.PREEMPT: 16, Lane.WAKE: 4, Lane.EVENT: 4}
MAX_QUEUED = 20_000
RETRY_DELAYS = (0.1, 0.2, 0.5, 1.0, 2.0)


class Writer:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._slots = {lane: asyncio.Semaphore(width) for lane, width in WIDTHS.items()}
        self._tasks: set[asyncio.Task[None]] = set()
        self.queued: Counter[Lane] = Counter()
        """Writes that are waiting or in flight."""

    async def write(
        self, lane: Lane, send: Callable[[], Awaitable[None]], send_by: float = inf
    ) -> None:
        """Calls `send` for each try, but never after `send_by`. Raises the last KubeError."""
        if self.queued[lane] >= MAX_QUEUED:
            raise Unreachable("too many writes are waiting for the API server", sent=False)
        self.queued[lane] += 1
        try:
            await self._take_slot(lane, send_by)
            try:
                await self._keep_trying(lane, send, send_by)
            finally:
                self._slots[lane].release()
        finally:
            self.queued[lane] -= 1

    def start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """Run something that writes in the background."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def finish(self) -> None:
        """Wait for what was started."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def _take_slot(self, lane: Lane, send_by: float) -> None:
        try:
            async with asyncio.timeout(None if send_by == inf else send_by - self._clock()):
                await self._slots[lane].acquire()
        except TimeoutError:
            raise Unreachable("the API server is too slow for our writes", sent=False) from None

    async def _keep_trying(
        self, lane: Lane, send: Callable[[], Awaitable[None]], send_by: float
    ) -> None:
        # The slot stays taken during a wait, so a server that asks for a pause gets fewer writes.
        for delay in RETRY_DELAYS:
            try:
                return await send()
            except KubeError as error:
                asked = error.retry_after if isinstance(error, ApiError) else None
                wait = max(delay, min(asked or 0, MAX_RETRY_AFTER))
                if not _may_repeat(lane, error) or self._clock() + wait >= send_by:
                    raise
            await asyncio.sleep(wait)
        return await send()


def _may_repeat(lane: Lane, error: KubeError) -> bool:
    status = error.status if isinstance(error, ApiError) else None
    if lane is Lane.BIND:  # After any other failure the pod must first be read.
        return status == 429
    return status is None or status == 429 or status >= 500


class Turns:
    """A lock for each key, taken in order of arrival."""

    def __init__(self) -> None:
        self._locks: dict[str, asyncio.Lock] = {}
        self._users: Counter[str] = Counter()

    def is_busy(self, key: str) -> bool:
        return key in self._locks

    @asynccontextmanager
    async def take(self, key: str) -> AsyncIterator[None]:
        lock = self._locks.setdefault(key, asyncio.Lock())
        self._users[key] += 1
        try:
            async with lock:
                yield
        finally:
            self._users[key] -= 1
            if not self._users[key]:
                del self._locks[key], self._users[key]
