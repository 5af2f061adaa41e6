"""Finds the Policy or KubeSchedulerConfiguration in a file: bare, in a ConfigMap, or among others.

Every command reads these files through here.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from extender.documents.errors import FieldPath, InputError
from extender.documents.reading import Located, parse_documents, read_documents
from extender.model.fields import FieldError
from extender.policy.checks import check_policy
from extender.policy.configuration import GROUP, KIND, Configuration
from extender.policy.schema import PolicyFile

MAX_BYTES = 1 << 20  # as much as a ConfigMap holds
POLICY_KEY = "policy.cfg"

_WANTED = f"a Policy or a {KIND}"
_OUR_GROUPS = ("", GROUP, "componentconfig")
_DECLARES_OUR_KIND = re.compile(rf"""kind["']?\s*:\s*["']?(Policy|{KIND})\b""", re.IGNORECASE)
_LITERAL_BLOCK = re.compile(rb":\s+\|")


class _Place(NamedTuple):
    document: Located
    holder: Located | None = None
    """The text in a ConfigMap that the document was parsed from."""

    def error(self, problem: str, path: FieldPath = ()) -> InputError:
        error = self.document.error(problem, _as_written(self.document.data, path))
        return _in_outer_file(error, self.holder) if self.holder else error


class SchedulerFile:
    """Its content, checked, and the way back from a field to its line."""

    content: PolicyFile | Configuration

    def __init__(self, place: _Place) -> None:
        self.name = (place.holder or place.document).source.name
        self.error = place.error
        data = place.document.data
        with self.blamed():
            if _field(data, "kind") == KIND:
                self.content = Configuration.read(data)
            else:
                self.content = PolicyFile.read(data)
                check_policy(self.content)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give a block's FieldError about the content its file and line."""
        try:
            yield
        except FieldError as error:
            raise self.error(error.problem, error.path) from None


def read_scheduler_file(path: Path) -> SchedulerFile:
    return find_scheduler_file(read_documents(path, MAX_BYTES), str(path))


def find_scheduler_file(documents: Sequence[Located], name: str) -> SchedulerFile:
    if not documents:
        raise InputError(f"is empty; expected {_WANTED}", name)
    if len(documents) == 1 and _field(documents[0].data, "kind") is None:
        return SchedulerFile(_Place(documents[0]))  # A Policy need not say what it is.
    found = [each for document in documents for each in _candidates(document)]
    # Before 1.19, a configuration only pointed at the Policy that held the rules.
    found = [each for each in found if not _field(each.document.data, "algorithmSource")] or found
    if not found:
        problem = f"expected {_WANTED}, on its own or in a ConfigMap"
        raise _Place(documents[0]).error(problem, ("kind",))
    if len(found) > 1:
        raise found[1].error(f"this is the file's second; expected only {_WANTED}")
    return SchedulerFile(found[0])


def _candidates(document: Located) -> Iterator[_Place]:
    data = document.data
    if _is_ours(data):
        yield _Place(document)
    elif isinstance(items := _field(data, "items"), list):
        for index in range(len(items)):
            yield from _candidates(document.child(*_as_written(data, ("items", index))))
    elif _field(data, "kind") == "ConfigMap" and isinstance(files := _field(data, "data"), dict):
        for key, text in files.items():
            if isinstance(text, str) and (key == POLICY_KEY or _DECLARES_OUR_KIND.search(text)):
                yield from _embedded(document.child(*_as_written(data, ("data",)), key), key)


def _embedded(holder: Located, key: str) -> Iterator[_Place]:
    try:
        documents = parse_documents(holder.data.encode(), key)
    except InputError as error:
        raise _in_outer_file(error, holder) from None
    for document in documents:
        if key == POLICY_KEY or _is_ours(document.data):
            yield _Place(document, holder)


def _is_ours(data: Any) -> bool:
    """Other programs have a kind named Policy too."""
    group = str(_field(data, "apiVersion")).rpartition("/")[0]
    return _field(data, "kind") in ("Policy", KIND) and group in _OUR_GROUPS


def _field(data: Any, name: str) -> Any:
    (key,) = _as_written(data, (name,))
    return data.get(key) if isinstance(data, dict) else None


def _as_written(data: Any, path: FieldPath) -> FieldPath:
    """`path` with its keys in the case that the file uses."""
    if not path:
        return ()
    step, rest = path[0], path[1:]
    if isinstance(data, list) and isinstance(step, int):
        return (step, *_as_written(data[step], rest))
    if isinstance(data, dict) and isinstance(step, str):
        for key in (step, *data):
            if key in data and key.lower() == step.lower():
                return (key, *_as_written(data[key], rest))
    return path


def _in_outer_file(error: InputError, text: Located) -> InputError:
    line = text.position().line
    # Only a `|` block keeps the document's lines as lines of the file.
    if _LITERAL_BLOCK.search(b"".join(text.source.raw.splitlines()[line - 1 : line])):
        line += error.line or 0
    return InputError(error.problem, text.source.name, line, text.path + error.path)
