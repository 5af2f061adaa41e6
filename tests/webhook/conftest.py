import pytest

from extender.actions import binder, preemptor
from extender.webhook import scheduler, waker


class Clock:
    now = 1000.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    """Stands still until a test moves `now`."""
    clock = Clock()
    for module in (binder, preemptor, scheduler, waker):
        monkeypatch.setattr(module, "time", clock)
    return clock
