"""The life of a server process."""

import asyncio
import gc
import signal
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

import structlog

from extender.actions.api_backend import ApiBackend
from extender.actions.backend import Backend
from extender.actions.snapshot_backend import SnapshotBackend
from extender.cli.listeners import Listeners
from extender.cli.reloading import Reloader, warn_of_gaps
from extender.feed.release import release_of
from extender.feed.rule_inputs import SavedInputs
from extender.feed.snapshot import load_snapshot
from extender.feed.sources import LiveSources, SnapshotSources, Sources
from extender.kube.client import KubeClient
from extender.kube.credentials import load_credentials
from extender.kube.kubeconfig import Context
from extender.ledger.ledger import Ledger
from extender.policy.configuration import DEFAULT_SCHEDULER
from extender.policy.source import Loaded
from extender.telemetry.watchdog import Watchdog
from extender.web.app import create_app, create_probe_app
from extender.web.server import serving, url_of
from extender.webhook.scheduler import Scheduler

# The cache is millions of long-lived objects without cycles, and a full collection would walk them
# all while the scheduler waits.
GC_THRESHOLDS = (10_000, 10, 1000)

log = structlog.get_logger()


class Limits(NamedTuple):
    """In seconds."""

    max_watch_age: float
    rule_budget: float


async def serve_until_stopped(
    source: Context | Path, rules: Loaded, listeners: Listeners, limits: Limits
) -> None:
    warn_of_gaps(policy := rules.policy)
    async with AsyncExitStack() as stack:
        backend: Backend
        sources: Sources
        if isinstance(source, Path):
            saved = SavedInputs(policy)
            ledger = load_snapshot(source, saved.learn)
            backend, sources = SnapshotBackend(ledger), SnapshotSources(saved, ledger)
        else:
            client = await stack.enter_async_context(KubeClient(await load_credentials(source)))
            version = await client.version()
            log.info("connected", server=client.server, version=version)
            ledger = Ledger()
            ledger.cluster.release = release_of(version)
            backend, sources = ApiBackend(client), LiveSources(client, ledger, limits.max_watch_age)
        name = rules.source.scheduler_name or DEFAULT_SCHEDULER
        scheduler = Scheduler(ledger, policy, sources.feed_for(policy), backend, name)
        watchdog = stack.enter_context(
            Watchdog(scheduler.metrics.rules, limits.rule_budget).installed()
        )
        watchdog.supervise(policy)
        reloader, stop = Reloader(rules, scheduler, sources, watchdog), asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reloader.ask)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await stack.enter_async_context(scheduler.running())
        if listeners.metrics:
            await stack.enter_async_context(serving(create_probe_app(scheduler), listeners.metrics))
        # A browser has no client certificate, so under TLS the Host may be any name.
        app = create_app(scheduler, loopback_only=listeners.on_loopback and not listeners.tls)
        await stack.enter_async_context(serving(app, listeners.verbs, listeners.tls))
        log.info("listening", url=url_of(listeners.verbs, "https" if listeners.tls else "http"))
        async with asyncio.TaskGroup() as group:
            chores = [group.create_task(c) for c in (_announce_ready(scheduler), reloader.run())]
            await stop.wait()
            for chore in chores:
                chore.cancel()
        log.info("stopping")


async def _announce_ready(scheduler: Scheduler) -> None:
    reported = set()
    while scheduler.feed.unready_reason():
        for obstacle in scheduler.feed.obstacles():
            if obstacle not in reported:
                reported.add(obstacle)
                log.error("a kind that the rules need cannot be watched", error=obstacle)
        await asyncio.sleep(0.05)
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)
    cluster = scheduler.ledger.cluster
    size = {"nodes": cluster.nodes.present.bit_count(), "pods": len(cluster.pods)}
    log.info("ready", **size, rules=scheduler.policy.digest)
