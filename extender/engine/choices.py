"""Works out which rules a profile runs, and with what arguments and weights. Builds none."""

import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from extender.engine import builtin
from extender.engine.registry import R, Registration, Registry
from extender.engine.spec import Change, PolicySpec, Profile, RuleChoice

PREEMPTION = "DefaultPreemption"


class Choices(NamedTuple):
    predicates: list[RuleChoice]
    priorities: list[RuleChoice]


def choose(spec: PolicySpec, profile: Profile, registry: Registry, provider: str) -> Choices:
    defaults = dict.fromkeys(builtin.DEFAULT_PREDICATES, 1)
    predicates = [
        *map(RuleChoice, builtin.MANDATORY_PREDICATES),
        *_without_aliases(_listed(spec.predicates, defaults, registry.predicates)),
    ]
    priorities = _listed(spec.priorities, builtin.PROVIDER_WEIGHTS[provider], registry.priorities)
    for change in (*profile.changes, *spec.changes):
        # A user's predicate and priority may share a name. The weight is then the priority's.
        is_predicate = change.rule in builtin.PREDICATE_NAMES
        if change.weight is not None:
            _weigh(predicates if is_predicate else priorities, change.rule, change.weight)
        if change.argument:
            predicates, priorities = _changed(predicates, change), _changed(priorities, change)
    return Choices(predicates, priorities)


def summary(choices: Choices, profile: Profile) -> dict[str, str]:
    """What is on of kube-scheduler's own rules. Equal values mean equal weights and arguments."""
    rules = {PREEMPTION: ""} if profile.preempts else {}
    for choice in choices.predicates:
        if choice.name in builtin.HARD_CONSTRAINTS:
            rules[choice.name] = _checksum(choice)
    for choice in choices.priorities:
        if choice.name in builtin.PRIORITY_NAMES:
            rules[choice.name] = f"{choice.weight}{_checksum(choice)}"
    return rules


def _listed(
    listed: tuple[RuleChoice, ...] | None,
    default_weights: Mapping[str, int],
    registered: Mapping[str, Registration[R]],
) -> list[RuleChoice]:
    if listed is not None:
        return [replace(choice, position=position) for position, choice in enumerate(listed)]
    users = {name: each.weight for name, each in registered.items() if each.on_by_default}
    weights = {**default_weights, **users}
    return [RuleChoice(name, weight=weight) for name, weight in weights.items()]


def _without_aliases(choices: Iterable[RuleChoice]) -> list[RuleChoice]:
    return [
        replace(choice, name=name)
        for choice in choices
        for name in builtin.PREDICATE_ALIASES.get(choice.name, [choice.name])
    ]


def _weigh(choices: list[RuleChoice], name: str, weight: int) -> None:
    if all(choice.name != name for choice in choices):
        choices.append(RuleChoice(name))
    weighed = (replace(c, weight=weight) if c.name == name else c for c in choices)
    choices[:] = [choice for choice in weighed if choice.weight]


def _changed(choices: list[RuleChoice], change: Change) -> list[RuleChoice]:
    return [
        RuleChoice(choice.name, {**choice.argument, **change.argument}, choice.weight)
        if choice.name == change.rule
        else choice
        for choice in choices
    ]


def _checksum(choice: RuleChoice) -> str:
    if not choice.argument:
        return ""
    return f"#{zlib.crc32(json.dumps(choice.argument, sort_keys=True).encode()):x}"
