"""Reads the profiles of a KubeSchedulerConfiguration as changes to the default rules."""

from collections.abc import Iterator
from difflib import get_close_matches

from extender.engine import spec
from extender.engine.spec import Change
from extender.model.fields import FieldError, Json
from extender.policy import configuration
from extender.policy.arguments import ARGUMENTS, built_in_argument
from extender.policy.configuration import DEFAULT_SCHEDULER, PLUGIN_ARGS, Configuration, Profile
from extender.policy.extenders import ignored_resources
from extender.policy.in_tree import IN_TREE, running

FIT = "NodeResourcesFit"
LONGEST_BIND_SECONDS = 600

_STRATEGIES = {
    "LeastAllocated": "LeastRequestedPriority",
    "MostAllocated": "MostRequestedPriority",
    "RequestedToCapacityRatio": "RequestedToCapacityRatioPriority",
}


def read_profiles(
    config: Configuration, scheduler_name: str | None, *, packs: bool = False
) -> tuple[spec.Profile, ...]:
    """The named profile, or else all of them, the default scheduler's first.

    With `packs`, a profile that states no scoring strategy has MostAllocated. Raises FieldError.
    """
    if scheduler_name and scheduler_name not in config.by_name:
        problem = f"no profile is named {scheduler_name}; choose from {', '.join(config.by_name)}"
        raise FieldError(problem, "profiles")
    profiles = []
    for index, (name, profile) in enumerate(config.by_name.items()):
        if scheduler_name in (None, name):
            try:
                profiles.append(_read(profile, config, packs))
            except FieldError as error:
                raise error.under("profiles", index) from None
    return tuple(sorted(profiles, key=lambda profile: profile.name != DEFAULT_SCHEDULER))


def plugin_args(profile: Profile) -> dict[str, Json]:
    """The arguments that the profile gives to in-tree plugins, checked. Raises FieldError."""
    found: dict[str, Json] = {}
    for index, entry in enumerate(profile.plugin_config):
        try:
            _refuse_misspelt(entry.name)
            if any(entry.name == earlier.name for earlier in profile.plugin_config[:index]):
                raise FieldError(f"{entry.name} is configured twice", "name")
            if entry.name in PLUGIN_ARGS:
                found[entry.name] = _checked(entry)
        except FieldError as error:
            raise error.under("pluginConfig", index) from None
    return found


def _checked(entry: configuration.PluginConfig) -> Json:
    try:
        args = PLUGIN_ARGS[entry.name].read(entry.args)
        if isinstance(args, configuration.VolumeBindingArgs):
            if args.shape:
                problem = "cannot be honoured: the extender does not score storage capacity"
                raise FieldError(problem, "shape")
            if args.bind_timeout_seconds > LONGEST_BIND_SECONDS:
                problem = f"cannot be honoured: room is held for at most {LONGEST_BIND_SECONDS} s"
                raise FieldError(problem, "bindTimeoutSeconds")
    except FieldError as error:
        raise error.under("args") from None
    return args.as_written()


def _refuse_misspelt(name: str, *path: str | int) -> None:
    """Any other name is an added plugin's, which runs in the scheduler."""
    if name not in IN_TREE and (nearest := get_close_matches(name, IN_TREE, 1, cutoff=0.92)):
        raise FieldError(f"unknown plugin {name!r}; did you mean {nearest[0]!r}?", *path, "name")


def _read(profile: Profile, config: Configuration, packs: bool) -> spec.Profile:
    if not config.has_multi_point:
        profile = _unchanged_from_the_defaults(profile, config)
    for point, plugins in profile.plugins.by_point().items():
        for index, enabled in enumerate(plugins.enabled):
            _refuse_misspelt(enabled.name, "plugins", point, "enabled", index)
    args = plugin_args(profile)
    if ignored := ignored_resources(config.extenders):
        # As in kube-scheduler, these replace the profile's own.
        args[FIT] = args.get(FIT, {}) | {"ignoredResources": ignored}
    if args.get("PodTopologySpread", {}).get("defaultingType") == "List":
        args["PodTopologySpread"].setdefault("defaultConstraints", [])
    else:
        args.pop("PodTopologySpread", None)
    on = running(profile.plugins, decides=config.decides)
    changes: list[Change] = []
    for name, plugin in IN_TREE.items():
        given = args.get(name, {})
        if plugin.predicate:
            changes.append(_change(plugin.predicate, given, int(name in on.filters)))
        if name == FIT:
            changes += _strategy(given.get("scoringStrategy"), on.weights.get(name, 0), packs)
        elif plugin.priority:
            changes.append(_change(plugin.priority, given, on.weights.get(name, 0)))
    return spec.Profile(profile.scheduler_name, tuple(changes), on.preempts)


def _unchanged_from_the_defaults(profile: Profile, config: Configuration) -> Profile:
    """An older version of the format will do only as `scheduler-config` prints it."""
    points = profile.plugins.by_point().values()
    if profile.plugin_config or any(
        p.enabled or (p.disabled and not config.decides) for p in points
    ):
        raise FieldError("plugins can be read only in v1 and v1beta3; up to 1.22, use a Policy")
    return profile.model_copy(update={"plugins": configuration.Plugins()})


def _strategy(strategy: Json | None, weight: int, packs: bool) -> Iterator[Change]:
    strategy = strategy or {"type": "MostAllocated" if packs else "LeastAllocated"}
    given = strategy | strategy.get("requestedToCapacityRatio", {})
    for kind, rule in _STRATEGIES.items():
        yield _change(rule, given, weight if kind == strategy["type"] else 0)


def _change(rule: str, args: Json, weight: int) -> Change:
    """A plugin's filter and its score are two rules. Each gets the arguments that it takes."""
    taken = ARGUMENTS[rule].field_names() if rule in ARGUMENTS else ()
    argument = built_in_argument(rule, {key: args[key] for key in taken if key in args})
    return Change(rule, argument, weight)
