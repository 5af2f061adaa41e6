"""The fields of a KubeSchedulerConfiguration, and the arguments of kube-scheduler's plugins."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from extender.model.fields import FieldError, Json
from extender.policy import arguments
from extender.policy.extenders import ConfiguredExtender, check_extenders
from extender.policy.sections import Name, OpenSection, Section

KIND = "KubeSchedulerConfiguration"
GROUP = "kubescheduler.config.k8s.io"
DEFAULT_SCHEDULER = "default-scheduler"


class Plugin(Section):
    name: Name
    weight: int = Field(0, ge=0, lt=2**31)


class PluginSet(Section):
    enabled: list[Plugin] = []
    disabled: list[Plugin] = []


class Plugins(OpenSection):
    multi_point: PluginSet = PluginSet()
    pre_enqueue: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    pre_bind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    post_bind: PluginSet = PluginSet()

    def by_point(self) -> dict[str, PluginSet]:
        fields = type(self).model_fields
        return {str(field.alias): getattr(self, name) for name, field in fields.items()}


class PluginConfig(Section):
    name: Name
    args: Json = {}


class Profile(OpenSection):
    scheduler_name: Name = DEFAULT_SCHEDULER
    percentage_of_nodes_to_score: int | None = None
    plugins: Plugins = Plugins()
    plugin_config: list[PluginConfig] = []


class LeaderElection(OpenSection):
    leader_elect: bool = True
    resource_name: str = ""
    resource_namespace: str = ""
    resource_lock: str = ""
    lease_duration: Any = None
    renew_deadline: Any = None
    retry_period: Any = None


class ClientConnection(OpenSection):
    kubeconfig: str = ""
    qps: Any = None
    burst: int = 0
    content_type: str = ""
    accept_content_types: str = ""


class Configuration(OpenSection):
    api_version: str = f"{GROUP}/v1"
    kind: Literal["KubeSchedulerConfiguration"]
    client_connection: ClientConnection = ClientConnection()
    leader_election: LeaderElection = LeaderElection()
    percentage_of_nodes_to_score: int | None = None
    parallelism: int | None = None
    pod_initial_backoff_seconds: int | None = None
    pod_max_backoff_seconds: int | None = None
    profiles: list[Profile] = []
    extenders: list[ConfiguredExtender] = []

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_extenders(self.extenders)
        names = [profile.scheduler_name for profile in self.profiles]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise FieldError(f"another profile is named {name}", "profiles", index)
        return self

    @property
    def by_name(self) -> dict[str, Profile]:
        """In the file's order. A file with no profiles has the default one."""
        return {profile.scheduler_name: profile for profile in self.profiles or [Profile()]}

    @property
    def decides(self) -> bool:
        return any(extender.decides for extender in self.extenders)

    @property
    def has_multi_point(self) -> bool:
        """From 1.23. Earlier versions of the format have other plugins and weights."""
        return self.api_version in (f"{GROUP}/v1", f"{GROUP}/v1beta3")


class Args(Section):
    api_version: str = ""
    kind: str = ""


class CapacityRatio(Section):
    shape: arguments.Shape


class ScoringStrategy(arguments.ResourcesArgument):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    requested_to_capacity_ratio: CapacityRatio | None = None

    @model_validator(mode="after")
    def _has_a_shape_if_it_needs_one(self) -> Self:
        if self.type == "RequestedToCapacityRatio" and not self.requested_to_capacity_ratio:
            raise FieldError("is required for this type", "requestedToCapacityRatio")
        return self


class FitArgs(arguments.FitArgument, Args):
    scoring_strategy: ScoringStrategy | None = None


class SpreadArgs(arguments.SpreadArgument, Args):
    defaulting_type: Literal["System", "List"] = "System"

    @model_validator(mode="after")
    def _lists_only_if_it_says_so(self) -> Self:
        if self.default_constraints and self.defaulting_type != "List":
            raise FieldError("must be List when there are defaultConstraints", "defaultingType")
        return self


class BalanceArgs(arguments.BalanceArgument, Args):
    pass


class NodeAffinityArgs(arguments.NodeAffinityArgument, Args):
    pass


class PodAffinityArgs(arguments.PodAffinityArgument, Args):
    pass


class PreemptionArgs(Args):
    """These only let the scheduler cut its search short. The engine searches every node."""

    min_candidate_nodes_percentage: int = 10
    min_candidate_nodes_absolute: int = 100


class VolumeBindingArgs(Args):
    bind_timeout_seconds: int = 600
    shape: list[arguments.ShapePoint] = []


PLUGIN_ARGS: Mapping[str, type[Args]] = {
    "NodeResourcesFit": FitArgs,
    "NodeResourcesBalancedAllocation": BalanceArgs,
    "NodeAffinity": NodeAffinityArgs,
    "InterPodAffinity": PodAffinityArgs,
    "PodTopologySpread": SpreadArgs,
    "DefaultPreemption": PreemptionArgs,
    "VolumeBinding": VolumeBindingArgs,
}
