"""An explanation, for a terminal."""

from collections.abc import Iterator

from extender.cli.text import counted, headline, section, some
from extender.model.text import printable
from extender.whatif.explanation import Explanation


def explanation_lines(found: Explanation) -> Iterator[str]:
    verdict = f"fits {len(found.fits):,} of {counted(found.nodes, 'node')}"
    best = f"; the best is {found.best}" if found.best else ""
    yield headline(f"{found.pod} {verdict}{best}.", good=bool(found.fits))
    requests = ", ".join(f"{name} {amount}" for name, amount in found.requests.items())
    yield printable(f"It requests {requests or 'nothing'}, at priority {found.priority}.")
    yield from section("Top nodes, with weighted scores", _ranking(found), right="<>>>>>")
    yield from section("Annotations that it would get", found.annotations.items())
    yield from section("Every rule that a node fails", _failures(found), right=">")
    yield from section("Nearest misses", _misses(found))
    if not found.fits:
        changes = [(counted(r.opens, "node"), r.change) for r in found.relaxations]
        yield from section(
            "What one change would open", changes or [["No single change is enough."]]
        )
        yield from section("Preemption", _preemption(found))


def _ranking(found: Explanation) -> Iterator[list[object]]:
    if found.ranking:
        yield ["", *(ranked.node for ranked in found.ranking)]
        for rule in found.ranking[0].scores:
            yield [rule, *(ranked.scores[rule] for ranked in found.ranking)]
        yield ["Total", *(ranked.total for ranked in found.ranking)]


def _failures(found: Explanation) -> Iterator[tuple[str, str]]:
    for failure in found.failures:
        yield f"{len(failure.nodes):,}", f"{failure.reason} [{failure.rule}]"
        yield "", f"  {some(failure.nodes)}"


def _misses(found: Explanation) -> Iterator[tuple[str, str]]:
    for miss in found.nearest:
        for position, obstacle in enumerate(miss.obstacles):
            text = ": ".join(
                filter(None, [obstacle.reason.removeprefix("node(s) "), obstacle.detail])
            )
            yield "" if position else miss.node, text


def _preemption(found: Explanation) -> Iterator[list[str]]:
    if not (plan := found.preemption):
        yield ["It cannot make room by evicting pods of lower priority."]
        return
    yield [f"It would fit on {plan.node} after evicting:"]
    yield from ([f"  {victim.pod} (priority {victim.priority})"] for victim in plan.victims)
    if plan.violations:
        yield [f"A disruption budget protects {plan.violations} of them."]
