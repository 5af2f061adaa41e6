"""Refreshes plugins' outside data in threads, and hands each value over between decisions."""

import asyncio
import inspect
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import structlog

from extender.documents.errors import InputError
from extender.kube.client import KubeClient
from extender.kube.errors import KubeError
from extender.ledger.ledger import Ledger
from extender.rules.user.faults import describe
from extender.rules.user.outside import OutsideData

# In seconds.
RETRY_WITHIN = 2.0
SLOW_AFTER = 30.0

log = structlog.get_logger()


class Refresher:
    """`client` is None when the cluster is a snapshot."""

    def __init__(
        self, sources: Sequence[OutsideData[Any]], ledger: Ledger, client: KubeClient | None
    ) -> None:
        self._sources = sources
        self._ledger = ledger
        self._client = client

    def unready_reason(self) -> str | None:
        for source in self._sources:
            if not source.has_value:
                return f"the extender is waiting for the first value of {source.name}"
        return None

    async def run(self) -> None:
        await asyncio.gather(*map(self._keep_fresh, self._sources))

    async def run_once(self) -> None:
        """For commands that decide and exit. Raises InputError if a source has no value."""
        for source in self._sources:
            if error := await self._refresh(source, wait=SLOW_AFTER):
                if not source.has_value:
                    raise InputError(f"cannot fetch {source.name}: {describe(error)}")
                _log_failure(source, error, with_traceback=False)

    async def _keep_fresh(self, source: OutsideData[Any]) -> None:
        failures = 0
        while True:
            error = await self._refresh(source, wait=None)
            failures = failures + 1 if error else 0
            if error:
                _log_failure(source, error, with_traceback=failures == 1)
            is_urgent = not source.has_value
            await asyncio.sleep(min(source.every, RETRY_WITHIN) if is_urgent else source.every)

    async def _refresh(self, source: OutsideData[Any], wait: float | None) -> BaseException | None:
        api = _Api(self._client, asyncio.get_running_loop())
        fetched = asyncio.wrap_future(_fetch_in_thread(source, api))
        if not (await asyncio.wait([fetched], timeout=SLOW_AFTER))[0]:
            if wait:
                return TimeoutError(f"no answer in {wait:g} s")
            # A thread cannot be stopped, and starting more would only pile them up.
            log.warning("a refresh of outside data has not returned", name=source.name)
        value, error = await fetched
        if not error:
            source.set(value)
            self._ledger.observe_outside_change()
        return error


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


def _fetch_in_thread(
    source: OutsideData[Any], api: _Api
) -> Future[tuple[Any, BaseException | None]]:
    outcome: Future[tuple[Any, BaseException | None]] = Future()
    outcome.set_running_or_notify_cancel()

    def fetch() -> None:
        try:
            arguments = [api] if inspect.signature(source.fetch).parameters else []
            outcome.set_result((source.fetch(*arguments), None))
        except BaseException as error:  # As a value: a raised SystemExit would stop the loop.
            outcome.set_result((None, error))

    # Not an executor's thread, which the process would wait for at exit.
    threading.Thread(target=fetch, name=source.name, daemon=True).start()
    return outcome


def _log_failure(source: OutsideData[Any], error: BaseException, *, with_traceback: bool) -> None:
    log.warning(
        "cannot refresh outside data",
        name=source.name,
        error=describe(error),
        exc_info=error if with_traceback else None,
    )
