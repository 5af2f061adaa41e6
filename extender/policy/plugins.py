"""Finds users' rules in plugin files and installed packages, and registers them."""

import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from extender.documents.errors import InputError
from extender.engine.registry import Registration, Registry
from extender.policy.plugin_files import PluginFiles, Read
from extender.policy.rule_arguments import build_rule
from extender.rules.user.adapters import UserPredicate, UserPriority
from extender.rules.user.declarations import Declaration, declared_in, rules_among
from extender.rules.user.faults import describe, line_in
from extender.rules.user.outside import OutsideData

ENTRY_POINT_GROUP = "kube_extender.rules"
IN_THE_BOX = "extender.gpu"


def load_plugins(files: Sequence[Path] = (), read: Read = Path.read_bytes) -> Registry:
    """The rules in the box, those of installed packages, and those in the files.

    Each call runs the files afresh, through `read`. Installed packages are imported only once.
    """
    found = _declared(IN_THE_BOX, lambda: [import_module(IN_THE_BOX)])
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.value):
        source, package = f"entry point {entry.name} = {entry.value}", entry.module.split(".")[0]
        found += _declared(source, partial(_load_package, entry.load, package))
    plugin_files = PluginFiles(files, read)
    for file in files:
        found += _declared(str(file), partial(_load_file, plugin_files, file))
    registry = Registry()
    registry.outside_data += dict.fromkeys(each for each in found if isinstance(each, OutsideData))
    register([each for each in found if isinstance(each, Declaration)], registry)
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


def _declared(source: str, load: Callable[[], list[Any]]) -> list[object]:
    """The rules and outside data that these modules declare or hold, or that these objects are."""
    try:
        loaded = load()
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:
        problem = f"cannot load the plugin: {describe(error)}"
        raise InputError(problem, source, line_in(source, error)) from error
    found: list[object] = []
    for each in loaded:
        is_module = isinstance(each, ModuleType)
        held = list(vars(each).values()) if is_module else [each]
        found += declared_in(each) if is_module else []
        found += [*rules_among(held), *(data for data in held if isinstance(data, OutsideData))]
    if not any(isinstance(each, Declaration) for each in found):
        raise InputError("has no rules; mark them with @predicate or @priority", source)
    return found


def _load_package(load: Callable[[], object], package: str) -> list[object]:
    loaded = load()
    return [*_declaring_modules([package]), loaded]


def _load_file(plugin_files: PluginFiles, file: Path) -> list[object]:
    before, imported_before = len(plugin_files.modules), set(plugin_files.installed)
    module = plugin_files.run(file)
    imported = plugin_files.installed - imported_before - {"extender"}
    return [*_declaring_modules(imported), *plugin_files.modules[before:], module]


def _declaring_modules(packages: Collection[str]) -> list[ModuleType]:
    """Found by name, since on a second load an import runs nothing."""
    prefixes = tuple(f"{package}." for package in packages)
    modules = [
        m for name, m in sorted(sys.modules.copy().items()) if f"{name}.".startswith(prefixes)
    ]
    return [each for each in modules if isinstance(each, ModuleType) and declared_in(each)]
