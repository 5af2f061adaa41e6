"""A simulation's forecast, for a terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from extender.cli.text import headline, section
from extender.whatif.simulation import Forecast
from extender.whatif.usage import Usage, spell
from extender.whatif.wording import counted, some

PREEMPTED_SHOWN = 20


def forecast_lines(forecast: Forecast, *, is_sizing: bool) -> Iterator[str]:
    yield headline(" ".join(_summary(forecast, is_sizing)), good=forecast.is_yes)
    yield from section("Added nodes", [[some(forecast.added)]] if forecast.added else [])
    yield from section("Rollouts that would stick", _grouped(forecast.stuck))
    yield from section("Evictions that would be refused", _grouped(forecast.blocked))
    yield from section("Placements", _placements(forecast), right="<>")
    yield from section("Pending", _grouped(forecast.pending))
    yield from section("Preempted", _preempted(forecast))
    yield from section("More replicas that would fit, each workload by itself", _headroom(forecast))
    yield from section("Requested, on nodes that take pods", _utilisation(forecast), right="<>>>>")


def _summary(forecast: Forecast, is_sizing: bool) -> Iterator[str]:
    if is_sizing:
        yield f"Add {counted(len(forecast.added), 'node')}."
    if forecast.stuck:
        yield f"{counted(len(forecast.stuck), 'rollout')} would stick."
    if forecast.blocked:
        yield "The drain would not finish."
    placed, pending = len(forecast.placed), len(forecast.pending)
    yield f"{placed:,} of {counted(placed + pending, 'pod')} placed, {pending:,} pending."
    if forecast.evicted:
        yield f"{counted(len(forecast.evicted), 'pod')} preempted."


def _placements(forecast: Forecast) -> Iterator[tuple[str, str, str]]:
    unchanged = set(forecast.unchanged)
    for title, pods in forecast.workloads.items():
        new = [pod for pod in pods if pod not in unchanged]
        per_node = Counter(forecast.placed[pod] for pod in new if pod in forecast.placed)
        nodes = [f"{node} ({n})" if n > 1 else node for node, n in per_node.most_common()]
        kept = len(pods) - len(new)
        where = "; ".join(filter(None, [f"{kept:,} unchanged" if kept else "", some(nodes)]))
        yield title, f"{kept + per_node.total():,}/{len(pods):,}", where


def _grouped(messages: Mapping[str, str]) -> Iterator[list[str]]:
    by_message = defaultdict(list)
    for name, message in messages.items():
        by_message[message].append(name)
    for message, names in by_message.items():
        yield [some(names)]
        yield [f"  {message}"]


def _preempted(forecast: Forecast) -> Iterator[list[str]]:
    for one in forecast.evicted[:PREEMPTED_SHOWN]:
        fate = f"moves to {one.to}" if one.to else "finds no node"
        yield [one.pod, f"leaves {one.node} for {one.by}", fate]
    if (more := len(forecast.evicted) - PREEMPTED_SHOWN) > 0:
        yield [f"and {more:,} more", "", ""]


def _headroom(forecast: Forecast) -> Iterator[list[str]]:
    for title, headroom in forecast.headroom.items():
        yield [f"{title}: {headroom.more:,} more"]
        yield [f"  Then: {headroom.limit}"]


def _utilisation(forecast: Forecast) -> Iterator[list[str]]:
    yield ["", "before", "", "after", ""]
    for resource in forecast.before | forecast.after:
        row = [resource]
        for side in (forecast.before, forecast.after):
            usage = side.get(resource, Usage(0, 0))
            row.append(
                f"{spell(resource, usage.requested)} of {spell(resource, usage.allocatable)}"
            )
            row.append(f"{usage.requested / usage.allocatable:.0%}" if usage.allocatable else "")
        yield row
