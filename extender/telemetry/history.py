"""What was decided and why: in the log, and the latest of it in memory."""

import time
from collections import OrderedDict, deque
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import structlog

from extender.engine.decision import Placement
from extender.model.frozen import EMPTY
from extender.model.pod import Pod

KEPT_OF_EACH_OUTCOME = 200
KEPT_PODS = 20_000
MAX_MESSAGE = 4096

log = structlog.get_logger()


class Outcome(StrEnum):
    BOUND = "bound"
    UNSCHEDULABLE = "unschedulable"
    PREEMPTING = "preempting"
    EVICTED = "evicted"
    FAILED = "failed"


class Entry(NamedTuple):
    at: float
    """Seconds since the epoch."""
    pod: str
    """NAMESPACE/NAME"""
    uid: str
    outcome: Outcome
    node: str
    message: str
    facts: Mapping[str, Any]
    """The fields of its log line, if it has one."""


class History:
    def __init__(self) -> None:
        # Apart, so that a burst of refusals does not push out the binds.
        self.latest = {outcome: deque[Entry](maxlen=KEPT_OF_EACH_OUTCOME) for outcome in Outcome}
        self._by_pod: OrderedDict[str, dict[Outcome, Entry]] = OrderedDict()

    def of(self, full_name: str) -> list[Entry]:
        """The last entry of each outcome under that name, refusals aside. UIDs may differ."""
        return sorted(self._by_pod.get(full_name, {}).values(), key=lambda entry: entry.at)

    def placed(self, placement: Placement, rules: str, *, ahead: bool) -> None:
        runner_up = placement.runner_up
        facts = {
            "scores": placement.scores,
            "runner_up": runner_up and runner_up._asdict(),
            "feasible": placement.verdict.feasible.bit_count(),
            "rejected": dict(placement.verdict.counts()),
            "rules": rules,
            "ahead": ahead,
        }
        pod = placement.pod
        log.info("placed", pod=pod.full_name, uid=pod.uid, node=placement.node, **facts)
        self._add(pod.full_name, pod.uid, Outcome.BOUND, placement.node, "", facts)

    def preempting(self, nominee: Pod, victims: Sequence[Pod]) -> None:
        names, node = [victim.full_name for victim in victims], nominee.node_name
        log.info("preempting", pod=nominee.full_name, node=node, victims=names)
        message, facts = ", ".join(names), {"victims": names}
        self._add(nominee.full_name, nominee.uid, Outcome.PREEMPTING, node, message, facts)

    def evicted(self, victim: Pod, preemptor: Pod, why: Mapping[str, Any]) -> None:
        priorities = {"priority": victim.priority, "preemptor_priority": preemptor.priority}
        facts = {"preemptor": preemptor.full_name, **priorities, **why}
        log.info("evicted", pod=victim.full_name, uid=victim.uid, node=victim.node_name, **facts)
        message = f"for {preemptor.full_name}"
        self._add(victim.full_name, victim.uid, Outcome.EVICTED, victim.node_name, message, facts)

    def refused(self, pod: Pod, message: str) -> None:
        self._add(pod.full_name, pod.uid, Outcome.UNSCHEDULABLE, "", message)

    def failed(self, full_name: str, uid: str, message: str, node: str = "") -> None:
        self._add(full_name, uid, Outcome.FAILED, node, message)

    def _add(
        self,
        pod: str,
        uid: str,
        outcome: Outcome,
        node: str,
        message: str,
        facts: Mapping[str, Any] = EMPTY,
    ) -> None:
        entry = Entry(time.time(), pod, uid, outcome, node, message[:MAX_MESSAGE], facts)
        self.latest[outcome].append(entry)
        if outcome is not Outcome.UNSCHEDULABLE:
            self._by_pod.setdefault(pod, {})[outcome] = entry
            self._by_pod.move_to_end(pod)
            if len(self._by_pod) > KEPT_PODS:
                self._by_pod.popitem(last=False)
