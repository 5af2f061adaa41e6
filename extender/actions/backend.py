"""What the service needs from a cluster, be it a real one or a snapshot."""

from typing import Protocol

from extender.ledger.ledger import Reservation
from extender.model.pod import Pod


class Failure(Exception):
    """A request cannot be answered. The text goes to the scheduler as the `Error`."""


class Backend(Protocol):
    """Calls that reach the cluster raise KubeError when they fail."""

    async def read_pod(self, namespace: str, name: str) -> Pod | None: ...

    async def bind(self, reservation: Reservation, *, send_by: float, timeout: float) -> None: ...

    async def nominate(self, pod: Pod, node: str, annotation: str | None) -> None:
        """Publish a nomination, or with no node withdraw it."""

    async def evict(self, victim: Pod, preemptor: Pod) -> None: ...

    async def wake(self, pod: Pod) -> None:
        """Make the scheduler try a pending pod again."""
