"""The throughput benchmark's table. `turns` has a list of each contender's turns."""

from statistics import fmean

from rich.console import Console
from rich.table import Table

RATIOS = (("decide", "stock"), ("decide", "floor"), ("advise", "advise-floor"))


def mean_of(figures):
    if isinstance(figures[0], dict):
        return {key: mean_of([each[key] for each in figures]) for key in figures[0]}
    return fmean(figures)


def show(title, turns):
    means = {name: mean_of(taken) for name, taken in turns.items()}
    ratios = [pair for pair in RATIOS if turns.keys() >= set(pair)]
    heads = [*turns, *map(" / ".join, ratios)]
    table = Table(r"Pods/s \[range] (decision ms)", *heads, title=title)
    for workload in max((mean["bursts"] for mean in means.values()), key=len):
        table.add_row(
            workload,
            *(_cell(taken, workload) for taken in turns.values()),
            *(_ratio(*(means[name]["bursts"].get(workload) for name in pair)) for pair in ratios),
        )
    table.add_section()
    for label, key in (("MiB", "mib"), ("s to sync", "sync_seconds")):
        for process in ("scheduler", "extender"):
            figures = (f"{mean[f'{process}_{key}']:.1f}" for mean in means.values())
            table.add_row(f"{process}, {label}", *figures)
    Console(width=200).print(table)


def _cell(taken, workload):
    if workload not in taken[0]["bursts"]:
        return ""
    bursts = [turn["bursts"][workload] for turn in taken]
    rates, decision = [burst["pods_per_second"] for burst in bursts], mean_of(bursts)["decision_ms"]
    return f"{fmean(rates):.1f} [{min(rates):.0f}-{max(rates):.0f}] ({decision:.1f})"


def _ratio(ours, theirs):
    return f"{ours['pods_per_second'] / theirs['pods_per_second']:.2f}" if ours and theirs else ""
