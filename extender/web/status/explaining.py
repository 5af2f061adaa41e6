"""Explains a pod on the live cluster, in such a way that no decision can notice."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache

from extender.actions.callers import Mode
from extender.cache.cluster import Cluster
from extender.engine.gangs import why_incomplete
from extender.engine.policy import Policy
from extender.model.gang import gang_of
from extender.model.pod import Pod
from extender.rules.contract import RuleError
from extender.telemetry.rule_stats import RuleStats
from extender.telemetry.watchdog import Watchdog
from extender.web.status.page import Steps
from extender.webhook.scheduler import Scheduler
from extender.whatif.diagnosis import waiting_members
from extender.whatif.explanation import Explainer, Explanation

# Seconds for one run of a user's rule. Nothing waits for a page, so it gets less than a decision.
RULE_BUDGET = 0.25
# A gang is planned in one step, of about 0.5 ms a member. With a search for victims it would be
# 10 ms a member, so a gang's explanation is always brief.
LARGEST_GANG = 64


def explanation_of(pod: Pod, scheduler: Scheduler, *, brief: bool) -> Steps[Explanation | str]:
    """Or else why there is none."""
    if scheduler.feed.unready_reason():
        return "the extender is not ready"
    waiter = scheduler.waiters.by_uid.get(pod.uid)
    mode = waiter.mode if waiter else scheduler.context.callers.active_mode(pod.spec.scheduler_name)
    cluster, policy = scheduler.ledger.cluster, scheduler.policy
    to_plan = 0 if mode is Mode.ADVISE else _members_to_plan(pod, cluster)
    is_too_large = to_plan > LARGEST_GANG
    with_gang = mode is not Mode.ADVISE and not is_too_large
    explainer = Explainer(cluster, policy, pod, with_gang=with_gang)
    try:
        yield from _supervised(explainer.steps(brief=brief or to_plan > 0), policy)
    except RuleError as error:
        return str(error)
    found = explainer.explanation
    if is_too_large:
        found.cause = found.cause or (waiter and waiter.message) or "Its gang has not been planned."
        found.cannot_tell.append(f"its gang of {to_plan:,} is too large to plan on this page.")
        command = f"extender explain {pod.name} -n {pod.namespace}"
        found.advice.insert(0, f"to see what its gang lacks, run: {command}")
    return found


def _members_to_plan(pod: Pod, cluster: Cluster) -> int:
    gang = gang_of(pod)
    if not gang or pod.spec.gated or pod.uid in cluster.pods:
        return 0
    waiting = len(waiting_members(cluster, pod, gang))
    return 0 if why_incomplete(cluster, pod, gang, waiting) else waiting


def _supervised(steps: Iterator[None], policy: Policy) -> Steps[None]:
    while True:
        with _under_own_watchdog(policy) if policy.user_rules else nullcontext():
            if next(steps, True):
                return
        yield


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
