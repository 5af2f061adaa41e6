"""A pod's containers: resources, host ports and images."""

import sys
from typing import NamedTuple

from extender.model.demand import ContainerResources, largest
from extender.model.fields import Json, each, integer, nested, optional, text
from extender.model.quantity import Amounts, amounts

ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str


class Container(NamedTuple):
    image: str
    resources: ContainerResources
    host_ports: tuple[HostPort, ...]


class Resize(NamedTuple):
    """What the kubelet reports that running containers hold, which a resize may not have freed."""

    held: dict[str, tuple[Amounts, Amounts]]
    infeasible: bool

    def requests(self, container: str, wanted: Amounts) -> Amounts:
        held = self.held.get(container)
        if held is None or held == (wanted, wanted):
            return wanted
        return tuple(largest(map(dict, held if self.infeasible else (wanted, *held))).items())


NO_RESIZE = Resize({}, infeasible=False)


def parse_resize(status: Json, infeasible: bool) -> Resize:
    statuses = each(status, "containerStatuses", _held) + each(
        status, "initContainerStatuses", _held
    )
    return Resize(dict(filter(None, statuses)), infeasible)


def _held(status: Json) -> tuple[str, tuple[Amounts, Amounts]] | None:
    actual = optional(status, "resources", amounts, "requests")
    if actual is None:
        return None
    return text(status, "name"), (actual, amounts(status, "allocatedResources"))


def parse_resources(raw: Json) -> ContainerResources:
    return ContainerResources(amounts(raw, "requests"), amounts(raw, "limits"))


def parse_container(raw: Json, resize: Resize, is_init: bool) -> Container:
    image = sys.intern(text(raw, "image"))
    resources = nested(raw, "resources", parse_resources)
    if is_init and text(raw, "restartPolicy") != "Always":
        return Container(image, resources, ())
    requests = resize.requests(text(raw, "name"), resources.requests)
    host_ports = tuple(filter(None, each(raw, "ports", _host_port)))
    return Container(image, ContainerResources(requests, resources.limits, is_init), host_ports)


def _host_port(raw: Json) -> HostPort | None:
    port = integer(raw, "hostPort")
    if port <= 0:
        return None
    return HostPort(text(raw, "protocol") or "TCP", port, text(raw, "hostIP") or ANY_ADDRESS)
