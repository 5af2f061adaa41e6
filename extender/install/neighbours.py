"""What else a scheduler runs beside us, and what decide mode would take from it."""

from collections.abc import Iterator, Sequence

from extender.model.fields import FieldError
from extender.model.releases import Release
from extender.policy.configuration import Configuration, Plugins
from extender.policy.extenders import Extender
from extender.policy.in_tree import IN_TREE, disables, running


def bypassed(config: Configuration, others: Sequence[Extender]) -> list[str]:
    """What never sees a pod that is placed ahead."""
    plugins = {
        plugin.name: None
        for profile in config.profiles
        for point in profile.plugins.by_point().values()
        for plugin in point.enabled
        if plugin.name not in IN_TREE
    }
    return [
        *(f"the extender at {other.url_prefix}" for other in others if other.filter_verb),
        *(f"the plugin {name}" for name in plugins),
    ]


def lost_in_decide_mode(config: Configuration, others: Sequence[Extender]) -> Iterator[FieldError]:
    """We offer the scheduler one node, and choose victims ourselves."""
    for index, extender in enumerate(config.extenders):
        if extender in others:
            for field, why in _lost_verbs(extender):
                problem = f"decide mode cannot honour the extender at {extender.url_prefix}, {why}"
                yield FieldError(problem, "extenders", index, field)
    for index, profile in enumerate(config.profiles):
        for point, position, name in _added_scores(profile.plugins):
            problem = f"decide mode cannot honour the scores of the plugin {name}"
            yield FieldError(problem, "profiles", index, "plugins", point, "enabled", position)


def loses_nominations(plugins: Plugins, release: Release) -> bool:
    """Whether the scheduler, having no PostFilter plugin left, would clear what we nominate."""
    if not release.clears_nominations_without_post_filter:
        return False
    inherits = not disables(plugins.multi_point, "DynamicResources") or any(
        plugin.name == "DynamicResources" for plugin in plugins.multi_point.enabled
    )
    has_one = plugins.post_filter.enabled or (
        inherits and not disables(plugins.post_filter, "DynamicResources")
    )
    return running(plugins, decides=True).preempts and not has_one


def _lost_verbs(extender: Extender) -> Iterator[tuple[str, str]]:
    if extender.prioritize_verb:
        yield "prioritizeVerb", "which would have only one node to score"
    if extender.preempt_verb:
        yield "preemptVerb", "which would not be asked about victims"
    if extender.filter_verb and extender.ignorable:
        yield "ignorable", "which as an ignorable one would filter after the node has been chosen"


def _added_scores(plugins: Plugins) -> Iterator[tuple[str, int, str]]:
    """Under multiPoint, only a weight shows that a plugin scores."""
    for position, plugin in enumerate(plugins.multi_point.enabled):
        if (
            plugin.name not in IN_TREE
            and plugin.weight
            and not disables(plugins.score, plugin.name)
        ):
            yield "multiPoint", position, plugin.name
    for position, plugin in enumerate(plugins.score.enabled):
        if plugin.name not in IN_TREE:
            yield "score", position, plugin.name
