"""What a running pod holds while it is being resized, which may be more than its spec asks for."""

from typing import NamedTuple

from extender.model.containers import Container
from extender.model.demand import ContainerResources, Layout, largest
from extender.model.fields import Json, each, optional, text
from extender.model.quantity import Amounts, amounts


class Resize(NamedTuple):
    """What the kubelet reports. None stands for what it leaves out."""

    containers: dict[str, tuple[Amounts | None, Amounts | None]]
    """By name: the requests that it has enacted, and those that it has set room aside for."""
    pod: tuple[Amounts | None, Amounts | None]
    """The same for the pod as a whole."""
    infeasible: bool
    """The node will never grant what the spec asks for, so only the status counts."""
    by_totals: bool
    """See Release.resizes_by_pod_totals."""

    def layouts(self, containers: tuple[Container, ...]) -> tuple[Layout, ...]:
        """The states to count the largest of. With none, the spec counts."""
        if self.by_totals:
            return self._totals(containers)
        if not self.containers:
            return ()
        return (tuple([self._largest(container) for container in containers]),)

    def pod_level(self, wanted: Amounts) -> Amounts:
        enacted, allocated = self.pod
        if enacted is None:
            return wanted
        held = dict(self._most(wanted, enacted, allocated or ()))
        return tuple([(name, held.get(name, 0)) for name, _ in wanted])

    def _largest(self, container: Container) -> ContainerResources:
        resources = container.resources
        enacted, allocated = self.containers.get(container.name, (None, None))
        if enacted is None or resources.runs_to_completion:
            return resources
        return resources._replace(requests=self._most(resources.requests, enacted, allocated or ()))

    def _most(self, wanted: Amounts, enacted: Amounts, allocated: Amounts) -> Amounts:
        counted = (enacted, allocated) if self.infeasible else (wanted, enacted, allocated)
        return tuple(largest(map(dict, counted)).items())

    def _totals(self, containers: tuple[Container, ...]) -> tuple[Layout, ...]:
        wanted = () if self.infeasible else (tuple([each.resources for each in containers]),)
        if None not in self.pod:
            return (*wanted, *((ContainerResources(total or (), ()),) for total in self.pod))
        enacted_layout, allocated_layout = [], []
        for container in containers:
            enacted, allocated = self.containers.get(container.name, (None, None))
            if allocated is None:
                allocated = () if self.infeasible else container.resources.requests
            enacted = allocated if enacted is None else enacted
            enacted_layout.append(container.resources._replace(requests=enacted))
            allocated_layout.append(container.resources._replace(requests=allocated))
        return (*wanted, tuple(enacted_layout), tuple(allocated_layout))


NO_RESIZE = Resize({}, (None, None), infeasible=False, by_totals=False)


def parse_resize(status: Json, *, infeasible: bool, by_totals: bool) -> Resize:
    statuses = each(status, "containerStatuses", _of_container) + each(
        status, "initContainerStatuses", _of_container
    )
    return Resize(dict(statuses), _held(status), infeasible, by_totals)


def _of_container(status: Json) -> tuple[str, tuple[Amounts | None, Amounts | None]]:
    return text(status, "name"), _held(status)


def _held(status: Json) -> tuple[Amounts | None, Amounts | None]:
    enacted = optional(status, "resources", amounts, "requests")
    return enacted, amounts(status, "allocatedResources") or None
