"""What the service asks of a cluster, be it a real one or a snapshot."""

from typing import Protocol

from extender.engine.decision import Placement
from extender.model.pod import Pod


class Failure(Exception):
    """A request cannot be answered. The text goes to the scheduler as the `Error`."""


class Backend(Protocol):
    """Each call is one try, and raises KubeError when it fails."""

    async def read_pod(self, namespace: str, name: str) -> Pod | None: ...

    async def bind(self, placement: Placement, *, send_by: float, timeout: float) -> None: ...

    # The rest are safe to repeat, and succeed if the pod has gone.

    async def nominate(self, pod: Pod, node: str, annotation: str | None) -> None:
        """Publish a nomination, or with no node withdraw it."""

    async def evict(self, victim: Pod, preemptor: Pod) -> None: ...

    async def wake(self, pod: Pod) -> None:
        """Make the scheduler try a pending pod again."""

    async def mark_scheduled(self, pod: Pod) -> None:
        """Set a bound pod's PodScheduled condition to true."""

    async def announce(
        self, pod: Pod, reason: str, message: str, related: Pod | None, age: float
    ) -> None:
        """Record what happened `age` seconds ago. A pod has at most one event for each reason."""
