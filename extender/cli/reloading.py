"""Swaps the rules when their files change, or on SIGHUP. A broken edit changes nothing."""

import asyncio
import gc
import time
from contextlib import suppress
from functools import partial

import structlog

from extender.documents.errors import InputError
from extender.engine.policy import Policy
from extender.feed.feed import Feed
from extender.feed.sources import Sources
from extender.policy.source import Contents, Loaded, content_of
from extender.rules.user.faults import describe
from extender.telemetry.watchdog import Watchdog
from extender.threads import Errand
from extender.webhook.scheduler import Scheduler

# All in seconds.
LOOK_EVERY = 0.5
LONGEST_LOAD = 30.0
CHECK_READY_EVERY = 0.02
# For new rules' kinds and outside data. After this, what is still missing is reported.
PATIENCE = 3.0

log = structlog.get_logger()


class Reloader:
    def __init__(
        self,
        loaded: Loaded,
        scheduler: Scheduler,
        sources: Sources,
        watchdog: Watchdog,
    ) -> None:
        self._source = loaded.source
        self._seen = loaded.files
        self._scheduler = scheduler
        self._sources = sources
        self._watchdog = watchdog
        self._stats = scheduler.metrics.reloads
        self._asked = asyncio.Event()

    def ask(self) -> None:
        """Reload even if no file has changed."""
        self._asked.set()

    async def run(self) -> None:
        attempt = asyncio.create_task(asyncio.sleep(0))
        try:
            while True:
                await self._wait_for_a_change()
                attempt.cancel()  # It may be waiting for a kind that the new edit does without.
                await asyncio.wait([attempt])
                attempt = asyncio.create_task(self._reload())
        finally:
            attempt.cancel()

    async def _wait_for_a_change(self) -> None:
        before = None
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), LOOK_EVERY)
            now = await self._look(self._seen)
            # Twice the same, as a file that is half written may well be valid Python.
            if self._asked.is_set() or self._seen != now == before:
                self._asked.clear()
                self._seen = now
                return
            before = now

    async def _look(self, files: Contents) -> Contents:
        """By content, since a ConfigMap is swapped by a link, and times can stay as they were."""
        listed = list(files)
        return await asyncio.to_thread(lambda: {file: content_of(file) for file in listed})

    async def _reload(self) -> None:
        try:
            if policy := await self._load():
                await self._put_in_force(policy)
        except InputError as error:
            self._fail(str(error))
        except Exception as error:
            log.exception("cannot reload")
            self._fail(describe(error))
        finally:
            self._sources.keep_only(self._scheduler.feed)
        gc.collect()  # A plugin's functions and its module refer to each other.

    async def _load(self) -> Policy | None:
        """None if a file changed meanwhile, for then the result may mix two versions."""
        seen: Contents = {}
        errand = Errand("reload", partial(self._source.load, seen))
        try:
            is_done = await errand.ends_within(LONGEST_LOAD)
        finally:
            errand.interrupt()
        if not is_done:
            raise InputError(f"the plugins did not load within {LONGEST_LOAD:g} s")
        outcome = errand.outcome.result()
        if isinstance(outcome, BaseException):
            self._seen = self._seen | seen
            raise outcome
        self._seen = seen
        if await self._look(seen) != seen:
            self.ask()
            return None
        return outcome[0]

    async def _put_in_force(self, policy: Policy) -> None:
        scheduler, wanted = self._scheduler, self._sources.feed_for(policy)
        async with scheduler.feed.trying(wanted) as adopt:
            await self._wait_until_ready(wanted)
            previous = scheduler.policy.digest
            adopt()
            self._watchdog.supervise(policy)
            scheduler.use(policy)
        scheduler.metrics.reloaded(policy)
        log.info("reloaded", rules=policy.digest, previous=previous)
        warn_of_gaps(policy)

    async def _wait_until_ready(self, feed: Feed) -> None:
        """For as long as it takes: the missing right may be granted next."""
        patient_until, reported = time.monotonic() + PATIENCE, None
        freshness = feed.refresher.freshness if feed.refresher else []
        while True:
            reason, is_late = feed.unready_reason(), time.monotonic() > patient_until
            # Rules that start on `initial` while the source is up would misplace pods.
            if not reason and (is_late or all(each.was_tried for each in freshness)):
                return
            if reason and reason != reported and is_late:
                self._fail(f"the new rules cannot start yet: {reason}")
                reported = reason
            await asyncio.sleep(CHECK_READY_EVERY)

    def _fail(self, problem: str) -> None:
        self._stats.failed(problem)
        log.error("the old rules stay in force", error=problem, rules=self._scheduler.policy.digest)


def warn_of_gaps(policy: Policy) -> None:
    if policy.left_off:
        log.warning("these hard constraints are left off", rules=policy.left_off)
