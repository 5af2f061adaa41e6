"""The throughput benchmark's table. `turns` has a list of each contender's turns."""

from statistics import fmean

from rich.console import Console
from rich.table import Table

RATE, RATE_WITH_EVENTS = "pods_per_second", "pods_and_events_per_second"
RATIOS = {
    "decide / stock": ("stock", RATE),
    "to the last event": ("stock", RATE_WITH_EVENTS),
    "decide / floor": ("floor", RATE),
}


def mean_of(figures):
    if isinstance(figures[0], dict):
        return {key: mean_of([each[key] for each in figures]) for key in figures[0]}
    return fmean(figures)


def show(title, turns):
    means = {name: mean_of(taken) for name, taken in turns.items()}
    ratios = {head: r for head, r in RATIOS.items() if turns.keys() >= {"decide", r[0]}}
    table = Table(r"Pods/s \[range]", *turns, *ratios, title=title)
    for workload in max((mean["bursts"] for mean in means.values()), key=len):
        table.add_row(
            workload,
            *(_cell(taken, workload) for taken in turns.values()),
            *(_ratio(means, workload, *ratio) for ratio in ratios.values()),
        )
    table.add_section()
    for label, key in (("MiB", "mib"), ("s to sync", "sync_seconds")):
        for process in ("scheduler", "extender"):
            figures = (f"{mean[f'{process}_{key}']:.1f}" for mean in means.values())
            table.add_row(f"{process}, {label}", *figures)
    for key in ("pods", "false_failure_events", "false_conditions"):
        table.add_row(key.replace("_", " "), *(str(_sum(taken, key)) for taken in turns.values()))
    Console(width=200).print(table)


def _cell(taken, workload):
    if workload not in taken[0]["bursts"]:
        return ""
    rates = [turn["bursts"][workload][RATE] for turn in taken]
    return f"{fmean(rates):.0f} [{min(rates):.0f}-{max(rates):.0f}]"


def _ratio(means, workload, rival, rate):
    """The floor runs one workload, since all are the same to it."""
    ours, theirs = means["decide"]["bursts"], means[rival]["bursts"]
    return f"{ours[workload][rate] / theirs.get(workload, next(iter(theirs.values())))[rate]:.2f}"


def _sum(taken, key):
    return sum(burst[key] for turn in taken for burst in turn["bursts"].values())
