"""Framing and recovery, against a scripted client."""

import asyncio
import random
from contextlib import asynccontextmanager
from itertools import pairwise
from types import SimpleNamespace

import orjson
import pytest

from extender.feed.kinds import KINDS
from extender.kube import watch
from extender.kube.client import Census, Page
from extender.kube.errors import ApiError, KubeError, Unreachable
from extender.kube.watch import LineSplitter, Watcher
from tests.kube.stores import DictStore

CUT = Unreachable("cut", sent=True)


def obj(name, version="1"):
    return {"metadata": {"name": name, "resourceVersion": version}}


def event(change, body):
    return orjson.dumps({"type": change, "object": body}) + b"\n"


def page(version, *names):
    return Page([obj(name) for name in names], version, "v1")


class Script:
    """Each list and watch plays its steps in turn, raising those that are errors."""

    def __init__(self, lists, watches, latest="1000"):
        self.lists, self.watches, self.latest = list(lists), list(watches), latest
        self.watched_from = []

    def pages(self, resource, fields):
        return self._play(self.lists)

    @asynccontextmanager
    async def watch(self, resource, version, since, seconds):
        self.watched_from.append(since)
        yield self._play(self.watches)

    async def census(self, resource, version, limit=1):
        return Census(self.latest, None)

    async def _play(self, remaining):
        if not remaining:
            raise asyncio.CancelledError
        for step in remaining.pop(0):
            if isinstance(step, Exception):
                raise step
            if callable(step):
                await step()
            else:
                yield step


def play(script, store):
    watcher = Watcher(script, KINDS["Pod"].resource, store, KINDS["Pod"].fields)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(watcher.run())
    return watcher


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(watch, "FIRST_BACKOFF", 0)
    monkeypatch.setattr(watch, "WATCH_SECONDS", (0, 0))


def test_lines_survive_any_chunking():
    rng = random.Random(1)
    pieces = [b"\n", b"\r", b"{}", "\x85".encode(), "\u2028".encode()]
    for _ in range(500):
        stream = b"".join(rng.choices(pieces, k=30))
        cuts = [0, *sorted(rng.choices(range(len(stream)), k=rng.randrange(40))), len(stream)]
        splitter = LineSplitter()
        lines = [x for a, b in pairwise(cuts) for x in splitter.feed(stream[a:b])]
        assert lines == stream.split(b"\n")[:-1]
        assert splitter.mid_line == (not stream.endswith(b"\n"))


@pytest.mark.parametrize("ending", [[CUT], []], ids=["broken", "clean"])
def test_a_watch_cut_at_any_byte_resumes_after_its_last_whole_event(ending):
    first, second = event("ADDED", obj("b\x85", "11")), event("DELETED", obj("a", "12"))
    stream = first + second
    for cut in range(len(stream)):
        whole = cut >= len(first)
        watches = [[stream[:cut], *ending], [second if whole else stream]]
        script, store = Script([[page("10", "a")]], watches), DictStore()
        play(script, store)
        assert script.watched_from == ["10", "11" if whole else "10", "12"]
        assert set(store.objects) == {"b\x85"}


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([ApiError(410, "gone")], id="HTTP 410"),
        pytest.param([event("ERROR", {"code": 410, "message": "too old"})], id="410 event"),
        pytest.param([ApiError(504, "Timeout: Too large resource version")], id="future"),
        pytest.param([ApiError(404, "no such version")], id="version withdrawn"),
    ],
)
def test_a_lost_position_relists_and_drops_what_vanished(steps):
    script, store = Script([[page("10", "a")], [page("20", "b")]], [steps]), DictStore()
    watcher = play(script, store)
    assert (script.watched_from, set(store.objects), watcher.relists) == (["10", "20"], {"b"}, 1)


@pytest.mark.parametrize(
    ("steps", "error"),
    [
        ([ApiError(429, "slow down")], "slow down"),
        ([event("ERROR", {"code": 500, "message": "boom"})], "boom"),
        ([CUT], "cut"),
        ([], "the watch ended as soon as it began"),
    ],
)
def test_other_failures_resume_and_are_no_contact(steps, error):
    script = Script([[page("10", "a")]], [steps])
    watcher = play(script, DictStore())
    assert (script.watched_from, watcher.last_error) == (["10", "10"], error)


