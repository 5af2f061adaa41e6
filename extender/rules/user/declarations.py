"""The decorators that mark a function or a class as a rule. They leave it as it is."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, TypeVar

from extender.rules.user.reads import Reads

F = TypeVar("F", bound=Callable[..., Any])
Kind = Literal["predicate", "priority"]

MAX_WEIGHT = 1_000_000


class Declaration(NamedTuple):
    kind: Kind
    name: str
    target: Callable[..., Any]
    weight: int
    reads: Reads | None
    file: str
    line: int

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


DECLARED: list[Declaration] = []
"""Every rule that this process has imported. Only those of a loaded plugin take effect."""


def predicate(name: str, *, reads: Iterable[str] | None = None) -> Callable[[F], F]:
    """Mark `rule(pod, node, **arguments)`, which returns why the pod may not go there, or None.

    `reads` lists what it reads from the pod, such as "namespace" or "labels[team]", and lets its
    answers be cached. A class is built from the arguments, and its instance is called. It may
    also have `applies(pod)`, `annotate(pod, node)` and `version`.
    """
    return _declaring("predicate", name, 1, reads)


def priority(name: str, weight: int = 1, *, reads: Iterable[str] | None = None) -> Callable[[F], F]:
    """Mark `rule(pod, node, **arguments)`, which scores a node from 0 to 100. As `predicate`."""
    if type(weight) is not int or not 0 < weight <= MAX_WEIGHT:
        raise ValueError(f"weight must be a whole number from 1 to {MAX_WEIGHT}, not {weight!r}")
    return _declaring("priority", name, weight, reads)


def _declaring(kind: Kind, name: str, weight: int, reads: Iterable[str] | None) -> Callable[[F], F]:
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise TypeError(f'a rule needs a name, as in @{kind}("MyRule")')
    declared_reads = None if reads is None else Reads(reads)

    def declare(target: F) -> F:
        import inspect  # Slow to import, and every command imports this module.

        is_class = isinstance(target, type)
        function = inspect.unwrap(target.__call__ if is_class else target)  # type: ignore[operator]
        if not inspect.isfunction(function) or inspect.iscoroutinefunction(function):
            raise TypeError(f"{name} must be a plain function, or a class with __call__")
        try:
            inspect.signature(function).bind_partial(*[None] * (3 if is_class else 2))
        except TypeError:
            raise TypeError(f"{name} must take a pod and a node") from None
        if kind == "priority" and hasattr(target, "annotate"):
            raise TypeError(f"{name} has annotate, which only a predicate may have")
        place = function.__code__.co_filename, function.__code__.co_firstlineno
        DECLARED.append(Declaration(kind, name, target, weight, declared_reads, *place))
        return target

    return declare
