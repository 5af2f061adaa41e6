"""The fields of a scheduler Policy, and the checks that need only one entry."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from extender.model.fields import FieldError
from extender.policy.arguments import Resources, Shape
from extender.policy.extenders import Extender
from extender.policy.sections import Name, Section

MAX_WEIGHT = (2**63 - 1) // 10 - 1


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


class CapacityRatio(Section):
    shape: Shape
    resources: Resources = []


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


def checked_argument(argument: dict[str, Any], model: type[Argument]) -> dict[str, Any]:
    """A built-in argument in full and in our spelling; a user's rule's own as it is."""
    owners = {key.lower(): section for section, keys in _ARGUMENT_KEYS.items() for key in keys}
    built_in = [key for key in argument if key.lower() in owners]
    if not built_in:
        return argument
    for key in built_in:
        if _ARGUMENT_KEYS[owners[key.lower()]] != model.field_names():
            raise FieldError(f"this argument belongs under {owners[key.lower()]}", key)
    return model.read(argument).model_dump(by_alias=True, exclude_none=True)


class Predicate(Section):
    name: Name
    argument: dict[str, Any] = {}

    @field_validator("argument")
    @classmethod
    def _check_argument(cls, argument: dict[str, Any]) -> dict[str, Any]:
        return checked_argument(argument, PredicateArgument)


class Priority(Section):
    name: Name
    weight: int = Field(gt=0, le=MAX_WEIGHT)
    argument: dict[str, Any] = {}

    @field_validator("argument")
    @classmethod
    def _check_argument(cls, argument: dict[str, Any]) -> dict[str, Any]:
        return checked_argument(argument, PriorityArgument)


class PolicyFile(Section):
    kind: Literal["Policy"] = "Policy"
    api_version: Literal["v1", "kubescheduler.config.k8s.io/v1"] = "v1"
    metadata: dict[str, Any] = {}  # means nothing here, but manifest tools add it
    predicates: list[Predicate] | None = None
    priorities: list[Priority] | None = None
    extenders: list[Extender] = []
    hard_pod_affinity_symmetric_weight: int = Field(0, ge=0, le=100)
    always_check_all_predicates: bool = False
