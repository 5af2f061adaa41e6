"""Makes the rules that a scheduler's file and the command line ask for."""

from collections.abc import Sequence
from pathlib import Path

from extender.documents.errors import InputError
from extender.engine import builtin
from extender.engine.policy import Policy, build_policy, unknown
from extender.engine.registry import Registry
from extender.engine.spec import Change, PolicySpec, RuleChoice
from extender.model.fields import FieldError
from extender.policy import schema
from extender.policy.arguments import built_in_argument
from extender.policy.configuration import Configuration
from extender.policy.extenders import ignored_resources
from extender.policy.profiles import read_profiles
from extender.policy.reading import SchedulerFile, read_scheduler_file
from extender.policy.settings import with_settings


def load_policy(
    path: Path | None,
    registry: Registry,
    provider: str = builtin.DEFAULT_PROVIDER,
    scheduler_name: str | None = None,
    settings: Sequence[str] = (),
) -> Policy:
    """Without a file, the provider's defaults. Raises InputError."""
    if provider not in builtin.PROVIDER_WEIGHTS:
        raise InputError(unknown("provider", provider, builtin.PROVIDER_WEIGHTS))
    file = read_scheduler_file(path) if path else None
    spec = spec_of(file, scheduler_name, provider) if file else PolicySpec()
    try:
        return build_policy(with_settings(spec, settings, registry, provider), registry, provider)
    except FieldError as error:
        if file and error.path:
            raise file.error(error.problem, error.path) from None
        raise InputError(error.problem) from None


def spec_of(
    file: SchedulerFile, scheduler_name: str | None = None, provider: str = builtin.DEFAULT_PROVIDER
) -> PolicySpec:
    """Checks everything but the names and arguments of users' rules. Raises InputError."""
    content = file.content
    with file.blamed():
        if isinstance(content, Configuration):
            packs = "MostRequestedPriority" in builtin.PROVIDER_WEIGHTS[provider]
            return PolicySpec(profiles=read_profiles(content, scheduler_name, packs=packs))
        return _policy_spec(content)


def _policy_spec(policy: schema.PolicyFile) -> PolicySpec:
    changes = []
    if weight := policy.hard_pod_affinity_symmetric_weight:
        changes.append(Change("InterPodAffinityPriority", {"hard_pod_affinity_weight": weight}))
    if ignored := ignored_resources(policy.extenders):
        changes.append(Change("PodFitsResources", {"ignored_resources": ignored}))
    return PolicySpec(
        predicates=_choices("predicates", policy.predicates, builtin.PREDICATE_NAMES),
        priorities=_choices("priorities", policy.priorities, builtin.PRIORITY_NAMES),
        always_check_all=policy.always_check_all_predicates,
        changes=tuple(changes),
    )


def _choices(
    section: str,
    entries: Sequence[schema.Predicate | schema.Priority] | None,
    built_in: frozenset[str],
) -> tuple[RuleChoice, ...] | None:
    if entries is None:
        return None
    choices = []
    for position, entry in enumerate(entries):
        argument = entry.argument
        if entry.name == "RequestedToCapacityRatioPriority":
            argument = argument.get("requestedToCapacityRatioArguments", argument)
        if entry.name in built_in:
            try:
                argument = built_in_argument(entry.name, argument)
            except FieldError as error:
                raise error.under(section, position, "argument") from None
        weight = entry.weight if isinstance(entry, schema.Priority) else 1
        choices.append(RuleChoice(entry.name, argument, weight))
    return tuple(choices)
