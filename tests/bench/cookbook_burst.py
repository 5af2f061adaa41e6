"""Pods per second on a real control plane, with every rule of the cookbook loaded and with none.

python -m tests.bench.cookbook_burst [--nodes 5000] [--pods 150000] [--rounds 3]
"""

import argparse
import signal
from collections import defaultdict
from contextlib import ExitStack
from statistics import fmean

from extender.install.scheduler_config import DEFAULT_SCHEDULER
from tests.bench import cluster, user_rules
from tests.bench.contenders import running
from tests.bench.stage import staged
from tests.bench.workloads import Workload, workloads
from tests.live.custom_kinds import dataset_kind, node_metrics, usage
from tests.plugins.cookbook import plugin_options, write_cookbook

BURST = 1000
CUT_OFF_SECONDS = 20
RACK_SIZE = 40
BUSY_NODES = 100


def prepared_workloads(stage, stack):
    plane = stage.plane
    datasets, metrics = map(stack.enter_context, [dataset_kind(plane), node_metrics(plane)])
    for each in user_rules.datasets(stage.names):
        plane.request("POST", datasets, each)
    for name in stage.names[:: max(1, len(stage.names) // BUSY_NODES)]:
        plane.request("POST", metrics, usage(name, "100"))
    plane.patch("Namespace", "default", {"metadata": {"labels": {"env": "prod"}}})
    owners = plane.create_all(user_rules.jobs(BURST))
    chosen = [
        workloads(BURST)["plain"],
        Workload("every rule applies", list(user_rules.workers(owners))),
    ]
    for workload in chosen:
        stage.prepare(workload)
    return chosen


def paused_extenders(plane, stack):
    files = write_cookbook(plane.directory, seats=BURST)
    runs = {}
    for name, options in [("without", []), ("with", plugin_options(files))]:
        scheduler_name = name.ljust(len(DEFAULT_SCHEDULER), "x")
        runs[name] = stack.enter_context(running(plane, "decide", scheduler_name, options))
        runs[name].send(signal.SIGSTOP)
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=150_000)
    parser.add_argument("--rounds", type=int, default=3)
    size = parser.parse_args()
    nodes, bursts = user_rules.dressed_nodes(size.nodes, RACK_SIZE), defaultdict(list)
    pods = cluster.placed_pods(size.pods, nodes)
    with staged(nodes, pods, size.pods) as stage, ExitStack() as stack:
        chosen = prepared_workloads(stage, stack)
        runs = list(paused_extenders(stage.plane, stack).items())
        for _ in range(size.rounds):
            for workload in chosen:
                for name, run in runs:
                    with run.resumed():
                        burst = stage.burst(workload, run, CUT_OFF_SECONDS)
                    bursts[workload.title, name].append(burst)
            runs.reverse()
    for workload in chosen:
        means = {}
        for name in ("without", "with"):
            taken = bursts[workload.title, name]
            rates = [round(burst["pods_per_second"]) for burst in taken]
            cpu = fmean(burst["cpu_ms_per_pod"]["extender"] for burst in taken)
            print(f"{workload.title}, {name} the rules: {rates} pods/s; {cpu:.1f} ms of CPU a pod")
            means[name] = fmean(rates)
        print(f"{workload.title}: {means['with'] / means['without']:.0%} of the rate is kept")


if __name__ == "__main__":
    main()
