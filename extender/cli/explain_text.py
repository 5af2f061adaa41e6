"""An explanation, for a terminal."""

from collections.abc import Iterator

from extender.cli.text import headline, section
from extender.model.text import printable
from extender.whatif.explanation import Explanation
from extender.whatif.gang_report import GangReport
from extender.whatif.wording import counted, some


def explanation_lines(found: Explanation) -> Iterator[str]:
    verdict = f"fits {len(found.fits):,} of {counted(found.nodes, 'node')}"
    verdict += f"; the best is {found.best}" if found.best else ""
    if found.cause:
        yield headline(f"{found.pod} cannot start: {found.cause}.", good=False)
        if found.fits:
            yield printable(f"Apart from that, it {verdict}.")
    else:
        yield headline(f"{found.pod} {verdict}.", good=bool(found.fits))
    requests = ", ".join(f"{name} {amount}" for name, amount in found.requests.items())
    yield printable(f"It requests {requests or 'nothing'}, at priority {found.priority}.")
    changes = {relaxation.change for relaxation in found.relaxations}
    yield from section("What to do", ([step] for step in found.advice if step not in changes))
    yield from section("Its gang", _gang(found.gang) if found.gang else ())
    yield from section("Top nodes, with weighted scores", _ranking(found), right="<>>>>>")
    yield from section("Annotations that it would get", found.annotations.items())
    yield from section("Every rule that a node fails", _failures(found), right=">")
    yield from section("Nearest misses", _misses(found))
    opened = [(counted(r.opens, "node"), r.change) for r in found.relaxations]
    if found.fits or found.cause:
        yield from section("What one change would open", opened)
    else:
        yield from section(
            "What one change would open", opened or [["No single change is enough."]]
        )
    if found.preemption or not (found.fits or found.cause):
        yield from section("Preemption", _preemption(found))


def _gang(gang: GangReport) -> Iterator[list[str]]:
    where = f" within one {gang.within}" if gang.within else ""
    yield [
        f"{gang.name} needs {counted(gang.minimum, 'member')}{where}:"
        f" {gang.started:,} started, {gang.waiting:,} waiting."
    ]
    if gang.room_for is not None:
        yield [f"There is room for {gang.room_for:,} of those waiting."]
    if gang.obstacle:
        yield [f"Then: {gang.obstacle}"]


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
    company = ", and its gang would start," if found.gang else ""
    yield [f"It would fit on {plan.node}{company} after evicting:"]
    yield from ([f"  {victim.pod} (priority {victim.priority})"] for victim in plan.victims)
    if plan.violations:
        yield [f"A disruption budget protects {plan.violations} of them."]
