"""The first page, and the lists of recent decisions."""

from itertools import islice

from extender.telemetry.history import Outcome
from extender.web.status.page import Page, Steps, excerpt
from extender.web.status.pending import GROUPS_A_PAGE, look_into, pending_groups
from extender.web.status.zones import Health, survey_zones
from extender.webhook.scheduler import Scheduler

# Refusals are left out, since the pending pods show those that still matter.
RECENT = {Outcome.BOUND: 6, Outcome.EVICTED: 3, Outcome.NOT_EVICTED: 3, Outcome.FAILED: 3}


def overview_page(scheduler: Scheduler) -> Steps[Page]:
    ledger, history = scheduler.ledger, scheduler.history
    zones = yield from survey_zones(ledger.cluster)
    groups = yield from pending_groups(scheduler)
    for group in groups[:GROUPS_A_PAGE]:
        yield from look_into(group, scheduler)
    nodes = sum(len(zone.nodes) for zone in zones.values())
    recent = [
        e for each, count in RECENT.items() for e in islice(reversed(history.kept(each)), count)
    ]
    values = {
        "pending": sum(len(group.pods) for group in groups),
        "stuck": sum(len(group.pods) for group in groups if group.standing.is_stuck),
        "bound": len(ledger.cluster.pods) - len(ledger.reservations),
        "nodes": nodes,
        "closed": nodes - sum(zone.by_health[Health.READY] for zone in zones.values()),
        "groups": excerpt(groups, 1, GROUPS_A_PAGE),
        "zones": zones,
        "recent": sorted(recent, reverse=True),
    }
    return Page("overview.html", values)


def decisions_page(scheduler: Scheduler, outcome: Outcome, number: int) -> Steps[Page]:
    yield
    history = scheduler.history
    values = {
        "outcome": outcome,
        "counts": {each: len(history.kept(each)) for each in Outcome},
        "entries": excerpt(list(reversed(history.kept(outcome))), number),
    }
    return Page("decisions.html", values)
