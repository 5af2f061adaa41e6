"""Explains a pod on the live cluster, in such a way that no decision can notice."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache

from extender.actions.callers import Mode
from extender.engine.policy import Policy
from extender.model.pod import Pod
from extender.rules.contract import RuleError
from extender.telemetry.rule_stats import RuleStats
from extender.telemetry.watchdog import Watchdog
from extender.web.status.page import Steps
from extender.webhook.scheduler import Scheduler
from extender.whatif.explanation import Explainer, Explanation

# Seconds for one run of a user's rule. Nothing waits for a page, so it gets less than a decision.
RULE_BUDGET = 0.25


def explanation_of(pod: Pod, scheduler: Scheduler, *, brief: bool) -> Steps[Explanation | str]:
    """Or else why there is none."""
    if scheduler.feed.unready_reason():
        return "the extender is not ready"
    policy, waiter = scheduler.policy, scheduler.waiters.by_uid.get(pod.uid)
    mode = waiter.mode if waiter else scheduler.context.callers.active_mode(pod.spec.scheduler_name)
    explainer = Explainer(scheduler.ledger.cluster, policy, pod, with_gang=mode is not Mode.ADVISE)
    steps = explainer.steps(brief=brief)
    try:
        while True:
            with _under_own_watchdog(policy) if policy.user_rules else nullcontext():
                next(steps)
            yield
    except StopIteration:
        return explainer.explanation
    except RuleError as error:
        return str(error)


@contextmanager
def _under_own_watchdog(policy: Policy) -> Iterator[None]:
    """The service's own would count a page's failures, and hold an overrun against real pods."""
    usual = {rule: rule.supervisor for rule in policy.user_rules}
    with _watchdog_for(policy.digest).installed() as watchdog:
        try:
            for rule in usual:
                rule.supervisor = watchdog
            yield
        finally:
            for rule, supervisor in usual.items():
                rule.supervisor = supervisor


@lru_cache(maxsize=1)
def _watchdog_for(digest: str) -> Watchdog:
    """It lasts as long as the rules, so that a rule that hangs does not at every refresh."""
    return Watchdog(defaultdict(RuleStats), RULE_BUDGET)
