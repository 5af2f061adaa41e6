"""The `extenders` of a Policy or a KubeSchedulerConfiguration."""

import re
from collections.abc import Sequence
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from extender.model.demand import is_extended
from extender.model.fields import FieldError
from extender.model.meta import DNS_LABEL
from extender.policy.sections import Section

AHEAD, DECIDE = "/ahead", "/decide"
"""The URL prefixes of decide mode, with and without placing ahead."""

_DOMAIN_AND_NAME = re.compile(
    rf"(?=[^/]{{1,244}}/){DNS_LABEL}(?:\.{DNS_LABEL})*/[A-Za-z0-9](?:[-\w.]{{0,61}}[A-Za-z0-9])?",
    re.ASCII,
)


class TlsConfig(Section):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: str = ""
    key_data: str = ""
    ca_data: str = ""


class ManagedResource(Section):
    name: str
    ignored_by_scheduler: bool = False

    @field_validator("name")
    @classmethod
    def _is_extended(cls, name: str) -> str:
        if not (is_extended(name) and _DOMAIN_AND_NAME.fullmatch(name)):
            raise FieldError("must name an extended resource, such as example.com/gpu")
        return name


class Extender(Section):
    url_prefix: str = ""
    api_version: str = ""  # unused by 1.9, but still in files that began on earlier releases
    filter_verb: str = ""
    prioritize_verb: str = ""
    weight: int = 0
    preempt_verb: str = ""
    bind_verb: str = ""
    enable_https: bool = False
    tls_config: TlsConfig | None = None
    http_timeout: int = 0
    node_cache_capable: bool = False
    managed_resources: list[ManagedResource] = []
    ignorable: bool = False

    @model_validator(mode="after")
    def _weighted_if_it_prioritizes(self) -> Self:
        if self.prioritize_verb and self.weight <= 0:
            raise FieldError("must be greater than 0 when there is a prioritizeVerb", "weight")
        return self

    @property
    def decides(self) -> bool:
        return self.url_prefix.rstrip("/").endswith((AHEAD, DECIDE))

    @property
    def places_ahead(self) -> bool:
        return self.url_prefix.rstrip("/").endswith(AHEAD)


class ConfiguredExtender(Extender):
    """A KubeSchedulerConfiguration has these two fields in another form."""

    enable_https: bool = Field(False, alias="enableHTTPS")
    http_timeout: Any = None


def check_extenders(extenders: Sequence[Extender]) -> None:
    binders = [index for index, extender in enumerate(extenders) if extender.bind_verb]
    if len(binders) > 1:
        raise FieldError("only one extender may bind", "extenders", binders[1], "bindVerb")
    managed: set[str] = set()
    for index, extender in enumerate(extenders):
        for position, resource in enumerate(extender.managed_resources):
            if resource.name in managed:
                path = ("extenders", index, "managedResources", position, "name")
                raise FieldError(f"{resource.name} is already managed", *path)
            managed.add(resource.name)


def ignored_resources(extenders: Sequence[Extender]) -> list[str]:
    """The resources that another extender accounts for, so that nodes need not list them."""
    managed = (resource for extender in extenders for resource in extender.managed_resources)
    return [resource.name for resource in managed if resource.ignored_by_scheduler]
