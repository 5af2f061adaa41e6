"""The pod and the node that a user's rule sees. Both are read-only.

Amounts are integers: millicores for cpu, bytes for memory and storage, whole units for the rest.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Protocol

from extender.model.demand import ContainerDemand
from extender.model.quantity import in_units, parse_quantity


class Pod(Hashable, Protocol):
    @property
    def name(self) -> str: ...

    @property
    def namespace(self) -> str: ...

    @property
    def uid(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...

    @property
    def annotations(self) -> Mapping[str, str]:
        """On a reserved pod, these include the ones that rules chose for it."""

    @property
    def priority(self) -> int: ...

    @property
    def requests(self) -> Mapping[str, int]:
        """The whole pod's, with init containers and overhead. Only what it asks for is listed."""

    @property
    def containers(self) -> tuple[ContainerDemand, ...]:
        """Each one's `requests`, and whether it is an `init` container. Those come first."""


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Node:
    """Any change to the node or its pods makes a new object, so it can be a memo's key."""

    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    capacity: Mapping[str, int]
    allocatable: Mapping[str, int]
    requested: Mapping[str, int]
    """The sum of the pods' requests. Every allocatable resource is listed."""
    pods: tuple[Pod, ...]
    """Running, terminating and reserved pods, and the nominees. Never the pod being judged."""
    nominees: tuple[Pod, ...]
    """Those of `pods` that are waiting for victims to leave. No rule has annotated them yet."""


def to_units(resource: str, quantity: str | float) -> int:
    """A Kubernetes quantity in the units that rules see: `to_units("cpu", "1.5")` is 1500."""
    return in_units(resource, parse_quantity(quantity))
