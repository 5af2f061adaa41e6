"""JSON: orjson reads the data, and a scan of the text finds positions when an error needs one."""

import re
from collections.abc import Iterator
from itertools import pairwise

import msgspec
import orjson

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

# Larger files come from programs, which repeat no key, and the scan would cost more than the parse.
HAND_WRITTEN_BYTES = 1 << 20

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(rb"(%s)\s*+:|%s|[\[\]{}]|[^\s,\[\]{}]++" % (_STRING, _STRING))
_TO_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|%s)*+(?:([\[{])|[\]}])' % _STRING)
# A string holds no raw line break, so in valid JSON this is only found between documents.
_BETWEEN_DOCUMENTS = re.compile(rb"\}[ \t\r]*+\n\s*+(?=\{)")


class Listing(msgspec.Struct):
    """A document with `items`, of which each is still text."""

    kind: str
    items: list[msgspec.Raw]


def split(raw: bytes) -> Listing | None:
    """A large file's items, if it is one such document. Decoding it whole takes twice as long."""
    try:
        return msgspec.json.decode(raw, type=Listing) if len(raw) > HAND_WRITTEN_BYTES else None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def parse_item(raw: bytes, item: msgspec.Raw) -> object:
    try:
        return orjson.loads(memoryview(item))
    except orjson.JSONDecodeError as error:
        parse(raw, last_key_wins=True)  # Raises the same, with its position in the file.
        raise _syntax_error(raw, 0, error) from None


def parse(raw: bytes, last_key_wins: bool) -> list[Parsed]:
    try:
        documents = [Parsed(orjson.loads(raw), 0)]
    except orjson.JSONDecodeError as error:
        if "after document" not in error.msg:
            raise _syntax_error(raw, 0, error) from None
        cuts = [0, *(gap.end() for gap in _BETWEEN_DOCUMENTS.finditer(raw)), len(raw)]
        documents = [_parse_slice(raw, start, end) for start, end in pairwise(cuts)]
    if len(raw) <= HAND_WRITTEN_BYTES:
        for document in documents:
            _check_keys_and_depth(raw, document.start, last_key_wins)
    return documents


def locate(raw: bytes, start: int, path: FieldPath) -> Position:
    """Where `path` is written or, if it is not, the nearest thing that would hold it."""
    nearest = start
    for found, offset in _members(raw, start, towards=path):
        if found == path[: len(found)]:
            nearest = offset
        if found == path:
            break
    return position_at(raw, nearest)


def _parse_slice(raw: bytes, start: int, end: int) -> Parsed:
    try:
        return Parsed(orjson.loads(memoryview(raw)[start:end]), start)
    except orjson.JSONDecodeError as error:
        raise _syntax_error(raw, start, error) from None


def _syntax_error(raw: bytes, start: int, error: orjson.JSONDecodeError) -> ParseError:
    offset = start + len(error.doc[: error.pos].encode())
    return ParseError(f"not valid JSON: {error.msg}", position_at(raw, offset))


def _check_keys_and_depth(raw: bytes, start: int, may_repeat: bool) -> None:
    siblings: list[set[str | int]] = []  # the keys met so far, at each open level
    for path, offset in _members(raw, start):
        if len(path) > MAX_DEPTH:
            raise ParseError(TOO_DEEP, position_at(raw, offset))
        if path:
            del siblings[len(path) :]
            if path[-1] in siblings[-1] and not may_repeat:
                raise ParseError(repeated(str(path[-1])), position_at(raw, offset))
            siblings[-1].add(path[-1])
        siblings.append(set())


def _members(
    raw: bytes, offset: int, towards: FieldPath | None = None
) -> Iterator[tuple[FieldPath, int]]:
    """Each key and list item of one valid document; given `towards`, only those on its way."""
    path: list[str | int] = []
    while token := _TOKEN.search(raw, offset):
        offset = token.end()
        if token[1]:
            path[-1] = orjson.loads(token[1])
            yield tuple(path), token.start()
            continue
        if token[0] in b"]}":
            path.pop()
        elif not path:
            yield (), token.start()
        elif isinstance(path[-1], int):
            path[-1] += 1
            yield tuple(path), token.start()
        if token[0] in b"[{":
            if towards is None or tuple(path) == towards[: len(path)]:
                path.append(-1 if token[0] == b"[" else "")
            else:
                offset = _end_of_container(raw, offset)
        if not path:
            return


def _end_of_container(raw: bytes, inside: int) -> int:
    depth = 1
    for bracket in _TO_NEXT_BRACKET.finditer(raw, inside):
        depth += 1 if bracket.lastindex else -1
        if not depth:
            return bracket.end()
    return len(raw)
