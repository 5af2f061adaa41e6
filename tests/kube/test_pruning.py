"""Pruning leaves out what is not asked for, and changes nothing that scheduling reads."""

import orjson
import pytest

from extender.feed.kinds import KINDS
from extender.kube.pruning import UNDECODABLE, decoder
from tests.live.differential.random_cluster import random_cluster

FIELDS = {"whole": None, "part": {"kept": None}}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"whole": {"a": [1]}, "other": 1}, {"whole": {"a": [1]}}),
        ({"part": {"kept": 1, "other": 2}}, {"part": {"kept": 1}}),
        ({"part": [{"kept": 1, "other": 2}, {}]}, {"part": [{"kept": 1}, {}]}),
        *(({"part": wrong}, {"part": wrong}) for wrong in (None, "a", 1, 1.5, True, [None, "a"])),
    ],
)
def test_only_the_named_fields_are_kept(given, expected):
    assert decoder(FIELDS)(orjson.dumps(given)) == expected
    assert decoder(None)(orjson.dumps(given)) == given


@pytest.mark.parametrize(
    "text",
    [b"", b'{"other":[}', b'{"whole":"\xff"}', b'{"other":' + b"[" * 1_000_000],
    ids=["empty", "syntax", "not UTF-8", "deep"],
)
def test_bad_text_is_refused(text):
    with pytest.raises(UNDECODABLE):
        decoder(FIELDS)(text)


@pytest.mark.parametrize("seed", range(10))
def test_random_objects_read_the_same(seed):
    parsers = {name: kind.parse for name, kind in KINDS.items() if kind.parse}
    decoders = {kind: decoder(KINDS[kind].fields) for kind in parsers}
    objects = [obj for obj in random_cluster(seed, probes=30) if obj["kind"] in parsers]
    assert len(objects) > 30
    for obj in objects:
        parse, decode = parsers[obj["kind"]], decoders[obj["kind"]]
        assert parse(decode(orjson.dumps(obj))) == parse(obj)
