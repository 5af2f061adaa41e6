"""Turns a choice of rule names into the rules themselves, in running order."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Any, NamedTuple

from extender.engine import builtin
from extender.engine.choices import Choices, choose, summary
from extender.engine.registry import R, Registration, Registry
from extender.engine.spec import PolicySpec, Profile, RuleChoice
from extender.model.fields import FieldError, dotted
from extender.model.pod import Pod
from extender.rules.by_profile import PredicateByProfile, PriorityByProfile
from extender.rules.contract import Predicate, Priority, Rule
from extender.rules.user.outside import OutsideData
from extender.rules.user.owners import AWAITING, Awaiting
from extender.rules.user.runner import UserRule
from extender.rules.user.watched import Watch

PROFILES = "profiles"
"""In what doctor's probe is told, the key of the profiles that are followed."""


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
    profiles: tuple[Profile, ...] = (Profile(),)
    shadow_predicates: tuple[NamedPredicate, ...] = ()
    shadow_priorities: tuple[WeightedPriority, ...] = ()
    """Users' rules with `enforce=False`. No decision runs them."""

    @property
    def rules(self) -> list[NamedPredicate | WeightedPriority]:
        return [
            *self.predicates,
            *self.priorities,
            *self.shadow_predicates,
            *self.shadow_priorities,
        ]

    @property
    def user_rules(self) -> list[UserRule]:
        return [each.rule for each in self.rules if isinstance(each.rule, UserRule)]

    @property
    def kinds(self) -> frozenset[str]:
        """The built-in kinds that the rules read, besides nodes and pods."""
        return frozenset(kind for each in self.rules for kind in each.rule.kinds)

    @property
    def watches(self) -> list[Watch]:
        return sorted({watch for rule in self.user_rules for watch in rule.watches})

    def with_shadows_enforced(self) -> "Policy":
        return _arranged(self, is_shadow=lambda rule: False)

    @property
    def left_off(self) -> list[str]:
        """The hard constraints of a stock kube-scheduler that these rules lack."""
        chosen = {predicate.name for predicate in self.predicates}
        return [name for name in builtin.HARD_CONSTRAINTS if name not in chosen]

    def may_preempt(self, pod: Pod) -> bool:
        """Whether the pod and its profile both allow it."""
        named = (p for p in self.profiles if p.name == pod.spec.scheduler_name)
        return pod.spec.may_preempt and next(named, self.profiles[0]).preempts

    def without_predicate(self, name: str) -> "Policy":
        return replace(self, predicates=tuple(p for p in self.predicates if p.name != name))


def build_policy(
    spec: PolicySpec, registry: Registry, provider: str = builtin.DEFAULT_PROVIDER
) -> Policy:
    """Raises FieldError for a wrong name or argument, with a path if the Policy file holds it."""
    by_profile = {
        profile.name: choose(spec, profile, registry, provider) for profile in spec.profiles
    }
    for profile in spec.profiles:
        choices = by_profile[profile.name]
        report = summary(choices, profile) | {PROFILES: "+".join(by_profile)}
        choices.predicates.append(RuleChoice(builtin.PROBE, report))
    # Profiles differ only in built-in rules, so the others are built once.
    first = by_profile[spec.profiles[0].name]
    policy = Policy(
        (*_built_in_predicates(by_profile), *_custom_predicates(first.predicates, registry)),
        (*_built_in_priorities(by_profile), *_custom_priorities(first.priorities, registry)),
        spec.always_check_all,
        tuple(registry.outside_data),
        profiles=spec.profiles,
    )
    return _arranged(policy, lambda rule: isinstance(rule, UserRule) and rule.is_shadow)


def _arranged(policy: Policy, is_shadow: Callable[[Rule], bool]) -> Policy:
    """With the shadow rules apart, and with pods made to wait for what the others read."""
    predicates = [p for p in policy.predicates + policy.shadow_predicates if p.name != AWAITING]
    priorities = policy.priorities + policy.shadow_priorities
    enforced = [rule for rule in policy.user_rules if not is_shadow(rule)]
    awaiting = Awaiting(frozenset(kind for rule in enforced for kind in rule.kinds))
    predicates += [NamedPredicate(AWAITING, awaiting)] if awaiting.is_needed else []
    return replace(
        policy,
        predicates=tuple(p for p in predicates if not is_shadow(p.rule)),
        priorities=tuple(p for p in priorities if not is_shadow(p.rule)),
        shadow_predicates=tuple(p for p in predicates if is_shadow(p.rule)),
        shadow_priorities=tuple(p for p in priorities if is_shadow(p.rule)),
    )


