"""Faults in a scheduler's configuration that hide the extender or let pods past it."""

from collections.abc import Iterator
from typing import NamedTuple

from extender.install import neighbours
from extender.install.doctor.result import Result, finding, ok
from extender.model.releases import Release
from extender.policy.configuration import Configuration
from extender.policy.extenders import Extender
from extender.policy.reading import SchedulerFile

PRINT_IT = "`extender scheduler-config` prints"


class Setup(NamedTuple):
    file: SchedulerFile

    @property
    def configuration(self) -> Configuration | None:
        """None for a Policy, which holds neither names nor plugins."""
        content = self.file.content
        return content if isinstance(content, Configuration) else None

    @property
    def ours(self) -> list[Extender]:
        """Only one extender may bind. If none does, any that filters may be this one."""
        filtering = [each for each in self.file.content.extenders if each.filter_verb == "filter"]
        return (
            [each for each in filtering if each.decides]
            or [each for each in filtering if each.bind_verb]
            or filtering
        )

    @property
    def decides(self) -> bool:
        return any(entry.decides for entry in self.ours)


def check_setup(setup: Setup, scheduler_name: str, release: Release) -> list[Result]:
    findings = list(_check_entries(setup))
    if config := setup.configuration:
        findings += _check_profile(config, scheduler_name)
        if setup.decides:
            findings += _check_neighbours(setup, config, scheduler_name, release)
    named = [result._replace(text=f"{setup.file.name}: {result.text}") for result in findings]
    return named or [ok(f"{setup.file.name} is sound")]


def _check_entries(setup: Setup) -> Iterator[Result]:
    if not setup.ours:
        yield finding("no extender has filterVerb: filter", f"add the entry that {PRINT_IT}")
    for entry in setup.ours:
        if entry.ignorable:
            yield finding(
                "with ignorable: true, pods are bound even when the extender fails or refuses",
                "set ignorable: false",
            )
        if entry.bind_verb != "bind":
            yield finding(
                "the extender does not bind, so a burst of pods can break its rules",
                "set bindVerb: bind",
            )
        if entry.managed_resources:
            yield finding(
                "with managedResources, only pods that request those reach the extender",
                "remove managedResources",
            )


def _check_profile(config: Configuration, scheduler_name: str) -> Iterator[Result]:
    if scheduler_name not in config.by_name:
        yield finding(
            f"no profile is named {scheduler_name}",
            f"pass --scheduler-name with one of: {', '.join(config.by_name)}",
        )
        return
    own = config.by_name[scheduler_name].percentage_of_nodes_to_score
    if ((config.percentage_of_nodes_to_score if own is None else own) or 0) < 100:
        yield finding(
            "above 100 nodes the scheduler offers only a sample, which can miss the one that fits",
            f"set percentageOfNodesToScore: 100{'' if own is None else ' in the profile'}",
        )


def _check_neighbours(
    setup: Setup, config: Configuration, scheduler_name: str, release: Release
) -> Iterator[Result]:
    others = [each for each in config.extenders if each not in setup.ours]
    bypassed = neighbours.bypassed(config, others)
    if bypassed and any(entry.places_ahead for entry in setup.ours):
        yield finding(
            f"pods that are placed ahead bypass {' and '.join(bypassed)}",
            "end the urlPrefix with /decide, as `extender scheduler-config --no-place-ahead` does",
        )
    position = [each.decides for each in config.extenders].index(True)
    if later := [each.url_prefix for each in config.extenders[position + 1 :] if each.filter_verb]:
        yield finding(
            f"{' and '.join(later)} would filter after the node has been chosen",
            "list this extender last",
        )
    for loss in neighbours.lost_in_decide_mode(config, others):
        yield finding(loss.problem, "print the configuration again, with --from and --mode advise")
    profile = config.by_name.get(scheduler_name)
    if profile and neighbours.loses_nominations(profile.plugins, release):
        yield finding(
            "with no postFilter plugin, the scheduler clears the nominations of pods that preempt",
            "do not disable DynamicResources",
        )
