"""Pods per second behind a real kube-scheduler: stock, a do-nothing extender, and ours.

Run it alone on the machine. See docs/performance.md for the method.
"""

import argparse
from pathlib import Path

import orjson

from tests.bench import chart, report
from tests.bench.contenders import CONTENDERS, resident_mebibytes, running
from tests.bench.scenarios import HEADLINE, PLANS, generated, traced
from tests.bench.stage import progress, staged
from tests.bench.workloads import workloads

# The scheduler's own pass is nine tenths of advise mode's time, so more would show nothing new.
ADVISED = ("plain", "spread")


def measure(stage, scenario, contenders, seconds):
    """The contenders take turns, so that a slow spell of the machine does not fall on one."""
    for workload in scenario.workloads.values():
        stage.prepare(workload)
    turns = {name: [] for name in contenders}
    for number in range(1, scenario.rounds + 1):
        progress.print(f"{scenario.title}: round {number} of {scenario.rounds}")
        for name in contenders:
            if chosen := [w for key, w in scenario.workloads.items() if takes_part(name, key)]:
                turns[name].append(take_turn(stage, chosen, name, seconds))
    return {name: taken for name, taken in turns.items() if taken}


def takes_part(contender, workload):
    if contender.startswith("advise"):
        return workload in ADVISED
    return (contender, workload) != ("floor", "stuck")  # It would bind the stuck pods too.


def take_turn(stage, chosen, name, seconds):
    stage.rest()
    with running(stage.plane, name) as run:
        bursts = {}
        for workload in chosen:
            burst = stage.burst(workload, run, seconds, check=name != "floor")
            bursts[workload.title] = burst
            progress.print(f"  {name}, {workload.title}: {burst['pods_per_second']:.1f} pods/s")
        return {
            "bursts": bursts,
            "scheduler_sync_seconds": run.scheduler_sync_seconds,
            "extender_sync_seconds": run.extender_sync_seconds,
            "scheduler_mib": resident_mebibytes(run.scheduler.pid),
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
    parser.add_argument("--json", type=Path, help="write every turn's figures here")
    parser.add_argument("--chart", type=Path, help=f"draw {HEADLINE}'s figures here, as SVG")
    arguments = parser.parse_args(argv)
    if arguments.chart and HEADLINE not in arguments.sizes:
        parser.error(f"--chart needs the size {HEADLINE}")
    everything = {}
    for scenario in list(scenarios(arguments)):  # A wrong folder should not fail an hour in.
        with staged(scenario.nodes, scenario.pods, scenario.pod_count) as stage:
            turns = measure(stage, scenario, arguments.contenders, arguments.seconds)
        everything[scenario.title] = turns
        report.show(scenario.title, turns)
        if arguments.json:
            arguments.json.write_bytes(orjson.dumps(everything, option=orjson.OPT_INDENT_2))
        if arguments.chart and scenario.size == HEADLINE:
            means = {name: report.mean_of(taken) for name, taken in turns.items()}
            arguments.chart.write_text(chart.draw(scenario.title, means))


if __name__ == "__main__":
    main()
