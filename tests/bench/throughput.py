"""Pods per second behind a real kube-scheduler: stock, a do-nothing extender, and ours.

Run it alone on the machine. See docs/performance.md for the method.
"""

import argparse
from pathlib import Path
from statistics import fmean

import orjson
from rich.console import Console
from rich.table import Table

from tests.bench import alibaba, chart, cluster
from tests.bench.contenders import CONTENDERS, resident_mebibytes, running
from tests.bench.stage import progress, staged
from tests.bench.workloads import BURST_LABEL, Workload, workloads

SIZES = ["500/5000", "5000/50000", "5000/150000"]


def measure(stage, chosen, contenders, seconds, rounds):
    """The contenders take turns, so that a slow spell of the machine does not fall on one."""
    for workload in chosen:
        stage.prepare(workload)
    turns = [
        {name: take_turn(stage, chosen, name, seconds) for name in contenders}
        for _ in range(rounds)
    ]
    return mean_of(turns)


def take_turn(stage, chosen, name, seconds):
    stage.rest()
    with running(stage.plane, name) as run:
        bursts = {}
        for workload in chosen:
            if workload.stuck and name == "floor":  # It would bind the stuck pods too.
                continue
            burst = bursts[workload.title] = stage.burst(
                workload, run, seconds, check=name != "floor"
            )
            progress.print(f"  {name}, {workload.title}: {burst['pods_per_second']:.1f} pods/s")
        return {
            "bursts": bursts,
            "scheduler_sync_seconds": run.scheduler_sync_seconds,
            "extender_sync_seconds": run.extender_sync_seconds,
            "scheduler_mib": resident_mebibytes(run.scheduler.pid),
            "extender_mib": resident_mebibytes(run.extender.pid) if run.extender else 0,
        }


def mean_of(figures):
    if isinstance(figures[0], dict):
        return {key: mean_of([each[key] for each in figures]) for key in figures[0]}
    return fmean(figures)


def cell(burst):
    return f"{burst['pods_per_second']:.0f} ({burst['decision_ms']:.1f})" if burst else ""


def report(title, results):
    table = Table("Pods/s (decision ms)", *results, title=title)
    for workload in max((result["bursts"] for result in results.values()), key=len):
        table.add_row(workload, *(cell(r["bursts"].get(workload)) for r in results.values()))
    table.add_section()
    for label, key in (("MiB", "mib"), ("s to sync", "sync_seconds")):
        for process in ("scheduler", "extender"):
            table.add_row(
                f"{process}, {label}", *(f"{r[f'{process}_{key}']:.1f}" for r in results.values())
            )
    Console(width=120).print(table)


def scenarios(arguments):
    """Each cluster's title, nodes, placed pods, their number, and workloads."""
    if arguments.trace:
        pods = alibaba.read_pods(arguments.trace)[: arguments.burst]
        for number, pod in enumerate(pods):
            pod["metadata"] |= {"name": f"burst-trace-{number:05}", "labels": {BURST_LABEL: "yes"}}
        yield "Alibaba trace", alibaba.read_nodes(arguments.trace), [], 0, [Workload("trace", pods)]
        return
    for size in arguments.sizes:
        node_count, pod_count = map(int, size.split("/"))
        nodes = cluster.nodes(node_count)
        pods = cluster.placed_pods(pod_count, nodes, affinity=not arguments.no_affinity)
        # Each anti-affine pod needs an untainted node of its own.
        known = workloads(min(arguments.burst, node_count * 9 // 10))
        title = (
            f"{node_count:,} nodes, {pod_count:,} pods" + arguments.no_affinity * ", no affinity"
        )
        yield title, nodes, pods, pod_count, [known[name] for name in arguments.workloads]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=SIZES, metavar="NODES/PODS")
    parser.add_argument("--workloads", nargs="+", default=list(workloads(0)), choices=workloads(0))
    parser.add_argument("--contenders", nargs="+", default=list(CONTENDERS), choices=CONTENDERS)
    parser.add_argument("--no-affinity", action="store_true", help="no placed pod has affinity")
    parser.add_argument(
        "--trace", type=Path, help="replay the Alibaba trace in this folder instead"
    )
    parser.add_argument("--burst", type=int, default=1000, help="pods in a burst")
    parser.add_argument("--seconds", type=int, default=6, help="a burst is cut off after this")
    parser.add_argument("--rounds", type=int, default=2, help="turns of each contender, for a mean")
    parser.add_argument("--json", type=Path, help="write every figure here")
    parser.add_argument("--chart", type=Path, help="draw the last cluster's figures here, as SVG")
    arguments = parser.parse_args()
    everything = {}
    for title, nodes, pods, count, chosen in scenarios(arguments):
        with staged(nodes, pods, count) as stage:
            everything[title] = measure(
                stage, chosen, arguments.contenders, arguments.seconds, arguments.rounds
            )
        report(title, everything[title])
        if arguments.json:
            arguments.json.write_bytes(orjson.dumps(everything, option=orjson.OPT_INDENT_2))
        if arguments.chart:
            arguments.chart.write_text(chart.draw(title, everything[title]))


if __name__ == "__main__":
    main()
