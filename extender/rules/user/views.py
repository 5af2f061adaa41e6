"""The types of what a user's rule sees. All of it is read-only.

Amounts are integers: millicores for cpu, bytes for memory and storage, whole units for the rest.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, Protocol

from extender.model.demand import ContainerDemand
from extender.model.quantity import in_units, parse_quantity
from extender.model.taints import Taint, Toleration

Labels = Mapping[str, str | None] | str
"""Selects by label: a string as for `kubectl -l`, or a mapping, in which None means absent."""


class Owner(NamedTuple):
    """A pod's top controller: the Deployment, not its ReplicaSet."""

    kind: str
    name: str
    uid: str
    replicas: int | None
    """How many pods it wants at once. None if only controllers of custom kinds made the pod."""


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

    @property
    def owner(self) -> Owner | None: ...

    @property
    def namespace_labels(self) -> Mapping[str, str]: ...

    @property
    def images(self) -> tuple[str, ...]:
        """As the manifest writes them, with those of init containers."""

    @property
    def service_account(self) -> str: ...

    @property
    def tolerations(self) -> tuple[Toleration, ...]: ...

    @property
    def node_selector(self) -> Mapping[str, str]: ...

    @property
    def claims(self) -> tuple[str, ...]:
        """The names of its PersistentVolumeClaims."""

    @property
    def node_name(self) -> str:
        """Empty for the pod being judged."""


class Node(Hashable, Protocol):
    """Any change to the node or its pods makes a new object, so it can be a memo's key."""

    @property
    def name(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...

    @property
    def annotations(self) -> Mapping[str, str]: ...

    @property
    def capacity(self) -> Mapping[str, int]: ...

    @property
    def allocatable(self) -> Mapping[str, int]: ...

    @property
    def taints(self) -> tuple[Taint, ...]: ...

    @property
    def conditions(self) -> Mapping[str, str]:
        """Status by type, as in {"Ready": "True"}."""

    @property
    def images(self) -> Mapping[str, int]:
        """Bytes by name, for the images that it has pulled."""

    @property
    def requested(self) -> Mapping[str, int]:
        """The sum of the pods' requests. Every allocatable resource is listed."""

    @property
    def pods(self) -> tuple[Pod, ...]:
        """Running, terminating and reserved pods, and the nominees. Never the pod being judged."""

    @property
    def nominees(self) -> tuple[Pod, ...]:
        """Those of `pods` that are waiting for victims to leave. No rule has annotated them yet."""


class Cluster(Protocol):
    """Every node, and the pods that are placed or reserved. Never the pod being judged.

    `labels` selects pods, and `nodes` the nodes that they are on. None leaves a filter out.
    """

    def count(
        self,
        labels: Labels | None = None,
        namespace: str | None = None,
        owner: Owner | None = None,
        nodes: Labels | None = None,
    ) -> int: ...

    def total(
        self,
        resource: str,
        labels: Labels | None = None,
        namespace: str | None = None,
        owner: Owner | None = None,
        nodes: Labels | None = None,
    ) -> int:
        """What the matching pods request, added up."""

    def pods(
        self,
        labels: Labels | None = None,
        namespace: str | None = None,
        owner: Owner | None = None,
        nodes: Labels | None = None,
    ) -> Sequence[Pod]:
        """In order of namespace and name."""

    def nodes(self, labels: Labels | None = None) -> Sequence[Node]:
        """In order of name."""

    def node(self, name: str) -> Node | None: ...


def to_units(resource: str, quantity: str | float) -> int:
    """A Kubernetes quantity in the units that rules see: `to_units("cpu", "1.5")` is 1500."""
    return in_units(resource, parse_quantity(quantity))
