"""A pod's containers: resources, host ports and images."""

import sys
from typing import NamedTuple

from extender.model.demand import ContainerResources
from extender.model.fields import Json, each, integer, nested, text
from extender.model.quantity import amounts

ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str


class Container(NamedTuple):
    name: str
    image: str
    resources: ContainerResources
    host_ports: tuple[HostPort, ...]


def parse_resources(raw: Json) -> ContainerResources:
    return ContainerResources(amounts(raw, "requests"), amounts(raw, "limits"))


def parse_container(raw: Json, is_init: bool) -> Container:
    name, image = text(raw, "name"), sys.intern(text(raw, "image"))
    is_sidecar = is_init and text(raw, "restartPolicy") == "Always"
    resources = nested(raw, "resources", parse_resources)._replace(init=is_init, sidecar=is_sidecar)
    ports = () if resources.runs_to_completion else each(raw, "ports", _host_port)
    return Container(name, image, resources, tuple(filter(None, ports)))


def _host_port(raw: Json) -> HostPort | None:
    port = integer(raw, "hostPort")
    if port <= 0:
        return None
    return HostPort(text(raw, "protocol") or "TCP", port, text(raw, "hostIP") or ANY_ADDRESS)
