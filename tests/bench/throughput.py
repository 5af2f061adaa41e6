"""Pods per second on a real control plane: stock kube-scheduler, a bare loop of Bindings, and ours.

Run it alone on the machine. See docs/performance.md for the method.
"""

import argparse
import signal
from collections import deque
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

import orjson

from extender.install.scheduler_config import DEFAULT_SCHEDULER
from tests.bench import chart, report
from tests.bench.contenders import CONTENDERS, resident_mebibytes, running
from tests.bench.scenarios import HEADLINE, PLANS, generated, traced
from tests.bench.stage import progress, staged
from tests.bench.workloads import workloads

# The scheduler's own pass is nine tenths of advise mode's time, so more would show nothing new.
ADVISED, MOST_NODES_ADVISED = ("plain", "spread"), 500
# After more pauses than this, a kube-scheduler has been seen to stop following the cluster.
BURSTS_A_START = 6


def measure(stage, scenario, contenders, seconds, serve_options):
    for workload in scenario.workloads.values():
        stage.prepare(workload)
    names = [n for n in contenders if any(takes_part(n, scenario, w) for w in scenario.workloads)]
    return compare(stage, scenario, names, seconds, [*scenario.serve_options, *serve_options])


def takes_part(contender, scenario, workload):
    if contender == "advise":
        return workload in ADVISED and len(scenario.nodes) <= MOST_NODES_ADVISED
    return contender != "floor" or workload == next(iter(scenario.workloads))


def compare(stage, scenario, names, seconds, serve_options):
    """Each contender's figures for each round.

    A machine's slow spells last minutes. So that one cannot fall on a single contender, all are
    started, and run each burst back to back in a rotating order while the others are paused.
    """
    turns = {name: [{"bursts": {}} for _ in range(scenario.rounds)] for name in names}
    steps = list(product(range(scenario.rounds), scenario.workloads))
    for first in range(0, len(steps), BURSTS_A_START):
        with paused(stage, names, serve_options) as runs:
            for number, key in steps[first : first + BURSTS_A_START]:
                order, workload = deque(names), scenario.workloads[key]
                order.rotate(number)
                for name in (name for name in order if takes_part(name, scenario, key)):
                    with runs[name].resumed():
                        burst = stage.burst(workload, runs[name], seconds)
                    turns[name][number]["bursts"][workload.title] = burst
                    progress.print(f"  {name}, {workload.title}: {burst['pods_per_second']:.1f}/s")
                for name, run in runs.items():
                    turns[name][number] |= footprint(run)
    return turns


@contextmanager
def paused(stage, names, serve_options):
    with ExitStack() as stack:
        runs = {}
        for name in names:
            stage.rest()
            scheduler_name = name.ljust(len(DEFAULT_SCHEDULER), "x")
            contender = running(stage.plane, name, scheduler_name, serve_options)
            runs[name] = stack.enter_context(contender)
            runs[name].send(signal.SIGSTOP)
        yield runs


def footprint(run):
    return {
        "scheduler_sync_seconds": run.scheduler_sync_seconds,
        "extender_sync_seconds": run.extender_sync_seconds,
        "scheduler_mib": resident_mebibytes(run.scheduler.pid) if run.scheduler else 0,
        "extender_mib": resident_mebibytes(run.extender.pid) if run.extender else 0,
    }


def scenarios(arguments):
    for size in arguments.sizes:
        yield generated(size, arguments.burst, arguments.workloads, arguments.rounds)
    if arguments.trace:
        yield traced(arguments.trace, arguments.burst, arguments.rounds)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sizes", nargs="*", default=list(PLANS), metavar="NODES/PODS[/no-affinity]"
    )
    parser.add_argument("--workloads", nargs="+", choices=workloads(0), help="default: by size")
    parser.add_argument("--contenders", nargs="+", default=list(CONTENDERS), choices=CONTENDERS)
    parser.add_argument("--trace", type=Path, help="also replay the Alibaba trace in this folder")
    parser.add_argument("--burst", type=int, default=1000, help="pods in a burst")
    parser.add_argument("--seconds", type=int, default=6, help="a burst is cut off after this")
    parser.add_argument("--rounds", type=int, help="turns of each contender; default: by size")
    parser.add_argument("--plugin", action="append", default=[], help="rules for the extender")
    parser.add_argument("--json", type=Path, help="write every turn's figures here")
    parser.add_argument("--chart", type=Path, help=f"draw {HEADLINE}'s figures here, as SVG")
    arguments = parser.parse_args(argv)
    if arguments.chart and HEADLINE not in arguments.sizes:
        parser.error(f"--chart needs the size {HEADLINE}")
    everything, options = {}, [f"--plugin={plugin}" for plugin in arguments.plugin]
    for scenario in list(scenarios(arguments)):  # A wrong folder should not fail an hour in.
        with staged(scenario.nodes, scenario.pods, scenario.pod_count) as stage:
            turns = measure(stage, scenario, arguments.contenders, arguments.seconds, options)
        everything[scenario.title] = turns
        report.show(scenario.title, turns)
        if arguments.json:
            arguments.json.write_bytes(orjson.dumps(everything, option=orjson.OPT_INDENT_2))
        if arguments.chart and scenario.size == HEADLINE:
            means = {name: report.mean_of(taken) for name, taken in turns.items()}
            arguments.chart.write_text(chart.draw(scenario.title, means))


if __name__ == "__main__":
    main()
