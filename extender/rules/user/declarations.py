"""The decorators that mark a function or a class as a rule. It can still be called as before."""

import sys
from collections.abc import Callable, Iterable
from types import FrameType, ModuleType
from typing import Any, Concatenate, Literal, NamedTuple, Protocol, TypeVar

from extender.rules.user.reads import Entry, parse_reads
from extender.rules.user.views import Node, Pod

Kind = Literal["predicate", "priority"]

MAX_WEIGHT = 1_000_000

_ON_TARGET = "__extender_rules__"
_IN_MODULE = "__extender_declared__"

_Answer = TypeVar("_Answer", covariant=True)


class _Judge(Protocol[_Answer]):
    def __call__(self, pod: Pod, node: Node, /, *args: Any, **kwargs: Any) -> _Answer: ...


_Rule = Callable[Concatenate[Pod, Node, ...], _Answer] | type[_Judge[_Answer]]
_Predicate = TypeVar("_Predicate", bound=_Rule[str | None])
_Priority = TypeVar("_Priority", bound=_Rule[float])
_Target = TypeVar("_Target", bound=Callable[..., Any])


class Declaration(NamedTuple):
    kind: Kind
    name: str
    target: Callable[..., Any]
    weight: int
    reads: tuple[Entry, ...] | None
    enforce: bool
    file: str
    line: int

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


def predicate(
    name: str, *, reads: Iterable[str] | None = None, enforce: bool = True
) -> Callable[[_Predicate], _Predicate]:
    """Mark `rule(pod, node, **arguments)`, which returns why the pod may not go there, or None.

    A parameter named `cluster` is given the whole cluster. With `enforce=False` the rule is counted
    and logged, and changes nothing. `reads` lists all that it reads from the pod, such as
    "labels[team]", and vouches that its answers can be cached. A class is built from the arguments,
    and its instance is called. It may also have `applies`, `annotate`, `placed` and `version`.
    """
    return _declaring("predicate", name, 1, reads, enforce)


def priority(
    name: str, weight: int = 1, *, reads: Iterable[str] | None = None, enforce: bool = True
) -> Callable[[_Priority], _Priority]:
    """Mark `rule(pod, node, **arguments)`, which scores a node from 0 to 100. As `predicate`."""
    if type(weight) is not int or not 0 < weight <= MAX_WEIGHT:
        raise ValueError(f"weight must be a whole number from 1 to {MAX_WEIGHT}, not {weight!r}")
    return _declaring("priority", name, weight, reads, enforce)


def rules_among(objects: Iterable[object]) -> list[Declaration]:
    # A subclass or a wrapper has the mark too, but is not that rule.
    marked = [each for each in objects if callable(each) and _ON_TARGET in dir(each)]
    return [rule for each in marked for rule in getattr(each, _ON_TARGET) if rule.target is each]


def declared_in(module: ModuleType) -> list[object]:
    """The rules and outside data that running the module declared, under any name or none."""
    return list(vars(module).get(_IN_MODULE, ()))


def note_in_module(declared: object) -> None:
    """The module that is being imported keeps the list, so the list goes when the module does."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if frame and frame.f_globals.get("__name__") != "__main__":
        frame.f_globals.setdefault(_IN_MODULE, []).append(declared)


def _declaring(
    kind: Kind, name: str, weight: int, reads: Iterable[str] | None, enforce: bool
) -> Callable[[_Target], _Target]:
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise TypeError(f'a rule needs a name, as in @{kind}("MyRule")')
    if not isinstance(enforce, bool):
        raise TypeError(f"enforce must be True or False, not {enforce!r}")
    entries = None if reads is None else parse_reads(reads)

    def declare(target: _Target) -> _Target:
        if kind == "priority" and hasattr(target, "annotate"):
            raise TypeError(f"{name} has annotate, which only a predicate may have")
        rule = Declaration(kind, name, target, weight, entries, enforce, *_place_of(name, target))
        setattr(target, _ON_TARGET, (*rules_among([target]), rule))
        note_in_module(rule)
        return target

    return declare


def _place_of(name: str, target: Callable[..., Any]) -> tuple[str, int]:
    """Its file and line. Raises TypeError if it cannot be called as a rule."""
    import inspect  # Slow to import, and every command imports this module.

    is_class = isinstance(target, type)
    function = inspect.unwrap(target.__call__ if is_class else target)  # type: ignore[operator]
    if not inspect.isfunction(function) or inspect.iscoroutinefunction(function):
        raise TypeError(f"{name} must be a plain function, or a class with __call__")
    signature = inspect.signature(function)
    try:
        given = list(signature.bind_partial(*[None] * (3 if is_class else 2)).arguments)
    except TypeError:
        raise TypeError(f"{name} must take a pod and a node") from None
    if given[-2:] == ["node", "pod"] or "cluster" in given:
        raise TypeError(f"{name} must take the pod first and the node second")
    return function.__code__.co_filename, function.__code__.co_firstlineno
