"""Reads JSON and YAML files into plain data that can still say where it was written."""

import gc
import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from json import detect_encoding
from pathlib import Path
from typing import Any, BinaryIO

from extender.documents import json_syntax
from extender.documents.errors import FieldPath, InputError
from extender.documents.syntax import MAX_DEPTH, TOO_DEEP, Parsed, ParseError, Position
from extender.model.fields import FieldError

MAX_FILE_BYTES = 4 << 30

_CHUNK_BYTES = 1 << 20
# `{kind: Pod}` is YAML, and so are JSON documents with `---` between them. A comment in
# JSON is an error, but one that the JSON parser explains better.
_JSON_OPENING = re.compile(rb'\s*+(?:/[/*]|(?:\[\s*+)*+\{\s*+["}/])')
_YAML_SEPARATOR = b"\n---"

Locate = Callable[[bytes, int, FieldPath], Position]


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    raw: bytes = field(repr=False)
    locate: Locate


@dataclass(frozen=True, slots=True)
class Located:
    """A document, or a part of one. It keeps the whole file's text alive."""

    data: Any
    source: Source
    start: int
    path: FieldPath = ()

    def child(self, *path: str | int) -> "Located":
        data = self.data
        for step in path:
            data = data[step]
        return Located(data, self.source, self.start, self.path + path)

    def position(self, path: FieldPath = ()) -> Position:
        """Scans the file again, so it is for errors only."""
        return self.source.locate(self.source.raw, self.start, self.path + path)

    def error(self, problem: str, path: FieldPath = ()) -> InputError:
        return InputError(problem, self.source.name, self.position(path).line, self.path + path)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn a block's FieldError about this data into an error with its file and line."""
        try:
            yield
        except FieldError as error:
            raise self.error(error.problem, error.path) from None


def is_built_in(obj: dict[str, Any]) -> bool:
    """Custom resources may share a built-in kind's name, as Knative's Service does."""
    group = str(obj.get("apiVersion", "")).rpartition("/")[0]
    return "." not in group or group.endswith(".k8s.io")


def check_kind(located: Located, known: frozenset[str]) -> None:
    """Refuse a kind that is a slip for a known one: skipping the object would change the answer."""
    kind = located.data["kind"]
    if kind in known:
        return
    if not (kind.isascii() and kind.isalnum()):
        raise located.error("must be made of plain letters and digits", ("kind",))
    if is_built_in(located.data) and (meant := _meant(kind, known)):
        raise located.error(f"unknown kind; did you mean {meant}?", ("kind",))


@lru_cache(maxsize=256)
def _meant(kind: str, known: frozenset[str]) -> str | None:
    spellings = {name.lower(): name for name in known}
    nearest = get_close_matches(kind.lower(), spellings, n=1, cutoff=0.85)
    return spellings[nearest[0]] if nearest else None


def read_objects(
    path: Path | str, skim: Callable[[Any], bool] = lambda text: False
) -> Iterator[Located]:
    """Each Kubernetes object in the file, with Lists flattened and `kind` filled in.

    Of two equal keys the last counts, as it does for kubectl. Rendered charts often repeat one.
    `skim` is offered the JSON text of each item of a large List. Those that it takes are left out.
    """
    raw, name = _read_file(path, MAX_FILE_BYTES)
    listing = json_syntax.split(raw)
    if not listing or not listing.kind.endswith("List"):
        for document in parse_documents(raw, name, last_key_wins=True):
            yield from _objects(document)
        return
    source, implied_kind = Source(name, raw, json_syntax.locate), listing.kind.removesuffix("List")
    for index, item in enumerate(listing.items):
        if skim(item):
            continue
        try:
            data = json_syntax.parse_item(raw, item)
        except ParseError as error:
            raise _unparsable(error, raw, name) from None
        yield from _objects(Located(data, source, 0, ("items", index)), implied_kind)


