"""The extender under a flood of events, during a relist, and over 200,000 pods that come and go."""

import argparse
import itertools
import os
import re
import signal
import time

from tests.bench import cluster, loader
from tests.bench.contenders import cpu_seconds, resident_mebibytes
from tests.bench.decisions import summary, time_filter
from tests.bench.stage import progress, staged
from tests.bench.workloads import workloads
from tests.live.extender import Extender
from tests.live.process import wait_for

WAVE = 10_000


def gauge(extender, series):
    text = extender.http.get("/metrics").text
    return float(re.search(rf"^{re.escape(series)} (.*)$", text, re.MULTILINE)[1])


def filter_until(extender, stage, done):
    """The time of each of about a hundred filters a second."""
    pods, seconds = itertools.cycle(workloads(100)["spread"].pods), []
    while not done(len(seconds)):
        seconds.append(time_filter(extender.port, next(pods), stage.names))
        time.sleep(0.01)
    return f"{summary(seconds)}, worst {max(seconds) * 1000:.0f} ms, of {len(seconds)}"


def waves(extender, stage, total):
    """Create and delete pods, 10,000 at a time. The first wave waits for the extender in full."""
    resting = gauge(extender, "extender_cache_pods")
    memory, cpu = [resident_mebibytes(extender.pid)], cpu_seconds(extender.pid)

    def holds(count):
        wait_for(lambda: gauge(extender, "extender_cache_pods") == count, interval=0.05)

    def create(first):
        loader.store(stage.plane, map(stage.churn_pod, range(first, first + WAVE)), at_once=1)

    for first in range(0, total, WAVE):
        if first:
            create(first)
        else:
            os.kill(extender.pid, signal.SIGSTOP)
            create(first)
            os.kill(extender.pid, signal.SIGCONT)
            started = time.monotonic()
        holds(resting + WAVE)
        if not first:
            print(
                f"A backlog of {WAVE:,} events: {WAVE / (time.monotonic() - started):,.0f} a second"
            )
        loader.delete_named(stage.plane, "churn-")
        holds(resting)
        memory.append(resident_mebibytes(extender.pid))
        progress.print(f"  {first + WAVE:,} pods: {memory[-1]:.0f} MiB")
    rate = 2 * total / (cpu_seconds(extender.pid) - cpu)
    print(f"{2 * total:,} events as they came: {rate:,.0f} a second of the extender's own CPU")
    print("MiB at the start, then after each 10,000 pods:", *(f"{m:.0f}" for m in memory))


def measure(stage, turnover):
    plane = stage.plane
    stage.rest()
    # A restart of the API server takes longer than the usual limit at this size.
    with Extender(
        plane.directory, "--kubeconfig", plane.kubeconfig, "--max-watch-age", 600
    ) as extender:
        with stage.churn():
            print("Filter, 200 events/s:", filter_until(extender, stage, lambda n: n >= 1500))

        plane.stop_apiserver()
        loader.store(plane, [stage.churn_pod(0)])  # So that the watch cannot be resumed.
        loader.delete_named(plane, "churn-")
        relists = 'extender_relists_total{kind="Pod"}'
        before = gauge(extender, relists)
        plane.start_apiserver()
        print(
            "Filter, during a relist:",
            filter_until(
                extender, stage, lambda n: n % 50 == 0 and gauge(extender, relists) > before
            ),
        )
        stage.rest(extender)
        waves(extender, stage, turnover)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="5000/50000", metavar="NODES/PODS")
    parser.add_argument("--turnover", type=int, default=200_000, help="pods to create and delete")
    arguments = parser.parse_args()
    node_count, pod_count = map(int, arguments.size.split("/"))
    nodes = cluster.nodes(node_count)
    with staged(nodes, cluster.placed_pods(pod_count, nodes), pod_count) as stage:
        measure(stage, arguments.turnover)


if __name__ == "__main__":
    main()
