"""Looks through a rule's code, and all that it refers to, before the rule is ever called.

That tells which kinds must be watched for it, and whether its answers can be cached unasked. They
can if all that it reaches is known to be steady. Whatever is not recognised counts against that.
"""

import builtins
import dis
import gc
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, NoneType
from typing import Any

from extender.rules.user.outside import OutsideData
from extender.rules.user.views import to_units
from extender.rules.user.watched import Watch

MAX_OBJECTS = 50_000
# Constants are compared with a copy at each run, so large ones would cost more than they save.
MAX_ITEMS = 1000

_SCALARS = (NoneType, bool, int, float, str, bytes, range, re.Pattern)
_CONTAINERS = (tuple, list, set, frozenset, dict)
_STEADY_MODULES = frozenset(
    "builtins collections fnmatch itertools json math re statistics string zlib".split()  # noqa: SIM905
)
# With print among them, a line that is added to debug a rule is always seen.
_UNSTEADY_BUILTINS = frozenset("eval exec globals id input print setattr __import__".split())  # noqa: SIM905
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_SIDE_DOORS = ("IMPORT_NAME", "STORE_GLOBAL", "STORE_ATTR")


class Reach:
    def __init__(self, *roots: object) -> None:
        self.attributes: set[str] = set()
        """The names of all that its code reads with a dot."""
        self.watches: set[Watch] = set()
        self.outside_data: list[OutsideData[Any]] = []
        self._is_steady = True
        self._items = 0
        self._getters: list[Callable[[], object]] = []
        self._modules: list[ModuleType] = []
        seen: dict[int, object] = {}
        queue = deque(roots)
        while queue and len(seen) < MAX_OBJECTS:
            if id(value := queue.popleft()) not in seen:
                seen[id(value)] = value
                queue.extend(self._visit(value))
            if not queue:  # Last, since any function may name another member of a module.
                members = (vars(m).get(name) for m in self._modules for name in self.attributes)
                queue.extend(member for member in members if id(member) not in seen)
        self._is_steady &= not queue and self._items <= MAX_ITEMS
        not_copied = {key: value for key, value in seen.items() if type(value) not in _CONTAINERS}
        self._copies = deepcopy(self._constants(), not_copied) if self._is_steady else None

    def is_steady(self) -> bool:
        """Whether equal reads give equal answers. Never again, once a "constant" has changed."""
        self._is_steady = self._is_steady and self._constants() == self._copies
        return self._is_steady

    def _constants(self) -> list[object]:
        return [get() for get in self._getters]

    def _visit(self, value: object) -> Iterator[object]:
        if type(value) in _SCALARS or value is to_units:
            return
        if isinstance(value, Watch):
            self.watches.add(value)
        elif isinstance(value, OutsideData):
            self.outside_data.append(value)
        elif type(value) in _CONTAINERS:
            self._items += len(inside := gc.get_referents(value))
            yield from inside[:MAX_ITEMS]
        elif library := _library_of(value):
            name = getattr(value, "__name__", "")
            self._is_steady &= library in _STEADY_MODULES and name not in _UNSTEADY_BUILTINS
        elif isinstance(value, FunctionType):
            yield from self._visit_function(value)
        else:
            self._is_steady = False
            if isinstance(value, ModuleType):
                self._modules.append(value)
            else:
                yield from gc.get_referents(value)

    def _visit_function(self, function: FunctionType) -> Iterator[object]:
        getters: list[Callable[[], object]] = [
            partial(getattr, function, name) for name in ("__defaults__", "__kwdefaults__")
        ]
        getters += [partial(_contents, cell) for cell in function.__closure__ or ()]
        for step in _instructions(function.__code__):
            if step.opname == "LOAD_GLOBAL":
                built_in = getattr(builtins, step.argval, None)
                getters.append(partial(function.__globals__.get, step.argval, built_in))
            elif step.opname in _ATTRIBUTE_LOADS:
                self.attributes.add(step.argval)
            elif step.opname in _SIDE_DOORS:
                self._is_steady = False
        self._getters += getters
        return (get() for get in getters)


def _library_of(value: object) -> str:
    """The package of a module, class or function that is Python's or ours. Else empty."""
    module = None
    if isinstance(value, ModuleType):
        module = value.__name__
    elif isinstance(value, FunctionType):
        module = value.__globals__.get("__name__")  # A wrapper's __module__ is not its own.
        if hasattr(value, "__wrapped__"):
            return ""
    elif isinstance(value, type | BuiltinFunctionType):
        module = value.__module__
    package = str(module).partition(".")[0]
    return package if package in sys.stdlib_module_names or package == "extender" else ""


def _contents(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has not been assigned yet.
        return None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
