"""In advise mode, lets a pod's bind request arrive before the next pod is filtered.

Only that request tells us which node the scheduler chose, and the next filter can overtake it.
"""

import asyncio
from contextlib import suppress

MAX_WAIT = 0.05


class BindOrder:
    def __init__(self) -> None:
        self._awaited_uid = ""
        self._arrived = asyncio.Event()
        self._caller_binds = False  # So that a caller that binds elsewhere is never kept waiting.

    def expect(self, uid: str) -> None:
        self._awaited_uid, self._arrived = uid, asyncio.Event()

    def arrived(self, uid: str) -> None:
        self._caller_binds = True
        if uid == self._awaited_uid:
            self._awaited_uid = ""
            self._arrived.set()

    async def wait(self, next_uid: str) -> None:
        if self._caller_binds and self._awaited_uid not in ("", next_uid):
            arrived = self._arrived
            with suppress(TimeoutError):
                async with asyncio.timeout(MAX_WAIT):
                    await arrived.wait()
            self._caller_binds = arrived.is_set()
        self._awaited_uid = ""
