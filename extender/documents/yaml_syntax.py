"""YAML: libyaml parses, and plain data is built straight from its events.

PyYAML's own loaders are several times slower, type scalars unlike kubectl, cannot refuse a
repeated key, and put no bound on nesting or aliases.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import yaml
from yaml import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from extender.documents import yaml_scalars
from extender.documents.errors import FieldPath
from extender.documents.syntax import (
    MAX_DEPTH,
    TOO_DEEP,
    Parsed,
    ParseError,
    Position,
    position_at,
    repeated,
)

MAX_ALIASED_VALUES = 1_000_000

_PASTED = {"\t": "a tab", "\N{NO-BREAK SPACE}": "a no-break space", "```": "a Markdown fence"}
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("bool", "int", "float", "null")}
# Besides saving time, this makes every `name` in a snapshot one string object.
_resolve = lru_cache(maxsize=4096)(yaml_scalars.resolve)


def parse(raw: bytes, last_key_wins: bool) -> list[Parsed]:
    try:
        return list(_Builder(raw, last_key_wins).documents())
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(raw, error) from None
    except yaml.reader.ReaderError as error:
        where = position_at(raw, error.position)
        raise ParseError(f"not valid YAML: {error.reason}", where) from None


def locate(raw: bytes, start: int, path: FieldPath) -> Position:
    """Where `path` is written or, if it is not, the nearest thing that would hold it."""
    depth, nearest, api_versions = 0, None, 0
    for found, mark in _members(raw):
        if mark.index < start:
            continue
        api_versions += found == ("apiVersion",)  # a second one begins an appended document
        if nearest is None:
            nearest = mark
        elif len(found) <= depth or api_versions > 1:
            break
        if found == path[: len(found)]:
            depth, nearest = len(found), mark
    return _position(nearest)


def dump(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        # PyYAML would leave `y` and `1e3` bare, which kubectl reads as true and 1000.
        if tag.endswith(":str") and (
            _resolve(value) != value or value.startswith(yaml_scalars.NUMBER_STARTS)
        ):
            style = '"'
        return super().represent_scalar(tag, value, style)


class _Builder:
    def __init__(self, raw: bytes, last_key_wins: bool) -> None:
        self._last_key_wins = last_key_wins
        self._next: Any = yaml.CBaseLoader(raw).get_event
        self._anchors: dict[str, Any] = {}
        self._aliased = 0

    def documents(self) -> Iterator[Parsed]:
        while event := self._next():
            if type(event) is not DocumentStartEvent:
                continue
            self._anchors.clear()
            root = self._next()
            start = root.start_mark.index
            if type(root) is not MappingStartEvent:
                yield Parsed(self._value(root, 0), start)
                continue
            key = self._next()
            while True:
                data, key = self._mapping(key, 1)
                yield Parsed(data, start)
                if key is None:
                    break
                start = key.start_mark.index

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        value: Any
        if kind is ScalarEvent:
            value = _scalar(event)
        elif kind is AliasEvent:
            return self._alias(event, depth)
        elif depth >= MAX_DEPTH:
            raise _error(TOO_DEEP, event)
        elif kind is MappingStartEvent:
            value, _ = self._mapping(self._next(), depth + 1)
        else:
            value = []
            while type(item := self._next()) is not SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, event: Any, depth: int) -> tuple[dict[str, Any], Any]:
        """The mapping whose first key is `event`, and the key that begins another document, if any.

        Appending one `kubectl get -o yaml` to another leaves no `---` between them, only a second
        `apiVersion` at the top level.
        """
        mapping: dict[str, Any] = {}
        merged: set[str] = set()
        while type(event) is not MappingEndEvent:
            key = self._value(event, depth)
            if type(key) is not str:
                if key is None or isinstance(key, dict | list):
                    raise _error("a key must be text; is this an unrendered template?", event)
                key = yaml_scalars.as_key(key)
            if key in mapping:
                if depth == 1 and key == "apiVersion" and "kind" in mapping:
                    return mapping, event
                if depth == 1 and key == "kind" and key not in merged:
                    raise _error(f"{repeated(key)}; is a --- missing?", event)
                if key not in merged and not self._last_key_wins:
                    raise _error(repeated(key), event)
                merged.discard(key)
            value = self._value(self._next(), depth)
            if key == "<<" and type(event) is ScalarEvent and event.implicit[0]:
                # As in kubectl, a merge overrides the keys above it and yields to those below.
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise _error("only mappings can be merged with <<", event)
                    mapping.update(source)
                    merged.update(source)
            else:
                mapping[key] = value
            event = self._next()
        return mapping, None

    def _alias(self, event: Any, depth: int) -> Any:
        """A copy, so that a caller who fills in one object's defaults leaves the others alone."""

        def copy(value: Any, depth: int) -> Any:
            self._aliased += 1
            if self._aliased > MAX_ALIASED_VALUES:
                raise _error(f"aliases expand to more than {MAX_ALIASED_VALUES:,} values", event)
            if depth > MAX_DEPTH:
                raise _error(TOO_DEEP, event)
            if isinstance(value, dict):
                return {key: copy(item, depth + 1) for key, item in value.items()}
            return [copy(item, depth + 1) for item in value] if isinstance(value, list) else value

        if event.anchor not in self._anchors:
            raise _error(f"no anchor &{event.anchor} is complete before this alias", event)
        return copy(self._anchors[event.anchor], depth)


def _scalar(event: Any) -> yaml_scalars.Scalar:
    typed = event.implicit[0] if event.tag is None else event.tag in _TYPED_TAGS
    return _resolve(event.value) if typed else str(event.value)


def _members(raw: bytes) -> Iterator[tuple[FieldPath, Any]]:
    """The path and mark of each root, key and list item of a valid stream."""
    path: list[Any] = []  # an index in a list; in a mapping the key, or None while one is awaited
    for event in iter(yaml.CBaseLoader(raw).get_event, None):
        kind = type(event)
        if kind is MappingEndEvent or kind is SequenceEndEvent:
            path.pop()
        elif not isinstance(event, yaml.NodeEvent):
            continue
        elif not path:
            yield (), event.start_mark
        elif path[-1] is None:
            path[-1] = yaml_scalars.as_key(_scalar(event)) if kind is ScalarEvent else ""
            yield tuple(path), event.start_mark
            continue
        elif type(path[-1]) is int:
            path[-1] += 1
            yield tuple(path), event.start_mark
        if kind is MappingStartEvent or kind is SequenceStartEvent:
            path.append(None if kind is MappingStartEvent else -1)
        elif path and type(path[-1]) is str:
            path[-1] = None


def _syntax_error(raw: bytes, error: yaml.MarkedYAMLError) -> ParseError:
    where = _position(error.problem_mark)
    problem = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line + 1 != where.line:
        problem += f" {error.context} from line {error.context_mark.line + 1}"
    # These come with text pasted from a page. libyaml may only stumble on the line after.
    nearby = b"".join(raw.split(b"\n", where.line)[max(where.line - 2, 0) : where.line])
    for text, name in _PASTED.items():
        if text.encode() in nearby:
            problem += f"; there is {name} here or on the line above"
    return ParseError(problem, where)


def _position(mark: Any) -> Position:
    return Position(mark.line + 1, mark.column + 1)


def _error(problem: str, event: Any) -> ParseError:
    return ParseError(problem, _position(event.start_mark))
