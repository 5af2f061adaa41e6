"""The rules in force, and how they and their outside data are doing."""

from copy import deepcopy
from typing import NamedTuple

from extender.engine.builtin import PROBE
from extender.engine.policy import WeightedPriority
from extender.rules.user.runner import UserRule
from extender.telemetry.rule_stats import RuleStats
from extender.web.status.page import Page, Steps
from extender.webhook.scheduler import Scheduler


class RuleLine(NamedTuple):
    name: str
    weight: int | None
    """None for a predicate."""
    place: str
    """The file and line of a user's rule. Empty for a built-in one."""
    is_shadow: bool
    refusals: int
    stats: RuleStats


def rules_page(scheduler: Scheduler) -> Steps[Page]:
    yield
    policy, metrics, refresher = scheduler.policy, scheduler.metrics, scheduler.feed.refresher
    refusals = {
        sample.labels["rule"]: int(sample.value)
        for family in metrics.rule_refusals.collect()
        for sample in family.samples
    }
    lines = []
    for each in policy.rules:
        own = each.rule if isinstance(each.rule, UserRule) else None
        lines.append(
            RuleLine(
                each.name,
                each.weight if isinstance(each, WeightedPriority) else None,
                own.declaration.place if own else "",
                bool(own and own.is_shadow),
                refusals.get(each.name, 0),
                deepcopy(metrics.rules.get(each.name, RuleStats())),
            )
        )
    lines.sort(key=lambda line: (-line.stats.failures, -line.refusals, -line.stats.seconds))
    values = {
        "digest": policy.digest,
        "left_off": policy.left_off,
        "reloads": metrics.reloads,
        "own": [line for line in lines if line.place],
        "built_in": [line for line in lines if not line.place and line.name != PROBE],
        "outside": refresher.freshness if refresher else [],
    }
    return Page("rules.html", values)
