"""What a user asks for, before its names are looked up in the registry."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class RuleChoice:
    name: str
    argument: Mapping[str, Any] = field(default_factory=dict)
    weight: int = 1
    position: int | None = field(default=None, compare=False)
    """Where the Policy lists it, if it is still as the Policy has it."""


@dataclass(frozen=True)
class Change:
    """Changes one rule, and leaves the others as they are."""

    rule: str
    argument: Mapping[str, Any] = field(default_factory=dict)
    """Replaces these keys of the rule's argument. It does not switch a rule on."""
    weight: int | None = None
    """0 switches the rule off, and any other weight switches it on."""


@dataclass(frozen=True)
class Profile:
    """How one profile of a KubeSchedulerConfiguration departs from the default rules."""

    name: str = ""
    changes: tuple[Change, ...] = ()
    preempts: bool = True


@dataclass(frozen=True)
class PolicySpec:
    """None means the provider's defaults. Entries keep the file's order."""

    predicates: tuple[RuleChoice, ...] | None = None
    priorities: tuple[RuleChoice, ...] | None = None
    always_check_all: bool = False
    profiles: tuple[Profile, ...] = (Profile(),)
    """A pod follows the one that its schedulerName names, or else the first."""
    changes: tuple[Change, ...] = ()
    """Made last, in every profile."""
