"""Keeps a store equal to the server's objects of one kind: list, watch, and recover."""

import asyncio
import random
import time
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from typing import NamedTuple, Protocol

import structlog

from extender.kube.client import MAX_RETRY_AFTER, Census, KubeClient
from extender.kube.errors import ApiError, KubeError
from extender.kube.pruning import UNDECODABLE, Fields, decoder
from extender.kube.resources import Json, Resource

WATCH_SECONDS = (10, 15)  # short, because only a watch's end shows that a quiet one is alive
TRIAL_WATCH_SECONDS = 2  # after a failure, to have that proof soon
PROOF_WATCH_SECONDS = 1  # the shortest that the server allows
EXPECT_EVENTS_WITHIN = 0.1
FEW_OBJECTS = 500  # up to this many, reading them all is quicker than a proof watch
CATCH_UP_POLL = 0.005
CATCH_UP_LIMIT = 30.0
MIN_WATCH_SECONDS = 0.9  # a watch that ends sooner, with nothing said, has failed
FIRST_BACKOFF = 0.1
MAX_BACKOFF = 5.0
WORK_SECONDS = 0.001  # between yields to the loop, which also answers the scheduler

log = structlog.get_logger()


class Store(Protocol):
    def begin_list(self) -> None:
        """A list starts, or starts over."""

    def put(self, obj: Json) -> None: ...

    def remove(self, obj: Json) -> None: ...

    def end_list(self) -> None:
        """The list is complete: whatever was not put since begin_list no longer exists."""


class LineSplitter:
    """Cuts a stream at newlines alone. An unterminated tail is never given out."""

    def __init__(self) -> None:
        self._tail: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines and self._tail:
            lines[0] = b"".join([*self._tail, lines[0]])
            self._tail.clear()
        if rest:
            self._tail.append(rest)
        return lines

    @property
    def mid_line(self) -> bool:
        return bool(self._tail)


class _Goal(NamedTuple):
    """What a caller of catch_up waits for."""

    census: Census
    taken_at: float


