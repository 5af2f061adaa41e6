"""Pending pods, grouped by workload and reason, the most urgent first."""

import re
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache

from extender.cache.cluster import Cluster
from extender.ledger.nominations import Phase
from extender.ledger.reservations import Stage
from extender.model.gang import gang_of
from extender.model.pod import Pod
from extender.web.status.explaining import explanation_of
from extender.web.status.page import Page, Steps, excerpt, problem
from extender.webhook.scheduler import Scheduler
from extender.whatif.explanation import Explanation

GROUPS_A_PAGE = 10
# Seconds. A pod that no scheduler has tried by then is not merely in a queue.
OVERDUE_AFTER = 60.0
_PODS_A_STEP = 100


class Standing(StrEnum):
    """Where a pod without a node has got to."""

    GATED = "gated"
    REFUSED = "refused"
    OVERDUE = "not tried"
    PREEMPTING = "preempting"
    TURN = "gang's turn"
    PROVISIONING = "provisioning"
    IN_DOUBT = "bind in doubt"
    RESERVED = "reserved"
    QUEUED = "queued"
    LEAVING = "being deleted"
    FOREIGN = "other scheduler"

    @property
    def is_stuck(self) -> bool:
        return self in (Standing.GATED, Standing.REFUSED, Standing.OVERDUE)


_BY_STAGE = {Stage.PROVISIONING: Standing.PROVISIONING, Stage.IN_DOUBT: Standing.IN_DOUBT}


@dataclass
class Group:
    id: str
    standing: Standing
    oldest: Pod
    workload: str = ""
    answer: str = ""
    """What we last told the scheduler about the oldest."""
    found: Explanation | str = ""
    """If it is stuck: the brief explanation of the oldest, or why there is none."""
    pods: list[Pod] = field(default_factory=list)


def pending_page(scheduler: Scheduler, number: int) -> Steps[Page]:
    groups = excerpt((yield from pending_groups(scheduler)), number, GROUPS_A_PAGE)
    for group in groups.rows:
        yield from look_into(group, scheduler)
    return Page("pending.html", {"groups": groups})


def group_page(scheduler: Scheduler, group_id: str, number: int) -> Steps[Page]:
    groups = yield from pending_groups(scheduler)
    group = next((group for group in groups if group.id == group_id), None)
    if not group:
        return problem(404, "No such group", "Those pods no longer wait for that reason.")
    yield from look_into(group, scheduler)
    pods = sorted(group.pods, key=lambda pod: (pod.created, pod.name))
    rows = [(pod, group.standing) for pod in pods]
    return Page("group.html", {"group": group, "pods": excerpt(rows, number)})


def pending_groups(scheduler: Scheduler) -> Steps[list[Group]]:
    """Those that are stuck come first, and then it goes by priority and by age."""
    groups: dict[Hashable, Group] = {}
    now = time.time()
    for position, pod in enumerate(list(scheduler.ledger.pending.values())):
        if position % _PODS_A_STEP == 0:
            yield
        if pod.uid not in scheduler.ledger.pending:
            continue
        standing = standing_of(pod, scheduler, now)
        reason = _reason(pod, scheduler) if standing.is_stuck else pod.spec.scheduler_name
        key = (pod.namespace, gang_of(pod) or pod.controller, pod.priority, standing, reason)
        if not (group := groups.get(key)):
            group = groups[key] = Group(f"{hash(key) % 2**48:x}", standing, pod)
        group.pods.append(pod)
        if pod.created < group.oldest.created:
            group.oldest = pod
    return sorted(
        groups.values(),
        key=lambda g: (not g.standing.is_stuck, -g.oldest.priority, g.oldest.created),
    )


def standing_of(pod: Pod, scheduler: Scheduler, now: float) -> Standing:
    ledger = scheduler.ledger
    if pod.terminating:
        return Standing.LEAVING
    if reservation := ledger.reservations.get(pod.uid):
        return _BY_STAGE.get(reservation.stage, Standing.RESERVED)
    if not scheduler.context.callers.serves(pod.spec.scheduler_name):
        return Standing.FOREIGN
    if pod.spec.gated:
        return Standing.GATED
    if nomination := ledger.nominations.of(pod.uid):
        return Standing.TURN if nomination.phase is Phase.TURN else Standing.PREEMPTING
    if pod.marked_unschedulable or last_answer(pod, scheduler):
        return Standing.REFUSED
    return Standing.OVERDUE if now - pod.created > OVERDUE_AFTER else Standing.QUEUED


def last_answer(pod: Pod, scheduler: Scheduler) -> str:
    waiter = scheduler.waiters.by_uid.get(pod.uid)
    return waiter.message if waiter else ""


def workload_of(pod: Pod, cluster: Cluster) -> str:
    """Empty for a pod on its own."""
    if gang := gang_of(pod):
        return f"Gang {gang.name}"
    if not (owner := pod.controller):
        return ""
    table = cluster.controllers.get(owner.kind)
    if (record := table and table.get(owner.name, pod.namespace)) and record.uid == owner.uid:
        owner = record.controller or owner
    return f"{owner.kind} {owner.name}"


def look_into(group: Group, scheduler: Scheduler) -> Steps[None]:
    """Fill in what costs too much to find for groups that are not shown."""
    pod = group.oldest
    group.workload = workload_of(pod, scheduler.ledger.cluster)
    group.answer = last_answer(pod, scheduler)
    if group.standing.is_stuck:
        group.found = yield from explanation_of(pod, scheduler, brief=True)


def _reason(pod: Pod, scheduler: Scheduler) -> Hashable:
    if answer := last_answer(pod, scheduler):
        return _without_numbers(answer)
    # With no answer to go by, pods on their own are alike if they ask for the same.
    return None if pod.controller or gang_of(pod) else (pod.spec, pod.volumes)


@lru_cache(maxsize=256)
def _without_numbers(answer: str) -> frozenset[str]:
    """Replicas that were refused a moment apart may differ in their counts of nodes."""
    return frozenset(re.split(r"[,:] ", re.sub(r"\d+", "", answer).rstrip(".")))