def _built_in_predicates(by_profile: Mapping[str, Choices]) -> Iterator[NamedPredicate]:
    for name, plain in builtin.PREDICATES:
        chosen = {profile: _last(name, each.predicates) for profile, each in by_profile.items()}
        if any(chosen.values()):
            make = partial(_with_argument, plain)
            yield NamedPredicate(name, _for_profiles(chosen, make, PredicateByProfile))


def _with_argument(plain: Predicate, **argument: Any) -> Predicate:
    takes_one = isinstance(plain, builtin.PREDICATES_WITH_ARGUMENTS)
    return type(plain)(**argument) if takes_one else plain


def _built_in_priorities(by_profile: Mapping[str, Choices]) -> Iterator[WeightedPriority]:
    names = (c.name for each in by_profile.values() for c in each.priorities)
    for name in dict.fromkeys(name for name in names if name in builtin.PRIORITIES):
        chosen = {profile: _last(name, each.priorities) for profile, each in by_profile.items()}
        for weight in sorted({choice.weight for choice in chosen.values() if choice}):
            alike = {p: c if c and c.weight == weight else None for p, c in chosen.items()}
            rule = _for_profiles(alike, builtin.PRIORITIES[name], PriorityByProfile)
            yield WeightedPriority(name, rule, weight)


def _last(name: str, choices: list[RuleChoice]) -> RuleChoice | None:
    """Of a repeated entry, the last one counts."""
    return next((choice for choice in reversed(choices) if choice.name == name), None)


def _for_profiles(
    chosen: Mapping[str, RuleChoice | None],
    make: Callable[..., R],
    by_profile: Callable[[Mapping[str, R | None]], R],
) -> R:
    first, *others = chosen.values()
    if first and all(other == first for other in others):
        return make(**first.argument)
    return by_profile({name: make(**c.argument) if c else None for name, c in chosen.items()})


def _custom_predicates(choices: list[RuleChoice], registry: Registry) -> list[NamedPredicate]:
    custom = []
    for choice in choices:
        if choice.name not in builtin.PREDICATE_NAMES:
            with _blaming("predicates", choice):
                by_argument, known = builtin.PREDICATES_BY_ARGUMENT, builtin.PREDICATE_NAMES
                rule = _custom(choice, registry.predicates, by_argument, known)
            custom.append(NamedPredicate(choice.name, rule))
    # Users' rules are the slowest, so they run last, on the fewest nodes.
    return sorted(custom, key=lambda predicate: predicate.name in registry.predicates)


def _custom_priorities(choices: list[RuleChoice], registry: Registry) -> list[WeightedPriority]:
    # A repeated entry takes its last weight. Entries with different arguments are different rules.
    custom: dict[tuple[str, str], WeightedPriority] = {}
    for choice in choices:
        if choice.name not in builtin.PRIORITY_NAMES:
            with _blaming("priorities", choice):
                by_argument, known = builtin.PRIORITIES_BY_ARGUMENT, builtin.PRIORITY_NAMES
                rule = _custom(choice, registry.priorities, by_argument, known)
            entry = WeightedPriority(choice.name, rule, choice.weight)
            custom[choice.name, repr(choice.argument)] = entry
    return list(custom.values())


@contextmanager
def _blaming(section: str, choice: RuleChoice) -> Iterator[None]:
    try:
        yield
    except FieldError as error:
        if choice.position is not None:
            raise error.under(section, choice.position) from None
        _, *keys = error.path
        raise FieldError(f"{dotted((choice.name, *keys))}: {error.problem}") from None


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
            for extra in choice.argument.keys() - {kind}:
                raise FieldError(unknown("argument", extra, [kind]), "argument", extra)
            return by_argument[kind](**argument)
        if get_close_matches(kind, by_argument, n=1, cutoff=0.75):
            raise FieldError(unknown("argument", kind, by_argument), "argument", kind)
    raise FieldError(unknown("rule", choice.name, [*builtin_names, *registered]), "name")


def unknown(what: str, name: str, known: Collection[str]) -> str:
    nearest = get_close_matches(name, sorted(known), n=1, cutoff=0.5)
    return f"unknown {what} {name!r}" + (f"; did you mean {nearest[0]!r}?" if nearest else "")