class Watcher:
    """`last_contact` is when (time.monotonic) the store was last known to be current.

    A complete list, an event, a bookmark and a watch's clean end all show that. An accepted watch
    does not: it may stall, or expire at once. So on a quiet kind it is up to 15 s old in health.
    Its age stands still while a list's pages arrive, since a large one outlasts any useful limit.
    """

    def __init__(
        self, client: KubeClient, resource: Resource, store: Store, fields: Fields | None = None
    ) -> None:
        """Given `fields`, the store gets little more of each object than those."""
        self.resource = resource
        self.synced = False  # true from the first complete list on
        self.last_contact = 0.0
        self.last_error: str | None = None  # cleared by the next contact
        self.relists = 0  # complete lists after the first
        self._client = client
        self._store = store
        self._fields = fields
        self._decode_event = decoder(fields and _event_fields(fields))
        self._log = log.bind(kind=resource.kind)
        self._version = ""  # the API version served; empty if none is
        self._position = ""  # the resourceVersion to watch from; empty if we must list
        self._missed_event = False
        self._in_doubt = False  # the last watch failed or said nothing
        self._backoff = FIRST_BACKOFF
        self._yield_at = 0.0
        self._count = 0  # how many objects the kind had at our position
        self._last_event_at = 0.0
        self._current_as_of = 0.0  # the start of the last list, or of the last watch with no event
        self._goals: list[_Goal] = []
        self._watch_limit: asyncio.Timeout | None = None  # set while a long watch can be cut short

    async def run(self) -> None:
        """Runs until cancelled."""
        while True:
            try:
                if self._position and self._in_doubt:
                    await self._check_position()
                if self._missed_event or not self._position:
                    await self._list()
                if self._version:
                    await self._watch_until_cut_short()
                else:
                    await asyncio.sleep(random.uniform(*WATCH_SECONDS))
            except Exception as error:
                await asyncio.sleep(self._note_failure(error))

    async def catch_up(self) -> None:
        """Return once the store holds every change that the server had when this was called."""
        if not self.synced:
            raise self._too_far_behind()
        if not self._version:
            return
        known = self._position
        limit = FEW_OBJECTS + 1 if self._count <= FEW_OBJECTS else 1
        census = await self._client.census(self.resource, self._version, limit)
        if _is_after(known, census.resource_version):  # See _check_position.
            raise self._too_far_behind()
        goal = _Goal(census, time.monotonic())
        self._goals.append(goal)
        try:
            while not self._has_met(goal):
                waited = time.monotonic() - goal.taken_at
                if waited > CATCH_UP_LIMIT:
                    raise self._too_far_behind()
                if self._watch_limit and waited > EXPECT_EVENTS_WITHIN:
                    self._watch_limit.reschedule(0)  # Proof watches follow, until the goal is met.
                    self._watch_limit = None
                await asyncio.sleep(CATCH_UP_POLL)
        finally:
            self._goals.remove(goal)

    def _has_met(self, goal: _Goal) -> bool:
        if self._missed_event or not self._position:
            return False
        if _has_reached(self._position, goal.census.resource_version):
            return True
        # No event of a quiet kind will ever carry the server's position, so that needs other proof.
        versions = goal.census.object_versions
        if versions is None or not self._position.isdecimal():
            return self._current_as_of >= goal.taken_at
        # If no object is newer than our position we have them all, and the count shows deletions.
        have_all = all(_has_reached(self._position, version) for version in versions)
        return have_all and len(versions) == self._count

    def _too_far_behind(self) -> KubeError:
        return KubeError(f"the watch of {self.resource.plural} is too far behind")

    async def _list(self) -> None:
        self._position, position, version = "", "", ""
        count = 0
        self._store.begin_list()
        started = time.monotonic()
        contact, age = self.last_contact, time.monotonic() - self.last_contact
        try:
            async with aclosing(self._client.pages(self.resource, self._fields)) as pages:
                async for page in pages:
                    self.last_contact = time.monotonic() - age
                    position, version = page.resource_version, page.version
                    for item in page.items:
                        await self._share_loop()
                        self._deliver(self._store.put, item)
                        count += 1
        finally:
            self.last_contact = contact  # Lists that never complete must not keep it fresh.
        self._store.end_list()
        if version and self.synced:
            self.relists += 1
        if not version and (self._version or not self.synced):
            self._log.info("the API server lacks or withholds this kind, so it counts as empty")
        self._position, self._version, self._count = position, version, count
        self._missed_event = self._in_doubt = False
        self.synced, self._current_as_of = True, started
        self._note_contact()

    async def _watch_until_cut_short(self) -> None:
        if not all(map(self._has_met, self._goals)):
            return await self._watch(PROOF_WATCH_SECONDS)
        seconds = TRIAL_WATCH_SECONDS if self.last_error else random.randint(*WATCH_SECONDS)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self._watch_limit:
                    await self._watch(seconds)
        finally:
            self._watch_limit = None

    async def _watch(self, seconds: int) -> None:
        started, splitter = time.monotonic(), LineSplitter()
        self._in_doubt = True
        async with self._client.watch(
            self.resource, self._version, self._position, seconds
        ) as chunks:
            async for chunk in chunks:
                for line in splitter.feed(chunk):
                    await self._share_loop()
                    self._apply(line)
        if splitter.mid_line:
            raise KubeError("the watch ended in the middle of an event")
        ended_early = time.monotonic() - started < MIN_WATCH_SECONDS
        if self._in_doubt and ended_early:
            raise KubeError("the watch ended as soon as it began")
        # The server ends a watch on time even if it has more to send, so only silence is proof.
        if not ended_early and self._last_event_at < started:
            self._current_as_of = started
        self._backoff = FIRST_BACKOFF
        self._note_contact()

    def _apply(self, line: bytes) -> None:
        try:
            event = self._decode_event(line)
            change, obj = event["type"], event["object"]
            if change == "ERROR":
                wait = (obj.get("details") or {}).get("retryAfterSeconds")
                raise ApiError(obj.get("code", 500), obj.get("message", "watch failed"), wait)
            position = obj["metadata"]["resourceVersion"]
            if change not in ("ADDED", "MODIFIED", "DELETED", "BOOKMARK"):
                raise ValueError(change)
        except (*UNDECODABLE, ValueError, LookupError, TypeError, AttributeError):
            if line.strip() and not self._missed_event:
                self._log.warning("cannot read a watch event; will list again after this watch")
                self._missed_event = True
            return
        if change != "BOOKMARK":
            self._deliver(self._store.remove if change == "DELETED" else self._store.put, obj)
            self._count += {"ADDED": 1, "MODIFIED": 0, "DELETED": -1}[change]
            self._last_event_at = time.monotonic()
        self._position, self._in_doubt, self._backoff = position, False, FIRST_BACKOFF
        self._note_contact()

    def _deliver(self, action: Callable[[Json], None], obj: Json) -> None:
        try:
            action(obj)
        except Exception:
            metadata = obj.get("metadata", {})
            self._log.exception(
                "cannot store an object",
                namespace=metadata.get("namespace"),
                name=metadata.get("name"),
            )

    async def _check_position(self) -> None:
        """After etcd is restored our version lies in the future, and a watch from it just hangs."""
        census = await self._client.census(self.resource, self._version)
        if _is_after(self._position, census.resource_version):
            self._log.warning("the API server has gone back in time; listing again")
            self._position = ""

    def _note_contact(self) -> None:
        self.last_contact = time.monotonic()
        self.last_error = None

    def _note_failure(self, error: Exception) -> float:
        """Decide how to go on, and return the seconds to wait first."""
        wait = self._backoff * random.uniform(0.5, 1)
        self._backoff = min(self._backoff * 2, MAX_BACKOFF)
        self._in_doubt = True
        message, report = str(error), self._log.warning
        if isinstance(error, ApiError):
            wait = max(wait, min(error.retry_after or 0, MAX_RETRY_AFTER))
            if error.status in (404, 410) or "Too large resource version" in message:
                self._position = ""
            if error.status == 410:  # routine: the server keeps only minutes of history
                report = self._log.info
        elif not isinstance(error, KubeError):
            message, report = repr(error), self._log.exception
        if message != self.last_error:
            report("list or watch failed; will try again", error=message)
        self.last_error = message
        return wait

    async def _share_loop(self) -> None:
        if time.monotonic() >= self._yield_at:
            await asyncio.sleep(0)
            self._yield_at = time.monotonic() + WORK_SECONDS


def _has_reached(position: str, wanted: str) -> bool:
    return position.isdecimal() and wanted.isdecimal() and int(position) >= int(wanted)


def _is_after(position: str, other: str) -> bool:
    return position != other and _has_reached(position, other)


def _event_fields(fields: Fields) -> Fields:
    """The store's fields, and those that the watcher reads itself, an error's among them."""
    own = dict.fromkeys(["kind", "apiVersion", "code", "message", "details"])
    if isinstance(metadata := fields.get("metadata"), Mapping):
        own["metadata"] = {**metadata, "resourceVersion": None}
    return {"type": None, "object": {"metadata": None, **fields, **own}}
