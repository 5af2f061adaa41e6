"""The rules that a Policy can name besides the built-in ones."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from extender.engine import builtin
from extender.rules.contract import Predicate, Priority
from extender.rules.user.outside import OutsideData

R = TypeVar("R", Predicate, Priority)


class Registration(NamedTuple, Generic[R]):
    build: Callable[[Mapping[str, Any]], R]
    """Makes the rule from its Policy argument. Raises FieldError if that is wrong."""
    weight: int = 1
    on_by_default: bool = True


class Registry:
    def __init__(self) -> None:
        self.predicates: dict[str, Registration[Predicate]] = {}
        self.priorities: dict[str, Registration[Priority]] = {}
        self.outside_data: list[OutsideData[Any]] = []

    def add_predicate(self, name: str, registration: Registration[Predicate]) -> None:
        if name in self.predicates or name in builtin.PREDICATE_NAMES:
            raise ValueError(f"there is already a predicate named {name!r}")
        self.predicates[name] = registration

    def add_priority(self, name: str, registration: Registration[Priority]) -> None:
        if name in self.priorities or name in builtin.PRIORITY_NAMES:
            raise ValueError(f"there is already a priority named {name!r}")
        self.priorities[name] = registration
