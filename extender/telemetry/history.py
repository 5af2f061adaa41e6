"""What was decided and why: in the log, and the latest of it in memory."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from enum import StrEnum
from sys import getsizeof
from typing import Any, NamedTuple

import orjson
import structlog

from extender.engine.decision import Placement
from extender.engine.verdict import Verdict
from extender.model.pod import Pod

MAX_MESSAGE = 4096
# A rule may word its reason differently for each of thousands of nodes.
MAX_REASONS = 20
OTHER_REASONS = "other reasons"

log = structlog.get_logger()


class Outcome(StrEnum):
    BOUND = "bound"
    UNSCHEDULABLE = "unschedulable"
    PREEMPTING = "preempting"
    EVICTED = "evicted"
    NOT_EVICTED = "eviction failed"
    FAILED = "failed"


class Limit(NamedTuple):
    entries: int
    bytes: int


LIMITS = dict.fromkeys(Outcome, Limit(5_000, 4 << 20)) | {Outcome.BOUND: Limit(50_000, 32 << 20)}


class Entry(NamedTuple):
    at: float
    """Seconds since the epoch."""
    pod: str
    """NAMESPACE/NAME"""
    uid: str
    outcome: Outcome
    node: str = ""
    message: str = ""
    preemptor: str = ""
    """For an eviction, the pod that it was for."""
    preemptor_uid: str = ""
    packed_facts: str = "{}"
    """As JSON, which is small, has a known size, and keeps no pod or node set alive."""

    @property
    def facts(self) -> dict[str, Any]:
        """The fields of its log line, if it has one."""
        facts: dict[str, Any] = orjson.loads(self.packed_facts)
        return facts


class _Shelf:
    """The latest entries of one outcome, oldest first."""

    def __init__(self, limit: Limit) -> None:
        self._limit = limit
        self._sizes: deque[int] = deque()
        self._bytes = 0
        self.entries: deque[Entry] = deque()

    def add(self, entry: Entry) -> None:
        texts = entry.pod + entry.uid + entry.node + entry.preemptor + entry.preemptor_uid
        size = _OVERHEAD + sum(map(getsizeof, (texts, entry.message, entry.packed_facts)))
        self.entries.append(entry)
        self._sizes.append(size)
        self._bytes += size
        while len(self.entries) > self._limit.entries or self._bytes > self._limit.bytes:
            self.entries.popleft()
            self._bytes -= self._sizes.popleft()


# Bytes: the tuple, its time, its size, its places in the queues, and its texts' own headers.
_OVERHEAD = 400


class History:
    """Each outcome has its own limit, so that a burst of refusals does not push out the binds."""

    def __init__(self) -> None:
        self._shelves = {outcome: _Shelf(limit) for outcome, limit in LIMITS.items()}

    def kept(self, outcome: Outcome) -> Sequence[Entry]:
        """Oldest first. It changes with the next decision, so copy it before an await."""
        return self._shelves[outcome].entries

    def of(self, full_name: str) -> list[Entry]:
        """Oldest first: all under that name, and the evictions made for it. UIDs may differ."""
        return sorted(
            entry
            for shelf in self._shelves.values()
            for entry in shelf.entries
            if entry.pod == full_name or entry.preemptor == full_name
        )

    def placed(self, placement: Placement, *, ahead: bool) -> None:
        pod, runner_up = placement.pod, placement.runner_up
        facts = {
            "scores": placement.scores,
            "runner_up": runner_up and runner_up._asdict(),
            "feasible": placement.verdict.feasible.bit_count(),
            "rejected": rejected_counts(placement.verdict),
            "rules": placement.rules,
            "ahead": ahead,
        }
        log.info("placed", pod=pod.full_name, uid=pod.uid, node=placement.node, **facts)
        self._add(pod, Outcome.BOUND, placement.node, packed_facts=_packed(facts))

    def preempting(self, nominee: Pod, victims: Sequence[Pod]) -> None:
        names, node = [victim.full_name for victim in victims], nominee.node_name
        log.info("preempting", pod=nominee.full_name, node=node, victims=names)
        self._add(nominee, Outcome.PREEMPTING, node, ", ".join(names))

    def evicted(self, victim: Pod, preemptor: Pod, why: Mapping[str, Any]) -> None:
        facts = {
            "preemptor": preemptor.full_name,
            "priority": victim.priority,
            "preemptor_priority": preemptor.priority,
            **why,
        }
        log.info("evicted", pod=victim.full_name, uid=victim.uid, node=victim.node_name, **facts)
        self._add_eviction(victim, preemptor, Outcome.EVICTED, "", _packed(facts))

    def not_evicted(self, victim: Pod, preemptor: Pod, error: str) -> None:
        details = {"victim": victim.full_name, "node": victim.node_name, "error": error}
        log.warning("preemption failed", pod=preemptor.full_name, **details)
        self._add_eviction(victim, preemptor, Outcome.NOT_EVICTED, error, "{}")

    def refused(self, pod: Pod, message: str) -> None:
        self._add(pod, Outcome.UNSCHEDULABLE, "", message)

    def failed(self, full_name: str, uid: str, message: str, node: str = "") -> None:
        # A bind call names its own pod and node, at any length.
        name, uid, node, message = (text[:MAX_MESSAGE] for text in (full_name, uid, node, message))
        entry = Entry(time.time(), name, uid, Outcome.FAILED, node, message)
        self._shelves[Outcome.FAILED].add(entry)

    def _add_eviction(
        self, victim: Pod, preemptor: Pod, outcome: Outcome, message: str, packed_facts: str
    ) -> None:
        by = {"preemptor": preemptor.full_name, "preemptor_uid": preemptor.uid}
        self._add(victim, outcome, victim.node_name, message, packed_facts=packed_facts, **by)

    def _add(self, pod: Pod, outcome: Outcome, node: str, message: str = "", **more: str) -> None:
        message = message[:MAX_MESSAGE]
        entry = Entry(time.time(), pod.full_name, pod.uid, outcome, node, message, **more)
        self._shelves[outcome].add(entry)


def rejected_counts(verdict: Verdict) -> dict[str, int]:
    """How many nodes were rejected for each of the commonest reasons, and for all the others."""
    counts = verdict.counts().most_common()
    kept = dict(counts[:MAX_REASONS])
    if others := counts[MAX_REASONS:]:
        kept[OTHER_REASONS] = sum(count for _, count in others)
    return kept


def _packed(facts: Mapping[str, Any]) -> str:
    return orjson.dumps(facts).decode()  # As bytes it would keep orjson's larger buffer.
