"""Refreshes plugins' outside data in threads, and hands each value over between decisions."""

import asyncio
import inspect
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import structlog

from extender.documents.errors import InputError
from extender.kube.client import KubeClient
from extender.kube.errors import KubeError
from extender.ledger.ledger import Ledger
from extender.rules.user.faults import describe
from extender.rules.user.outside import OutsideData
from extender.threads import Errand

# In seconds.
RETRY_WITHIN = 2.0
SLOW_AFTER = 30.0

log = structlog.get_logger()


@dataclass
class Freshness:
    """How one source is doing, for the metrics and the status page."""

    source: OutsideData[Any]
    fetched_at: float | None = None
    """By time.monotonic. None until a call has succeeded."""
    failures: int = 0
    last_error: str = ""
    """Empty if the last call succeeded."""
    expiry: asyncio.TimerHandle | None = None

    @property
    def age(self) -> float | None:
        return None if self.fetched_at is None else time.monotonic() - self.fetched_at

    @property
    def was_tried(self) -> bool:
        return self.fetched_at is not None or self.failures > 0


class Refresher:
    """`client` is None when the cluster is a snapshot."""

    def __init__(
        self, sources: Sequence[OutsideData[Any]], ledger: Ledger, client: KubeClient | None
    ) -> None:
        self.freshness = [Freshness(source) for source in sources]
        self._ledger = ledger
        self._client = client

    def unready_reason(self) -> str | None:
        for each in self.freshness:
            # Once it has expired, only the rules that read it fail.
            if not each.source.version and not each.source.has_value:
                return f"the extender is waiting for the first value of {each.source.name}"
        return None

    async def run(self) -> None:
        await asyncio.gather(*map(self._keep_fresh, self.freshness))

    async def run_once(self) -> None:
        """For commands that decide and exit. Raises InputError if a source has no value."""
        await self.try_once()
        for each in self.freshness:
            if not each.source.has_value:
                raise InputError(f"cannot fetch {each.source.name}: {each.last_error}")
            if each.last_error:
                log.warning("cannot fetch outside data", name=each.source.name, why=each.last_error)

    async def try_once(self) -> None:
        """Failures are left in `freshness`."""
        for each in self.freshness:
            errand = self._start(each.source)
            if await errand.ends_within(SLOW_AFTER):
                self._take(each, errand.outcome.result())
            else:
                self._take(each, TimeoutError(f"no answer in {SLOW_AFTER:g} s"))

    async def _keep_fresh(self, state: Freshness) -> None:
        source = state.source
        if source.version:  # An installed package's value outlives a reload.
            self._expire_later(state)
        try:
            while True:
                await self._refresh(state)
                wait = source.every if source.has_value else min(source.every, RETRY_WITHIN)
                await asyncio.sleep(wait)
        finally:
            if state.expiry:
                state.expiry.cancel()

    async def _refresh(self, state: Freshness) -> None:
        source, errand = state.source, self._start(state.source)
        if not await errand.ends_within(SLOW_AFTER):
            # Starting more threads would only pile them up.
            state.last_error = "the call has not returned"
            log.warning("a refresh of outside data has not returned", name=source.name)
        outcome, is_news = await errand.outcome, not state.last_error
        self._take(state, outcome)
        if isinstance(outcome, BaseException):
            details = {"name": source.name, "error": state.last_error}
            log.warning("cannot refresh outside data", **details, exc_info=is_news and outcome)
        else:
            self._expire_later(state)

    def _expire_later(self, state: Freshness) -> None:
        if state.expiry:
            state.expiry.cancel()
        if max_age := state.source.max_age:
            loop = asyncio.get_running_loop()
            state.expiry = loop.call_later(max_age, self._expire, state.source)

    def _start(self, source: OutsideData[Any]) -> Errand[Any]:
        api = _Api(self._client, asyncio.get_running_loop())
        arguments = [api] if inspect.signature(source.fetch).parameters else []
        return Errand(source.name, partial(source.fetch, *arguments))

    def _take(self, state: Freshness, outcome: tuple[Any] | BaseException) -> None:
        if isinstance(outcome, BaseException):
            state.failures += 1
            state.last_error = describe(outcome)
        else:
            state.source.set(*outcome)
            state.fetched_at, state.last_error = time.monotonic(), ""
            self._ledger.observe_outside_change()

    def _expire(self, source: OutsideData[Any]) -> None:
        log.warning("outside data has passed its max_age, and is no longer used", name=source.name)
        source.expire()
        self._ledger.observe_outside_change()


class _Api:
    def __init__(self, client: KubeClient | None, loop: asyncio.AbstractEventLoop) -> None:
        self._client = client
        self._loop = loop

    def get(self, path: str, params: Mapping[str, str] | None = None) -> dict[str, Any]:
        if not path.startswith("/") or path.startswith("//"):
            raise ValueError(f"expected a path on the API server, such as /apis, not {path!r}")
        if not self._client:
            raise KubeError("a snapshot has no API server")
        call = self._client.request("GET", path, params=params)
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()
