"""Dynamic resource allocation, as far as it bears on the rules."""

from typing import NamedTuple

from extender.model.fields import Json, nested, text

DEVICE_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
"""With a class's name, the resource that requests its devices."""


class DeviceClass(NamedTuple):
    extended_resource: str
    """Pods that request this resource can be given the class's devices. May be empty."""


def parse_device_class(raw: Json) -> DeviceClass:
    return DeviceClass(nested(raw, "spec", text, "extendedResourceName"))
