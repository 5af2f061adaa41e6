"""Faults in a scheduler's configuration that hide the extender or let pods past it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from extender.documents.errors import InputError
from extender.documents.reading import Located, read_documents
from extender.install.doctor.result import Result, finding, ok
from extender.install.scheduler_config import DEFAULT_SCHEDULER

MAX_BYTES = 1 << 20  # as much as a ConfigMap holds
PRINT_IT = "`extender scheduler-config` prints"


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class Profile(_Model):
    scheduler_name: str = DEFAULT_SCHEDULER
    percentage_of_nodes_to_score: int | None = None


class Entry(_Model):
    url_prefix: str = ""
    filter_verb: str = ""
    bind_verb: str = ""
    ignorable: bool = False
    managed_resources: list[object] | None = None


class Setup(_Model):
    """The parts of a KubeSchedulerConfiguration or a Policy that are checked."""

    kind: Literal["KubeSchedulerConfiguration", "Policy"]
    percentage_of_nodes_to_score: int | None = None
    profiles: list[Profile] | None = None
    extenders: list[Entry] | None = None
    source: str = Field("", validation_alias="-")

    @property
    def by_name(self) -> dict[str, Profile]:
        return {profile.scheduler_name: profile for profile in self.profiles or [Profile()]}

    @property
    def ours(self) -> list[Entry]:
        """Only one extender may bind. If none does, any that filters may be this one."""
        filtering = [entry for entry in self.extenders or [] if entry.filter_verb == "filter"]
        return [entry for entry in filtering if entry.bind_verb] or filtering

    @property
    def decides(self) -> bool:
        return any(entry.url_prefix.rstrip("/").endswith("/decide") for entry in self.ours)


def read_setup(path: Path) -> Setup:
    return parse_setup(read_documents(path, MAX_BYTES), str(path))


def parse_setup(documents: list[Located], source: str) -> Setup:
    if len(documents) != 1:
        raise InputError("expected one KubeSchedulerConfiguration or Policy", source)
    try:
        return Setup.model_validate(documents[0].data).model_copy(update={"source": source})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(first["msg"], source, path=first["loc"]) from None


def check_setup(setup: Setup, scheduler_name: str) -> list[Result]:
    findings = list(_check_entries(setup))
    if setup.kind != "Policy":  # which holds neither names nor a percentage
        findings += _check_profiles(setup, scheduler_name)
    named = [result._replace(text=f"{setup.source}: {result.text}") for result in findings]
    return named or [ok(f"{setup.source} is sound")]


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


def _check_profiles(setup: Setup, scheduler_name: str) -> Iterator[Result]:
    profiles = setup.by_name
    if scheduler_name not in profiles:
        yield finding(
            f"no profile is named {scheduler_name}",
            f"pass --scheduler-name with one of: {', '.join(profiles)}",
        )
        return
    own = profiles.pop(scheduler_name).percentage_of_nodes_to_score
    if ((setup.percentage_of_nodes_to_score if own is None else own) or 0) < 100:
        yield finding(
            "above 100 nodes the scheduler offers only a sample, which can miss the one that fits",
            f"set percentageOfNodesToScore: 100{'' if own is None else ' in the profile'}",
        )
    if profiles and setup.ours:
        yield finding(
            f"other profiles share the extender, and get its rules too: {', '.join(profiles)}",
            "extenders apply to every profile, so run those in a scheduler of their own",
        )
