"""Checks a Policy's `argument` against the parameters of a user's rule, and builds the rule."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import orjson
from pydantic import TypeAdapter, ValidationError

from extender.engine.policy import unknown
from extender.model.fields import FieldError
from extender.rules.user.declarations import Declaration
from extender.rules.user.faults import describe, line_in

T = TypeVar("T")


def build_rule(
    adapter: Callable[[Declaration, Mapping[str, Any]], T],
    rule: Declaration,
    argument: Mapping[str, Any],
) -> T:
    """Raises FieldError."""
    try:
        return adapter(rule, _checked(rule, argument))
    except (FieldError, KeyboardInterrupt):
        raise
    except BaseException as error:
        place = f"{rule.file}:{line_in(rule.file, error) or rule.line}"
        raise FieldError(f"cannot set up {rule.name} ({place}): {describe(error)}") from error


def _checked(rule: Declaration, argument: Mapping[str, Any]) -> dict[str, Any]:
    listed = list(inspect.signature(rule.target).parameters.values())
    listed = listed if isinstance(rule.target, type) else _arguments_among(listed)
    named = {p.name: p for p in listed if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in listed)
    checked = dict(argument)
    for name, value in argument.items():
        if name in named:
            checked[name] = _converted(rule, named[name], value)
        elif not takes_any:
            raise FieldError(unknown("argument", name, named), name)
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in argument:
            raise FieldError(f"{rule.name} ({rule.place}) needs the argument {name!r} in a Policy")
    return checked


def _arguments_among(parameters: list[inspect.Parameter]) -> list[inspect.Parameter]:
    return [parameter for parameter in parameters[2:] if parameter.name != "cluster"]


def _converted(rule: Declaration, parameter: inspect.Parameter, value: object) -> object:
    expected = parameter.annotation
    if expected is parameter.empty:
        return value
    if isinstance(expected, str):
        signature = inspect.signature(rule.target, eval_str=True)
        expected = signature.parameters[parameter.name].annotation
    try:
        # As JSON, so that a list will do for a tuple or a set, but "3" will not do for 3.
        return TypeAdapter(expected).validate_json(orjson.dumps(value), strict=True)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].replace("Input should", "must")
        raise FieldError(problem, parameter.name) from None
