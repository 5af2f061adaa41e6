"""What each page costs the event loop: python -m tests.bench.status_page

The times are CPU times, so a busy machine changes them little.
"""

import argparse
import asyncio
import gc
import os
import statistics
import time
from contextlib import redirect_stderr, suppress
from pathlib import Path

import httpx

from extender.actions.callers import Mode
from extender.cli.logs import configure_logs
from extender.engine.decision import Placement
from extender.model.gang import MIN_MEMBERS
from extender.model.meta import Owner
from extender.model.pod import parse_pod
from extender.web.status import routes
from tests import builders as b
from tests.bench import cluster
from tests.web.support import Site

BETWEEN_REFRESHES = 5.0  # As in refresh.js.
GANG = {"annotations": {MIN_MEMBERS: "25"}}
TROUBLES = [
    {"cpu": 100},
    {"cpu": 1, "nodeSelector": {"pool": "none"}},
    {"cpu": 1, "volumes": b.mounts("missing")},
    {"cpu": 100, "meta": GANG},
    {"cpu": 40, "affinity": b.away_from(b.term({"app": "app-0"}, b.ZONE))},
]


def crowded_site(node_count, pod_count, pending_count):
    """The pending pods are in workloads of 25, and all stuck. The history is full."""
    nodes = cluster.nodes(node_count)
    site = Site(*nodes)
    ledger, scheduler = site.ledger, site.scheduler
    for raw in cluster.placed_pods(pod_count, nodes):
        ledger.observe_pod(parse_pod(raw))
    engine, every_node = scheduler.context.engine, ledger.cluster.nodes.present
    for app in range(pending_count // cluster.REPLICAS):
        first = parse_pod(b.pod("stuck", priority=app % 3, **TROUBLES[app % len(TROUBLES)]))
        first = first._replace(controller=Owner("batch/v1", "Job", f"stuck-{app}", f"job-{app}"))
        message = engine.filter(first, every_node).message(node_count)
        for replica in range(cluster.REPLICAS):
            name = f"stuck-{app}-{replica}"
            ledger.observe_pod(pod := first._replace(name=name, uid=name))
            scheduler.waiters.refused(pod, every_node, Mode.DECIDE, message)
    for size in (64, 1000):  # The largest gang that a page plans, and one that it does not.
        marks = {"annotations": {MIN_MEMBERS: str(size)}}
        first = parse_pod(b.pod("member", cpu=1, priority=1, meta=marks))
        first = first._replace(controller=Owner("batch/v1", "Job", f"gang-{size}", f"gang-{size}"))
        for name in (f"gang-{size}-{member}" for member in range(size)):
            ledger.observe_pod(first._replace(name=name, uid=name))
    placement = engine.decide(parse_pod(b.pod("sample", cpu=1)), every_node)
    assert isinstance(placement, Placement)
    started = time.process_time()
    for pod in ledger.cluster.pods.values():
        scheduler.history.placed(placement._replace(pod=pod, node=pod.node_name), ahead=True)
    each = (time.process_time() - started) / pod_count
    print(f"Recording a placement takes {each * 1e6:.0f} µs, its log line included.\n")
    return site


async def load(client, path):
    """The CPU time of one request, and of its longest stretch without a pause."""
    stretches = []

    async def watch_the_loop():
        while True:
            before = time.process_time()
            await asyncio.sleep(0.0005)
            stretches.append(time.process_time() - before)

    started = time.process_time()
    (await client.get(path)).raise_for_status()
    cpu = time.process_time() - started
    watcher = asyncio.create_task(watch_the_loop())
    await client.get(path)
    watcher.cancel()
    return cpu, max(stretches)


async def share_of_tabs(client, tabs, seconds):
    async def tab(number):
        while True:
            # Each at its own address, since tabs at the same one would share their refreshes.
            await client.get(f"/?tab={number}", headers={routes.REFRESH_HEADER: "1"})
            await asyncio.sleep(BETWEEN_REFRESHES)

    started = time.process_time()
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await asyncio.gather(*(tab(number) for number in range(tabs)))
    return (time.process_time() - started) / seconds


async def measure(site):
    bound = next(reversed(site.ledger.cluster.pods.values()))
    paths = ["/", "/pending", "/nodes", f"/nodes/{bound.node_name}", f"/pods/{bound.full_name}"]
    paths += [f"/pods/default/stuck-{app}-0" for app in (0, 2, 4)]
    paths += [f"/pods/default/gang-{size}-0" for size in (64, 1000)]
    paths += ["/rules", "/?q=app-77-", "/?q=a", "/decisions", "/docs"]
    transport = httpx.ASGITransport(site.app)
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        print("| Page | CPU a refresh | Longest hold | One open tab |\n|---|---|---|---|")
        for path in paths:
            runs = [await load(client, path) for _ in range(3)]
            cpu, hold = (statistics.median(column) for column in zip(*runs, strict=True))
            period = BETWEEN_REFRESHES + cpu * (1 + routes.REST_IN_A_REFRESH / routes.WORK_SLICE)
            print(f"| `{path}` | {cpu * 1e3:.0f} ms | {hold * 1e3:.0f} ms | {cpu / period:.1%} |")
        share = await share_of_tabs(client, tabs=20, seconds=15)
        print(f"\nTwenty open tabs took {share:.1%} of the loop, over 15 s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=150_000)
    parser.add_argument("--pending", type=int, default=5000)
    options = parser.parse_args()
    gc.disable()
    with Path(os.devnull).open("w") as nowhere, redirect_stderr(nowhere):
        configure_logs()
        site = crowded_site(options.nodes, options.pods, options.pending)
    gc.freeze()  # As `serve` does once it is ready.
    gc.enable()
    asyncio.run(measure(site))


if __name__ == "__main__":
    main()
