"""Reads `--set RULE.ARGUMENT=VALUE` and `--set RULE.weight=N`."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from extender.documents.errors import InputError
from extender.documents.reading import parse_documents
from extender.engine import builtin
from extender.engine.choices import choose
from extender.engine.policy import unknown
from extender.engine.registry import Registry
from extender.engine.spec import Change, PolicySpec
from extender.model.fields import FieldError
from extender.policy.arguments import built_in_argument
from extender.policy.in_tree import IN_TREE
from extender.policy.schema import MAX_WEIGHT, PredicateArgument, PriorityArgument, checked_argument

_BUILT_IN = builtin.PREDICATE_NAMES | builtin.PRIORITY_NAMES


def with_settings(
    spec: PolicySpec, settings: Sequence[str], registry: Registry, provider: str
) -> PolicySpec:
    """Raises InputError."""
    predicates = {*builtin.PREDICATE_NAMES, *registry.predicates}
    predicates.update(choice.name for choice in spec.predicates or ())
    priorities = {*builtin.PRIORITY_NAMES, *registry.priorities}
    priorities.update(choice.name for choice in spec.priorities or ())
    changes = []
    for setting in settings:
        with _blaming(setting):
            changes.append(_change(setting, predicates, priorities))
    # Weights first: one may switch on the rule that an argument is for.
    in_order = sorted(changes, key=lambda change: change.weight is None)
    spec = replace(spec, changes=(*spec.changes, *in_order))
    chosen = (choose(spec, profile, registry, provider) for profile in spec.profiles)
    on = {choice.name for each in chosen for choice in (*each.predicates, *each.priorities)}
    for setting, change in zip(settings, changes, strict=True):
        if change.argument and change.rule not in on:
            with _blaming(setting):
                raise FieldError(f"{change.rule} is off, so this would change nothing")
    return spec


@contextmanager
def _blaming(setting: str) -> Iterator[None]:
    try:
        yield
    except (FieldError, InputError) as error:
        option = f"--set {setting.partition('=')[0]}"  # The value may be long, or a secret.
        raise InputError(error.problem, option, path=error.path[1:] and error.path) from None


def _change(setting: str, predicates: Collection[str], priorities: Collection[str]) -> Change:
    target, equals, text = setting.partition("=")
    rule, _, key = target.rpartition(".")
    if not (rule and key and equals):
        raise FieldError("expected RULE.ARGUMENT=VALUE or RULE.weight=N")
    if rule not in predicates and rule not in priorities:
        raise FieldError(_no_such_rule(rule, [*predicates, *priorities]))
    value = _value(text)
    if key == "weight" and rule in priorities:
        if type(value) is not int or not 0 <= value <= MAX_WEIGHT:
            raise FieldError("must be a whole number; 0 switches the rule off")
        return Change(rule, weight=value)
    if rule in _BUILT_IN:
        return Change(rule, built_in_argument(rule, {key: value}))
    model = PriorityArgument if rule in priorities else PredicateArgument
    return Change(rule, checked_argument({key: value}, model))


def _no_such_rule(name: str, known: Collection[str]) -> str:
    if (plugin := IN_TREE.get(name)) and (plugin.predicate or plugin.priority):
        rules = " or ".join(filter(None, (plugin.predicate, plugin.priority)))
        return f"{name} is a plugin's name; name its rule, {rules}"
    return unknown("rule", name, known)


def _value(text: str) -> Any:
    """As it would be read in a YAML file. Text that YAML takes for a comment stays text."""
    documents = parse_documents(text.encode(errors="replace"), "the value")
    return documents[0].data if documents else None if text in ("null", "~") else text
