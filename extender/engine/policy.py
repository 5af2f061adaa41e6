"""Turns a choice of rule names into the rules themselves, in running order."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, NamedTuple

from extender.engine import builtin
from extender.engine.registry import R, Registration, Registry
from extender.engine.spec import PolicySpec, RuleChoice
from extender.model.fields import FieldError
from extender.rules.contract import Predicate, Priority
from extender.rules.user.outside import OutsideData


class NamedPredicate(NamedTuple):
    name: str
    rule: Predicate


class WeightedPriority(NamedTuple):
    name: str
    rule: Priority
    weight: int


@dataclass(frozen=True)
class Policy:
    predicates: tuple[NamedPredicate, ...]
    priorities: tuple[WeightedPriority, ...]
    always_check_all: bool = False
    outside_data: tuple[OutsideData[Any], ...] = ()
    """What the plugins need to have refreshed."""
    digest: str = ""
    """Names these rules, their arguments and their source, in logs and on the status page."""

    @property
    def kinds(self) -> frozenset[str]:
        """The kinds that the rules read, besides nodes and pods."""
        rules = [p.rule for p in self.predicates] + [p.rule for p in self.priorities]
        return frozenset(kind for rule in rules for kind in rule.kinds)

    def without_predicate(self, name: str) -> "Policy":
        return replace(self, predicates=tuple(p for p in self.predicates if p.name != name))


def build_policy(
    spec: PolicySpec, registry: Registry, provider: str = builtin.DEFAULT_PROVIDER
) -> Policy:
    """Raises FieldError, with a path into the Policy file, for a name or argument that is wrong."""
    if provider not in builtin.PROVIDER_WEIGHTS:
        raise FieldError(unknown("provider", provider, builtin.PROVIDER_WEIGHTS))
    predicates, priorities = spec.predicates, spec.priorities
    if predicates is None:
        predicates = _defaults(dict.fromkeys(builtin.DEFAULT_PREDICATES, 1), registry.predicates)
    if priorities is None:
        priorities = _defaults(builtin.PROVIDER_WEIGHTS[provider], registry.priorities)
    return Policy(
        _predicates(predicates, registry),
        _priorities(priorities, registry, spec.hard_pod_affinity_weight),
        spec.always_check_all,
        tuple(registry.outside_data),
    )


def _defaults(
    weights: Mapping[str, int], registered: Mapping[str, Registration[R]]
) -> tuple[RuleChoice, ...]:
    weights = {**weights, **{name: r.weight for name, r in registered.items() if r.on_by_default}}
    return tuple(RuleChoice(name, weight=weight) for name, weight in weights.items())


def _predicates(choices: tuple[RuleChoice, ...], registry: Registry) -> tuple[NamedPredicate, ...]:
    chosen = set(builtin.MANDATORY_PREDICATES)
    custom = []
    for position, choice in enumerate(choices):
        if choice.name in builtin.PREDICATE_NAMES:
            chosen.update(builtin.PREDICATE_ALIASES.get(choice.name, [choice.name]))
            continue
        try:
            rule = _custom(
                choice, registry.predicates, builtin.PREDICATES_BY_ARGUMENT, builtin.PREDICATE_NAMES
            )
        except FieldError as error:
            raise error.under("predicates", position) from None
        custom.append(NamedPredicate(choice.name, rule))
    # Users' rules are the slowest, so they run last, on the fewest nodes.
    custom.sort(key=lambda predicate: predicate.name in registry.predicates)
    return (*(NamedPredicate(*p) for p in builtin.PREDICATES if p[0] in chosen), *custom)


def _priorities(
    choices: tuple[RuleChoice, ...], registry: Registry, hard_pod_affinity_weight: int
) -> tuple[WeightedPriority, ...]:
    known = builtin.priorities(hard_pod_affinity_weight)
    # A repeated entry takes its last weight. Entries with different arguments are different rules.
    chosen: dict[tuple[str, str], WeightedPriority] = {}
    for position, choice in enumerate(choices):
        # Upstream reads the argument under this one built-in name, and ignores it under the others.
        has_shape = "requestedToCapacityRatioArguments" in choice.argument
        if choice.name in known and not (has_shape and choice.name.startswith("RequestedTo")):
            rule, argument = known[choice.name], ""
        else:
            try:
                rule = _custom(choice, registry.priorities, builtin.PRIORITIES_BY_ARGUMENT, known)
            except FieldError as error:
                raise error.under("priorities", position) from None
            argument = repr(choice.argument)
        chosen[choice.name, argument] = WeightedPriority(choice.name, rule, choice.weight)
    return tuple(chosen.values())


def _custom(
    choice: RuleChoice,
    registered: Mapping[str, Registration[R]],
    by_argument: Mapping[str, Callable[..., R]],
    builtin_names: Collection[str],
) -> R:
    if choice.name in registered:
        try:
            return registered[choice.name].build(choice.argument)
        except FieldError as error:
            raise error.under("argument") from None
    for kind, argument in choice.argument.items():
        if kind in by_argument:
            return by_argument[kind](**argument)
        if get_close_matches(kind, by_argument, n=1, cutoff=0.75):
            raise FieldError(unknown("argument", kind, by_argument), "argument", kind)
    raise FieldError(unknown("rule", choice.name, [*builtin_names, *registered]), "name")


def unknown(what: str, name: str, known: Collection[str]) -> str:
    nearest = get_close_matches(name, sorted(known), n=1, cutoff=0.5)
    return f"unknown {what} {name!r}" + (f"; did you mean {nearest[0]!r}?" if nearest else "")