def read_documents(path: Path | str, max_bytes: int = MAX_FILE_BYTES) -> list[Located]:
    """The documents that are not empty. The path "-" is standard input."""
    return parse_documents(*_read_file(path, max_bytes))


def _read_file(path: Path | str, max_bytes: int) -> tuple[bytes, str]:
    """Its content, and its name for errors."""
    from_stdin = str(path) == "-"
    name = "<stdin>" if from_stdin else str(path)
    try:
        if from_stdin:
            raw = _read(sys.stdin.buffer, max_bytes)
        else:
            with Path(path).open("rb") as file:
                raw = _read(file, max_bytes)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", name) from None
    if raw is None:
        raise InputError(f"larger than the limit of {max_bytes >> 20:,} MiB", name)
    if not raw or raw.isspace():  # what a failed `kubectl get > FILE` leaves
        raise InputError("is empty", name)
    return raw, name


def parse_documents(raw: bytes, name: str, *, last_key_wins: bool = False) -> list[Located]:
    if (encoding := detect_encoding(raw)) != "utf-8":
        raw = _decode(raw, encoding, name).encode()
    try:
        with collector_paused():
            documents, locate = _parse(raw, last_key_wins)
    except ParseError as error:
        raise _unparsable(error, raw, name) from None
    source = Source(name, raw, locate)
    return [Located(data, source, start) for data, start in documents if data is not None]


def _unparsable(error: ParseError, raw: bytes, name: str) -> InputError:
    _decode(raw, "utf-8", name)  # both parsers refuse bad UTF-8, but neither says so plainly
    return InputError(str(error), name, error.line)


def _read(file: BinaryIO, max_bytes: int) -> bytes | None:
    """All of a file or pipe, or None if that is more than `max_bytes`."""
    content = io.BytesIO()
    while chunk := file.read(_CHUNK_BYTES):
        content.write(chunk)
        if content.tell() > max_bytes:
            return None
    return content.getvalue()


def _decode(raw: bytes, encoding: str, name: str) -> str:
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError("not UTF-8 text; save the file as UTF-8", name, line) from None


def _parse(raw: bytes, last_key_wins: bool) -> tuple[list[Parsed], Locate]:
    if _JSON_OPENING.match(raw):
        try:
            return json_syntax.parse(raw, last_key_wins), json_syntax.locate
        except ParseError:
            if _YAML_SEPARATOR not in raw:
                raise
    from extender.documents import yaml_syntax  # a run on JSON alone never pays for this import

    return yaml_syntax.parse(raw, last_key_wins), yaml_syntax.locate


@contextmanager
def collector_paused() -> Iterator[None]:
    """Parsing makes millions of containers and no cycles: collecting meanwhile only costs time.

    A caller that drops the data once it is read saves more by pausing around its whole loop.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _objects(located: Located, implied_kind: str = "") -> Iterator[Located]:
    data = located.data
    if isinstance(data, list) and not located.path:  # what `jq .items` prints
        for index in range(len(data)):
            yield from _objects(located.child(index))
        return
    if not isinstance(data, dict):
        raise located.error("expected a Kubernetes object, as `kubectl get -o yaml` prints")
    kind = data.get("kind") or implied_kind
    if not kind or not isinstance(kind, str):
        # kubectl prints a List's kind after its items.
        hint = "; is the file cut short?" if "items" in data else ""
        raise located.error(f"expected the object's kind, such as Pod or List{hint}", ("kind",))
    if not (kind.endswith("List") and "items" in data):
        if "items" in data and kind.lower().endswith("list") and is_built_in(data):
            raise located.error(f"unknown kind; did you mean {kind[:-4].title()}List?", ("kind",))
        data["kind"] = kind
        yield located
        return
    items = data["items"]
    if not isinstance(items, list | None):
        raise located.error("expected a list", ("items",))
    if len(located.path) > MAX_DEPTH:
        raise located.error(TOO_DEEP)
    for index in range(len(items or ())):
        yield from _objects(located.child("items", index), kind.removesuffix("List"))
