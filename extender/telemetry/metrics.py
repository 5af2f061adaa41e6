"""What the service counts and times as it works."""

from collections import defaultdict
from collections.abc import Callable
from time import perf_counter
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.engine.pipeline import Engine
from extender.engine.policy import Policy
from extender.rules.contract import RuleError

T = TypeVar("T")

# From well under a decision to the longest bind.
BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 15)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.requests = self._counter(
            "requests", "Calls of each verb, by outcome.", "verb", "mode", "outcome"
        )
        self.request_seconds = self._histogram(
            "request", "Time from a call's body being read to its reply.", "verb", "mode"
        )
        phases = self._histogram("phase", "Time in each step of placing a pod.", "phase")
        self.schedule_seconds = phases.labels("schedule")
        self.reserve_seconds = phases.labels("reserve")
        self.bind_seconds = phases.labels("bind")
        self.preempt_seconds = phases.labels("preempt")
        self.rule_failures = self._counter("rule_failures", "Calls of a rule that raised.", "rule")
        self.rule_refusals = self._counter(
            "rule_refusals", "Times that no node fitted and the rule had rejected some.", "rule"
        )
        self.preemptions = self._counter("preemptions", "Sets of victims chosen.", "mode")
        self.evictions = self._counter("evictions", "Victims that the extender deleted.")
        self.wakeups = self._counter("wakeups", "Pods that the extender had the scheduler retry.")
        self.expired = self._counter("reservations_expired", "Reservations that no bind claimed.")
        self.placed_ahead = self._counter(
            "placed_ahead", "Pods that the extender bound before the scheduler asked."
        )
        self.repairs = self._counter(
            "conditions_repaired", "False PodScheduled conditions set true."
        )
        self.dropped_events = self._counter("events_dropped", "Events that could not be written.")
        self.gangs_started = self._counter("gangs_started", "Gangs that were given room.")
        # A plain dict, read at scrape time: a Counter's lock would cost more than most rules.
        self.rule_seconds: dict[str, float] = defaultdict(float)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"extender_{name}", meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, *labels: str) -> Histogram:
        name = f"extender_{name}_duration_seconds"
        return Histogram(name, meaning, labels, registry=self.registry, buckets=BUCKETS)


class MeasuredEngine(Engine):
    """The engine has no clock, so its rules are timed from outside."""

    def __init__(self, cluster: Cluster, policy: Policy, metrics: Metrics) -> None:
        super().__init__(cluster, policy)
        self._metrics = metrics

    def call(self, name: str, nodes: NodeSet, method: Callable[..., T], *args: object) -> T:
        started = perf_counter()
        try:
            return Engine.call(self, name, nodes, method, *args)
        except RuleError:
            self._metrics.rule_failures.labels(name).inc()
            raise
        finally:
            self._metrics.rule_seconds[name] += perf_counter() - started
