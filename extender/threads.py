"""Runs users' blocking code off the event loop."""

import asyncio
import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")


class Errand(Generic[T]):
    """Not on an executor's thread, which the process would wait for at exit."""

    def __init__(self, name: str, work: Callable[[], T]) -> None:
        outcome: Future[tuple[T] | BaseException] = Future()
        outcome.set_running_or_notify_cancel()

        def run() -> None:
            try:
                outcome.set_result((work(),))
            except BaseException as error:  # As a value: a raised SystemExit would stop the loop.
                outcome.set_result(error)

        self.outcome = asyncio.wrap_future(outcome)
        """The result in a tuple, or what was raised."""
        self._thread = threading.Thread(target=run, name=name, daemon=True)
        self._thread.start()

    async def ends_within(self, seconds: float) -> bool:
        return bool((await asyncio.wait([self.outcome], timeout=seconds))[0])

    def interrupt(self) -> None:
        """Raise TimeoutError in it when it next runs Python code. That ends a busy loop."""
        if self._thread.is_alive():
            thread = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(TimeoutError))
