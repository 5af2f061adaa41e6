"""Finds users' rules in plugin files and installed packages, and registers them."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from extender.documents.errors import InputError
from extender.engine.registry import Registration, Registry
from extender.policy.rule_arguments import build_rule
from extender.rules.user import declarations, outside
from extender.rules.user.adapters import UserPredicate, UserPriority
from extender.rules.user.declarations import Declaration
from extender.rules.user.faults import describe, line_in

ENTRY_POINT_GROUP = "kube_extender.rules"
IN_THE_BOX = "extender.gpu"


def load_plugins(files: Sequence[Path] = ()) -> Registry:
    """The rules in the box, those of installed packages, and those in the files."""
    registry = Registry()
    rules = _load(IN_THE_BOX, partial(import_module, IN_THE_BOX), registry)
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.value):
        rules += _load(f"entry point {entry.name} = {entry.value}", entry.load, registry)
    for file in files:
        rules += _load(str(file), partial(_run_file, file), registry)
    register(rules, registry)
    return registry


def register(rules: Iterable[Declaration], registry: Registry) -> None:
    places: dict[tuple[str, str], str] = {}
    # Two plugins may import the same rule.
    for rule in dict.fromkeys(rules):
        try:
            if rule.kind == "predicate":
                build_predicate = partial(build_rule, UserPredicate, rule)
                registry.add_predicate(rule.name, Registration(build_predicate))
            else:
                build_priority = partial(build_rule, UserPriority, rule)
                registry.add_priority(rule.name, Registration(build_priority, rule.weight))
        except ValueError as error:
            other = places.get((rule.kind, rule.name), "built in")
            raise InputError(f"{error} ({other})", rule.file, rule.line) from None
        places[rule.kind, rule.name] = rule.place


def rules_among(objects: Iterable[object]) -> list[Declaration]:
    identities = set(map(id, objects))
    return [rule for rule in declarations.DECLARED if id(rule.target) in identities]


def _load(source: str, load: Callable[[], Any], registry: Registry) -> list[Declaration]:
    """What importing declares, and what the result holds from modules imported before."""
    rules_before, data_before = len(declarations.DECLARED), len(outside.DECLARED)
    try:
        loaded = load()
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:
        problem = f"cannot load the plugin: {describe(error)}"
        raise InputError(problem, source, line_in(source, error)) from error
    held = list(vars(loaded).values()) if isinstance(loaded, ModuleType) else [loaded]
    rules = declarations.DECLARED[rules_before:] + rules_among(held)
    if not rules:
        raise InputError("has no rules; mark them with @predicate or @priority", source)
    held_data = [value for value in held if isinstance(value, outside.OutsideData)]
    for data in outside.DECLARED[data_before:] + held_data:
        if data not in registry.outside_data:
            registry.outside_data.append(data)
    return rules


def _run_file(file: Path) -> ModuleType:
    try:
        source = file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the plugin: {error.strerror}", str(file)) from None
    # Last, so that it can import its neighbours, but none of them hides an installed module.
    if (folder := str(file.absolute().parent)) not in sys.path:
        sys.path.append(folder)
    module = ModuleType(f"extender_plugin_{len(sys.modules)}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # dataclasses and typing look a class's module up.
    exec(compile(source, str(file), "exec"), vars(module))
    return module
