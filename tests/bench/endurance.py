"""The extender under a flood of events, during a relist, and over 200,000 pods that come and go."""

import argparse
import itertools
import os
import re
import signal
import time

from tests import builders as b
from tests.bench import cluster, loader
from tests.bench.contenders import cpu_seconds, resident_mebibytes
from tests.bench.decisions import summary, time_filter, unlike_any
from tests.bench.stage import progress, staged
from tests.bench.workloads import workloads
from tests.live.extender import Extender
from tests.live.process import wait_for

WAVE = 10_000
DECISIONS_PER_WAVE = 500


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


def pod_count(extender):
    return gauge(extender, "extender_cache_pods")


def backlog(extender, stage):
    """Events pile up while the extender is stopped. The clock starts with the first one taken."""
    resting = pod_count(extender)
    os.kill(extender.pid, signal.SIGSTOP)
    loader.store(stage.plane, map(stage.churn_pod, range(WAVE)), at_once=1)
    stage.rest()
    os.kill(extender.pid, signal.SIGCONT)
    taken = wait_for(lambda: pod_count(extender) - resting, interval=0.1)
    started, cpu = time.monotonic(), cpu_seconds(extender.pid)
    wait_for(lambda: pod_count(extender) == resting + WAVE, interval=0.1)
    seconds, cpu = time.monotonic() - started, cpu_seconds(extender.pid) - cpu
    loader.delete_named(stage.plane, "churn-")
    wait_for(lambda: pod_count(extender) == resting)
    left = WAVE - taken
    return f"{left / seconds:,.0f} events/s, or {left / cpu:,.0f} a second of its own CPU"


def waves(extender, stage, total):
    """MiB after each wave of pods has come and gone. Every pod has a label and a term of its own.

    Decisions on pods unlike any other fill the bounded caches meanwhile.
    """
    resting, name = pod_count(extender), "churn-00000000"
    own = {"pod-name": name}
    pod = cluster.replica_of(name, 9, own, "0", "0", affinity=b.away_from(b.term(own)))
    stamp = loader.Stamp(stage.plane, cluster.running(pod, stage.names[0]))
    nodes, asked = itertools.cycle(stage.names), map(unlike_any, itertools.count())

    def holds(count):
        wait_for(lambda: pod_count(extender) == count, interval=0.2)

    for first in range(0, total, WAVE):
        copies = (stamp.copy(f"churn-{n:08}", next(nodes)) for n in range(first, first + WAVE))
        loader.store(stage.plane, copies, at_once=1)
        holds(resting + WAVE)
        for pod in itertools.islice(asked, DECISIONS_PER_WAVE):
            time_filter(extender.port, pod, stage.names)
        loader.delete_named(stage.plane, "churn-")
        holds(resting)
        progress.print(f"  {first + WAVE:,} pods")
        yield resident_mebibytes(extender.pid)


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
        print(f"A backlog of {WAVE:,} events:", backlog(extender, stage))
        memory = [resident_mebibytes(extender.pid), *waves(extender, stage, turnover)]
        print(f"MiB at the start, then after each {WAVE:,} pods:", *(f"{m:.0f}" for m in memory))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="5000/50000", metavar="NODES/PODS")
    parser.add_argument("--turnover", type=int, default=200_000, help="pods to create and delete")
    arguments = parser.parse_args()
    node_count, placed = map(int, arguments.size.split("/"))
    nodes = cluster.nodes(node_count)
    with staged(nodes, cluster.placed_pods(placed, nodes), placed) as stage:
        measure(stage, arguments.turnover)


if __name__ == "__main__":
    main()
