"""The life of a server process."""

import asyncio
import gc
import signal
from contextlib import AsyncExitStack
from pathlib import Path

import structlog

from extender.actions.api_backend import ApiBackend
from extender.actions.backend import Backend
from extender.actions.snapshot_backend import SnapshotBackend
from extender.cli.listeners import Listeners
from extender.engine.policy import Policy
from extender.feed.feed import Feed, watchers_for
from extender.feed.kinds import kinds_for
from extender.feed.outside_data import Refresher
from extender.feed.release import release_of
from extender.feed.snapshot import load_snapshot
from extender.kube.client import KubeClient
from extender.kube.credentials import load_credentials
from extender.kube.kubeconfig import Context
from extender.ledger.ledger import Ledger
from extender.policy.configuration import DEFAULT_SCHEDULER
from extender.web.app import create_app, create_probe_app
from extender.web.server import serving, url_of
from extender.webhook.scheduler import Scheduler

# The cache is millions of long-lived objects without cycles, and a full collection would walk them
# all while the scheduler waits.
GC_THRESHOLDS = (10_000, 10, 1000)

log = structlog.get_logger()


async def serve_until_stopped(
    source: Context | Path,
    policy: Policy,
    listeners: Listeners,
    max_watch_age: float,
    scheduler_name: str | None = None,
) -> None:
    if policy.left_off:
        log.warning("these hard constraints are left off", rules=policy.left_off)
    async with AsyncExitStack() as stack:
        backend: Backend
        client = None
        if isinstance(source, Path):
            ledger = load_snapshot(source)
            backend, watchers = SnapshotBackend(ledger), []
        else:
            client = await stack.enter_async_context(KubeClient(await load_credentials(source)))
            version = await client.version()
            log.info("connected", server=client.server, version=version)
            ledger = Ledger()
            ledger.cluster.release = release_of(version)
            backend, watchers = ApiBackend(client), watchers_for(client, ledger, kinds_for(policy))
        feed = Feed(watchers, Refresher(policy.outside_data, ledger, client), max_watch_age)
        scheduler = Scheduler(ledger, policy, feed, backend, scheduler_name or DEFAULT_SCHEDULER)
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await stack.enter_async_context(scheduler.running())
        if listeners.metrics:
            await stack.enter_async_context(serving(create_probe_app(scheduler), listeners.metrics))
        # A browser has no client certificate, so under TLS the Host may be any name.
        app = create_app(scheduler, loopback_only=listeners.on_loopback and not listeners.tls)
        await stack.enter_async_context(serving(app, listeners.verbs, listeners.tls))
        log.info("listening", url=url_of(listeners.verbs, "https" if listeners.tls else "http"))
        announcer = asyncio.create_task(_announce_ready(scheduler))
        await stop.wait()
        announcer.cancel()
        log.info("stopping")


async def _announce_ready(scheduler: Scheduler) -> None:
    while scheduler.feed.unready_reason():  # noqa: ASYNC110 - readiness depends on the clock
        await asyncio.sleep(0.05)
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)
    cluster = scheduler.ledger.cluster
    log.info("ready", nodes=cluster.nodes.present.bit_count(), pods=len(cluster.pods))
