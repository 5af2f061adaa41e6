"""An event loop whose clock jumps to the next timer, so that minutes pass in milliseconds."""

import asyncio
import functools
import selectors


class _Jumping(selectors.SelectSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._timeline = _Jumping()
        super().__init__(self._timeline)

    def time(self):
        return self._timeline.now


def run(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)


def in_virtual_time(test):
    @functools.wraps(test)
    def run_test(*args, **kwargs):
        run(test(*args, **kwargs))

    return run_test
