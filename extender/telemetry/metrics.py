"""What the service counts and times as it works."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter, time
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet
from extender.engine.pipeline import Engine
from extender.engine.policy import Policy
from extender.engine.shadow import shadow_results
from extender.model.pod import Pod
from extender.model.text import printable
from extender.rules.contract import RuleError
from extender.telemetry.rule_stats import ReloadStats, RuleStats

T = TypeVar("T")

# From well under a decision to the longest bind.
BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 15)
# In seconds. Longer than the scheduler leaves a refused pod alone.
FAILING_FOR = 600.0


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
        # Plain values, read at scrape time: a Counter's lock would cost more than most rules.
        self.rules: defaultdict[str, RuleStats] = defaultdict(RuleStats)
        self.reloads = ReloadStats()

    def failures(self) -> dict[str, str]:
        """Each rule that has failed lately, and a reload that has, in words, with the error."""
        since = time() - FAILING_FOR
        errors = {
            f"rule {name} has failed {stats.failures} time(s)": stats.last_error
            for name, stats in self.rules.items()
            if stats.last_error_at > since
        }
        if problem := self.reloads.last_error:
            errors["the rules could not be reloaded"] = printable(problem)
        return errors

    def failing_rules(self) -> list[str]:
        return [f"{what}: {error}" for what, error in self.failures().items()]

    def reloaded(self, policy: Policy) -> None:
        """The counts of rules that stay go on. Their errors were in code that has been replaced."""
        self.reloads.succeeded()
        for name in self.rules.keys() - {each.name for each in policy.rules}:
            del self.rules[name]
        for stats in self.rules.values():
            stats.forget_error()

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"extender_{name}", meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, *labels: str) -> Histogram:
        name = f"extender_{name}_duration_seconds"
        return Histogram(name, meaning, labels, registry=self.registry, buckets=BUCKETS)


class MeasuredEngine(Engine):
    """The engine has no clock, so its rules are timed from outside."""

    def __init__(self, cluster: Cluster, policy: Policy, metrics: Metrics) -> None:
        super().__init__(cluster, policy)
        self._stats = metrics.rules

    def call(self, name: str, nodes: NodeSet, method: Callable[..., T], *args: object) -> T:
        started = perf_counter()
        try:
            return Engine.call(self, name, nodes, method, *args)
        except RuleError as error:
            pod = args[0].full_name if isinstance(args[0], Pod) else ""
            self._stats[name].failed(name, error, pod)
            raise
        finally:
            self._stats[name].seconds += perf_counter() - started

    def committed(self, placed: Pod) -> None:
        if self.policy.shadow_predicates or self.policy.shadow_priorities:
            with suppress(RuleError):  # It has been counted.
                for result in shadow_results(self, placed):
                    self._stats[result.rule].shadowed(result)
        super().committed(placed)
