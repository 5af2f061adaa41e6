"""A simulation's outcome, for a terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from extender.cli.text import counted, headline, section, some
from extender.whatif.simulation import Outcome
from extender.whatif.usage import Usage, spell


def outcome_lines(outcome: Outcome) -> Iterator[str]:
    placed, pending = len(outcome.placed), len(outcome.pending)
    summary = f"{placed:,} of {counted(placed + pending, 'pod')} placed, {pending:,} pending."
    yield headline(summary, good=not pending)
    yield from section("Added nodes", [[some(outcome.added)]] if outcome.added else [])
    yield from section("Placements", _placements(outcome), right="<>")
    yield from section("Pending", _pending(outcome))
    yield from section("More replicas that would fit, each workload by itself", _headroom(outcome))
    yield from section("Requested, on nodes that take pods", _utilisation(outcome), right="<>>>>")


def _placements(outcome: Outcome) -> Iterator[tuple[str, str, str]]:
    for title, pods in outcome.workloads.items():
        per_node = Counter(outcome.placed[pod] for pod in pods if pod in outcome.placed)
        nodes = [f"{node} ({n})" if n > 1 else node for node, n in per_node.most_common()]
        yield title, f"{per_node.total():,}/{len(pods):,}", some(nodes)


def _pending(outcome: Outcome) -> Iterator[list[str]]:
    by_message = defaultdict(list)
    for pod, message in outcome.pending.items():
        by_message[message].append(pod)
    for message, pods in by_message.items():
        yield [some(pods)]
        yield [f"  {message}"]


def _headroom(outcome: Outcome) -> Iterator[list[str]]:
    for title, headroom in outcome.headroom.items():
        yield [f"{title}: {headroom.more:,} more"]
        yield [f"  Then: {headroom.limit}"]


def _utilisation(outcome: Outcome) -> Iterator[list[str]]:
    yield ["", "before", "", "after", ""]
    for resource in outcome.before | outcome.after:
        row = [resource]
        for side in (outcome.before, outcome.after):
            usage = side.get(resource, Usage(0, 0))
            row.append(
                f"{spell(resource, usage.requested)} of {spell(resource, usage.allocatable)}"
            )
            row.append(f"{usage.requested / usage.allocatable:.0%}" if usage.allocatable else "")
        yield row
