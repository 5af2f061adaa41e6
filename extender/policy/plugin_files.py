"""Runs plugin files, and the modules beside them, apart from the process's own imports.

Nothing stays in sys.modules or sys.path, and no bytecode is cached. So each load reads the files as
they are now, and shares nothing with the rules that it replaces.
"""

import builtins
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from extender.documents.errors import InputError

Read = Callable[[Path], bytes]


class PluginFiles:
    def __init__(self, files: Sequence[Path], read: Read) -> None:
        self.modules: list[ModuleType] = []
        """All that have been run, in the order in which they finished."""
        self.installed: set[str] = set()
        """The names of the other modules that those imported."""
        self._folders = list(dict.fromkeys(file.parent for file in files))
        self._read = read
        self._by_name: dict[str, ModuleType] = {}
        self._by_file: dict[Path, ModuleType] = {}
        self._builtins = vars(builtins) | {"__import__": self._import}

    def run(self, file: Path, name: str = "") -> ModuleType:
        """Once, even if one plugin also imports another."""
        if known := self._by_file.get(file):
            return known
        try:
            source = self._read(file)
        except OSError as error:
            raise InputError(f"cannot read the plugin: {error.strerror}", str(file)) from None
        listed_as = f"extender_plugin_{name or file.stem}"
        module = self._by_file[file] = ModuleType(listed_as)
        module.__file__, module.__package__ = str(file), name.rpartition(".")[0]
        if file.name == "__init__.py":
            module.__path__, module.__package__ = [str(file.parent)], name
        vars(module)["__builtins__"] = self._builtins
        sys.modules[listed_as] = module  # While it runs, for dataclasses look their module up.
        try:
            exec(compile(source, str(file), "exec", dont_inherit=True), vars(module))
        except BaseException:
            del self._by_file[file]
            raise
        finally:
            sys.modules.pop(listed_as, None)
        self.modules.append(module)
        return module

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        if level:
            name = resolve_name("." * level + name, (globals or {}).get("__package__"))
        top = name.partition(".")[0]
        if not self._is_neighbour(top):
            self.installed.add(name)
            try:
                return builtins.__import__(name, globals, locals, fromlist or ())
            except ModuleNotFoundError:
                for folder in self._folders:  # So that creating the file counts as an edit.
                    with suppress(OSError):
                        self._read(folder / f"{top}.py")
                raise
        module = self._neighbour(name)
        if not module:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        for member in fromlist or ():
            if not hasattr(module, member):
                self._neighbour(f"{name}.{member}")
        return module if fromlist else self._neighbour(top) or module

    def _is_neighbour(self, name: str) -> bool:
        """A neighbour never hides an installed module, unless that is the very same file."""
        if name in self._by_name:
            return True
        if name in sys.modules or not (found := _locate(name, self._folders)):
            return False
        installed = find_spec(name)
        return not installed or Path(installed.origin or found).resolve() == found.resolve()

    def _neighbour(self, name: str) -> ModuleType | None:
        if name not in self._by_name:
            above, _, last = name.rpartition(".")
            parent = self._neighbour(above) if above else None
            folders = list(map(Path, getattr(parent, "__path__", ()))) if above else self._folders
            if not (found := _locate(last, folders)):
                return None
            if found.is_dir():
                module = ModuleType(name)
                module.__path__ = [str(found)]
            else:
                module = self.run(found, name)
            self._by_name[name] = module
            if parent:
                setattr(parent, last, module)
        return self._by_name[name]


def _locate(name: str, folders: Sequence[Path]) -> Path | None:
    """A package's first file, a module's file, or a plain folder of modules."""
    forms = (f"{name}/__init__.py", f"{name}.py", name)
    paths = [folder / form for form in forms for folder in folders]
    return next((p for p in paths if (p.is_dir() if p.name == name else p.is_file())), None)
