"""The arguments of the built-in rules. They are named as kube-scheduler's plugins name them."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator
from pydantic.alias_generators import to_snake

from extender.model.fields import FieldError, Json
from extender.policy.sections import Name, Section


class ShapePoint(Section):
    utilization: int = Field(0, ge=0, le=100)
    score: int = Field(0, ge=0, le=10)


def _rises(shape: list[ShapePoint]) -> list[ShapePoint]:
    for index, (before, point) in enumerate(pairwise(shape), 1):
        if point.utilization <= before.utilization:
            problem = f"must be greater than the {before.utilization} before it"
            raise FieldError(problem, index, "utilization")
    return shape


Shape = Annotated[list[ShapePoint], Field(min_length=1), AfterValidator(_rises)]


class ResourceWeight(Section):
    name: Name
    weight: int = Field(1, ge=0)

    @field_validator("weight")
    @classmethod
    def _zero_is_unset(cls, weight: int) -> int:
        return weight or 1


def _each_once(resources: list[ResourceWeight]) -> list[ResourceWeight]:
    names = [resource.name for resource in resources]
    for index, name in enumerate(names):
        if name in names[:index]:
            raise FieldError(f"{name} is listed twice", index, "name")
    return resources


Resources = Annotated[list[ResourceWeight], AfterValidator(_each_once)]


class Expression(Section):
    key: Name
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[str] = []

    @model_validator(mode="after")
    def _has_the_values_that_it_needs(self) -> Self:
        if bool(self.values) == (self.operator in ("Exists", "DoesNotExist")):
            problem = "must be empty" if self.values else "must not be empty"
            raise FieldError(f"{problem} with the operator {self.operator}", "values")
        return self


class NodeTerm(Section):
    match_expressions: list[Expression] = []
    match_fields: list[Expression] = []


class NodeTerms(Section):
    node_selector_terms: list[NodeTerm] = []


class PreferredTerm(Section):
    weight: int = Field(0, ge=0, le=100)
    preference: NodeTerm = NodeTerm()


class NodeAffinity(Section):
    required: NodeTerms | None = Field(None, alias="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: list[PreferredTerm] = Field(
        [], alias="preferredDuringSchedulingIgnoredDuringExecution"
    )


class DefaultConstraint(Section):
    """It has no selector: the pod's Services and controller give that."""

    max_skew: int = Field(gt=0, lt=2**31)
    topology_key: Name
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    min_domains: int | None = None
    node_affinity_policy: Literal["Honor", "Ignore"] | None = None
    node_taints_policy: Literal["Honor", "Ignore"] | None = None
    match_label_keys: list[str] = []


class FitArgument(Section):
    ignored_resources: list[Name] = []
    ignored_resource_groups: list[Name] = []


class NodeAffinityArgument(Section):
    added_affinity: NodeAffinity | None = None


class SpreadArgument(Section):
    default_constraints: list[DefaultConstraint] = []


class ResourcesArgument(Section):
    resources: Resources = []


class RatioArgument(ResourcesArgument):
    shape: Shape | None = None


class BalanceArgument(ResourcesArgument):
    @field_validator("resources")
    @classmethod
    def _unweighted(cls, resources: Resources) -> Resources:
        for index, resource in enumerate(resources):
            if resource.weight != 1:
                raise FieldError("must be 1: balance counts all resources alike", index, "weight")
        return resources


class PodAffinityArgument(Section):
    hard_pod_affinity_weight: int = Field(1, ge=0, le=100)
    ignore_preferred_terms_of_existing_pods: bool = False


ARGUMENTS: Mapping[str, type[Section]] = {
    "PodFitsResources": FitArgument,
    "MatchNodeSelector": NodeAffinityArgument,
    "EvenPodsSpread": SpreadArgument,
    "LeastRequestedPriority": ResourcesArgument,
    "MostRequestedPriority": ResourcesArgument,
    "RequestedToCapacityRatioPriority": RatioArgument,
    "BalancedResourceAllocation": BalanceArgument,
    "NodeAffinityPriority": NodeAffinityArgument,
    "InterPodAffinityPriority": PodAffinityArgument,
    "EvenPodsSpreadPriority": SpreadArgument,
}


def built_in_argument(rule: str, written: Mapping[str, Any]) -> Json:
    """The keywords that build the rule. Raises FieldError."""
    if rule not in ARGUMENTS:
        if written:
            raise FieldError(f"{rule} takes no argument", next(iter(written)))
        return {}
    argument = ARGUMENTS[rule].read(written)
    whole = argument.model_dump(by_alias=True)
    return {to_snake(key): whole[key] for key in argument.as_written()}
