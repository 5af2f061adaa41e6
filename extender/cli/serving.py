"""The life of a server process."""

import asyncio
import gc
import ipaddress
import signal
import socket
from contextlib import AsyncExitStack
from pathlib import Path

import structlog

from extender.cache.ledger import Ledger
from extender.config.errors import InputError
from extender.engine.policy import Policy
from extender.kube.client import KubeClient
from extender.kube.credentials import load_credentials
from extender.service.api_backend import ApiBackend
from extender.service.backend import Backend
from extender.service.outside_data import BackendWithData, Refresher
from extender.service.scheduler import Scheduler
from extender.service.snapshot import SnapshotBackend, load_snapshot
from extender.web.app import create_app
from extender.web.server import listen, serving, url_of

# The cache is millions of long-lived objects without cycles, and a full collection would walk them
# all while the scheduler waits.
GC_THRESHOLDS = (10_000, 10, 1000)

log = structlog.get_logger()


async def serve_until_stopped(
    kubeconfig: Path | None, snapshot: Path | None, policy: Policy, host: str, port: int
) -> None:
    if kubeconfig and snapshot:
        raise InputError("give --kubeconfig or --snapshot, not both")
    gc.set_threshold(*GC_THRESHOLDS)
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(host, port, loopback_only=not snapshot))
        backend: Backend
        client = None
        if snapshot:
            ledger = load_snapshot(snapshot)
            backend = SnapshotBackend(ledger)
        else:
            client = await stack.enter_async_context(KubeClient(await load_credentials(kubeconfig)))
            log.info("connected", server=client.server, version=await client.version())
            ledger = Ledger()
            backend = ApiBackend(client, ledger, policy)
        if policy.outside_data:
            backend = BackendWithData(backend, Refresher(policy.outside_data, ledger, client))
        scheduler = Scheduler(ledger, policy, backend)
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await stack.enter_async_context(scheduler.running())
        await stack.enter_async_context(serving(create_app(scheduler), listener))
        log.info("listening", url=url_of(listener))
        announcer = asyncio.create_task(_announce_ready(scheduler))
        await stop.wait()
        announcer.cancel()
        log.info("stopping")


def _listen(host: str, port: int, *, loopback_only: bool) -> socket.socket:
    try:
        addresses = [info[4][0] for info in socket.getaddrinfo(host or "0.0.0.0", port)]
        if loopback_only and not all(ipaddress.ip_address(a).is_loopback for a in addresses):
            raise InputError(
                f"will not listen on {host}: whoever can call the extender can place and evict pods"
            )
        return listen(host, port)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host}:{port}: {error}") from None


async def _announce_ready(scheduler: Scheduler) -> None:
    while scheduler.backend.unready_reason():  # noqa: ASYNC110 - readiness depends on the clock
        await asyncio.sleep(0.05)
    gc.freeze()
    cluster = scheduler.ledger.cluster
    log.info("ready", nodes=cluster.nodes.present.bit_count(), pods=len(cluster.pods))