def test_a_silent_watch_from_the_future_relists(monkeypatch):
    monkeypatch.setattr(watch, "MIN_WATCH_SECONDS", 0)
    script = Script([[page("10", "a")], [page("5", "b")]], [[]], latest="5")
    play(script, DictStore())
    assert script.watched_from == ["10", "5"]


def test_a_bookmark_only_moves_the_position():
    script, store = Script([[page("10")]], [[event("BOOKMARK", obj("", "15"))]]), DictStore()
    play(script, store)
    assert (script.watched_from, store.objects) == (["10", "15"], {})


@pytest.mark.parametrize("line", [b"{oops\n", b"[]\n", event("ADDED", {}), event("?", obj("x"))])
def test_an_unreadable_event_is_passed_over_and_made_good_by_a_list(line):
    script, store = Script([[page("10")]], [[line + event("ADDED", obj("b"))]]), DictStore()
    play(script, store)
    assert (set(store.objects), store.lists_begun) == ({"b"}, 2)


def test_an_object_that_the_store_refuses_stops_nothing():
    class Choosy(DictStore):
        def put(self, obj):
            if obj["metadata"]["name"] == "bad":
                raise ValueError
            super().put(obj)

    events = event("MODIFIED", obj("bad", "11")) + event("ADDED", obj("b", "12"))
    script, store = Script([[page("10", "bad", "a")]], [[events]]), Choosy()
    play(script, store)
    assert (script.watched_from, set(store.objects)) == (["10", "12"], {"a", "b"})


def test_half_a_list_is_not_synced_and_starts_over():
    half = [page("10", "a"), ApiError(410, "the continue token expired")]
    assert not play(Script([half], []), DictStore()).synced
    store = DictStore()
    assert play(Script([half, [page("20", "b")]], []), store).synced
    assert set(store.objects) == {"b"}


def test_a_kind_that_was_missing_is_picked_up():
    script, store = Script([[], [], [page("10", "a")]], []), DictStore()
    play(script, store)
    assert (script.watched_from, set(store.objects)) == (["10"], {"a"})


def test_a_relist_does_not_age_the_cache_unless_it_fails(monkeypatch):
    clock, ages = SimpleNamespace(now=100), []
    monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=lambda: clock.now))

    class SlowStore(DictStore):
        def put(self, item):
            ages.append(clock.now - watcher.last_contact)
            clock.now += 30

    lists = [[page("1")], [page("2", "a"), page("2", "b"), page("2", "c"), CUT]]
    watcher = Watcher(Script(lists, [[ApiError(410, "gone")]]), KINDS["Pod"].resource, SlowStore())
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(watcher.run())
    assert (ages, clock.now - watcher.last_contact) == ([0, 0, 0], 90)


def names_once_caught_up(lists, watches, latest):
    """What the store holds when a catch_up that began right after the first list returns."""
    store = DictStore()

    async def run():
        script = Script(lists, [[asyncio.Event().wait], *watches, [asyncio.Event().wait]], latest)
        watcher = Watcher(script, KINDS["Pod"].resource, store)
        running = asyncio.create_task(watcher.run())
        while not script.watched_from:  # noqa: ASYNC110
            await asyncio.sleep(0)
        try:
            await watcher.catch_up()
        finally:
            running.cancel()
        return set(store.objects)

    return asyncio.run(run())


async def a_while():
    await asyncio.sleep(0.05)


def test_a_watch_that_ends_with_more_to_send_proves_nothing(monkeypatch):
    monkeypatch.setattr(watch, "MIN_WATCH_SECONDS", 0.01)
    first = [event("ADDED", obj("a", "6")), a_while]
    second = [a_while, event("ADDED", obj("b", "7"))]
    assert names_once_caught_up([[page("5")]], [first, second, [a_while]], "9") == {"a", "b"}


def test_a_watch_that_lost_an_event_has_not_caught_up_until_the_next_list():
    lists = [[page("5")], [a_while, page("7", "lost", "b")]]
    watches = [[b"garbled\n", event("ADDED", obj("b", "7")), a_while]]
    assert names_once_caught_up(lists, watches, "7") == {"lost", "b"}


def test_a_position_from_the_future_has_not_caught_up():
    with pytest.raises(KubeError, match="too far behind"):
        names_once_caught_up([[page("5")]], [], "3")
