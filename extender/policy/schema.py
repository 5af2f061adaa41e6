"""The fields of a scheduler Policy, and the checks that need only one entry."""

import re
from difflib import get_close_matches
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator
from pydantic.alias_generators import to_camel

from extender.model.fields import FieldError
from extender.model.meta import DNS_LABEL

MAX_WEIGHT = (2**63 - 1) // 10 - 1

_DOMAIN_AND_NAME = re.compile(
    rf"(?=[^/]{{1,244}}/){DNS_LABEL}(?:\.{DNS_LABEL})*/[A-Za-z0-9](?:[-\w.]{{0,61}}[A-Za-z0-9])?",
    re.ASCII,
)

Name = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    """Read as Go reads it: keys in any case, and null the same as absent."""

    model_config = ConfigDict(alias_generator=to_camel, strict=True, frozen=True)

    @classmethod
    def field_names(cls) -> list[str]:
        return [to_camel(name) for name in cls.model_fields]

    @model_validator(mode="before")
    @classmethod
    def _spell_keys_our_way(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = {key.lower(): key for key in cls.field_names()}
        respelled = {}
        for written, value in data.items():
            key = known.get(written.lower())
            if key is None:
                # Skipping it, as Go does, would let a slip of the finger change the policy.
                hint = f"use {', '.join(known.values())}"
                if nearest := get_close_matches(written.lower(), known, n=1):
                    hint = f"did you mean {known[nearest[0]]}?"
                raise FieldError(f"unknown field; {hint}", written)
            if key in respelled:
                raise FieldError(f"{key} is given twice, and case does not count", written)
            respelled[key] = value
        return {key: value for key, value in respelled.items() if value is not None}


class ServiceAffinity(Section):
    labels: list[Name] = []


class LabelsPresence(Section):
    labels: list[Name] = []
    presence: bool = False


class ServiceAntiAffinity(Section):
    label: Name


class LabelPreference(Section):
    label: Name
    presence: bool = False


class ShapePoint(Section):
    utilization: int = Field(0, ge=0, le=100)
    score: int = Field(0, ge=0, le=10)


class ResourceWeight(Section):
    name: Name
    weight: int = Field(1, ge=0)

    @field_validator("weight")
    @classmethod
    def _zero_is_unset(cls, weight: int) -> int:
        return weight or 1


class CapacityRatio(Section):
    shape: list[ShapePoint] = Field(min_length=1)
    resources: list[ResourceWeight] = Field([], validate_default=True)

    @field_validator("shape")
    @classmethod
    def _rises(cls, shape: list[ShapePoint]) -> list[ShapePoint]:
        for index, (before, point) in enumerate(pairwise(shape), 1):
            if point.utilization <= before.utilization:
                problem = f"must be greater than the {before.utilization} before it"
                raise FieldError(problem, index, "utilization")
        return shape

    @field_validator("resources")
    @classmethod
    def _cpu_and_memory_if_empty(cls, resources: list[ResourceWeight]) -> list[ResourceWeight]:
        return resources or [ResourceWeight(name=name, weight=1) for name in ("cpu", "memory")]


class Argument(Section):
    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise FieldError(f"must hold exactly one of {', '.join(self.field_names())}")
        return self


class PredicateArgument(Argument):
    service_affinity: ServiceAffinity | None = None
    labels_presence: LabelsPresence | None = None


class PriorityArgument(Argument):
    service_anti_affinity: ServiceAntiAffinity | None = None
    label_preference: LabelPreference | None = None
    requested_to_capacity_ratio_arguments: CapacityRatio | None = None


_ARGUMENT_KEYS = {
    "predicates": PredicateArgument.field_names(),
    "priorities": PriorityArgument.field_names(),
}


def _checked_argument(argument: dict[str, Any], model: type[Argument]) -> dict[str, Any]:
    """A built-in argument in full and in our spelling; a user's rule's own as it is."""
    owners = {key.lower(): section for section, keys in _ARGUMENT_KEYS.items() for key in keys}
    built_in = [key for key in argument if key.lower() in owners]
    if not built_in:
        return argument
    for key in built_in:
        if _ARGUMENT_KEYS[owners[key.lower()]] != model.field_names():
            raise FieldError(f"this argument belongs under {owners[key.lower()]}", key)
    return model.model_validate(argument).model_dump(by_alias=True, exclude_none=True)


class Predicate(Section):
    name: Name
    argument: dict[str, Any] = {}

    @field_validator("argument")
    @classmethod
    def _check_argument(cls, argument: dict[str, Any]) -> dict[str, Any]:
        return _checked_argument(argument, PredicateArgument)


class Priority(Section):
    name: Name
    weight: int = Field(gt=0, le=MAX_WEIGHT)
    argument: dict[str, Any] = {}

    @field_validator("argument")
    @classmethod
    def _check_argument(cls, argument: dict[str, Any]) -> dict[str, Any]:
        return _checked_argument(argument, PriorityArgument)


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
        reserved = "kubernetes.io/" in name or name.startswith("requests.")
        if reserved or not _DOMAIN_AND_NAME.fullmatch(name):
            raise FieldError("must name an extended resource, such as example.com/gpu")
        return name


class Extender(Section):
    url_prefix: str = ""
    api_version: str = ""  # unused by 1.9, but still in files that began on earlier releases
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: int = 0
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


class PolicyFile(Section):
    kind: Literal["Policy"] = "Policy"
    api_version: Literal["v1", "kubescheduler.config.k8s.io/v1"] = "v1"
    metadata: dict[str, Any] = {}  # means nothing here, but manifest tools add it
    predicates: list[Predicate] | None = None
    priorities: list[Priority] | None = None
    extenders: list[Extender] = []
    hard_pod_affinity_symmetric_weight: int = Field(0, ge=0, le=100)
    always_check_all_predicates: bool = False
