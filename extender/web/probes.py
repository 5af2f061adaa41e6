"""/healthz, /readyz and /metrics. They change nothing, so they may be served on an open port."""

import time
from collections.abc import Iterator

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import CollectorRegistry

from extender.engine.shadow import Effect
from extender.feed.outside_data import Freshness
from extender.webhook.scheduler import Scheduler


def add_probes(app: FastAPI, scheduler: Scheduler) -> None:
    registry = CollectorRegistry()
    registry.register(scheduler.metrics.registry)
    registry.register(_State(scheduler))
    ProcessCollector(registry=registry)

    @app.get("/healthz", tags=["probes"], response_class=PlainTextResponse)
    async def healthz() -> str:
        """The process answers."""
        return "ok"

    @app.get(
        "/readyz",
        tags=["probes"],
        response_class=PlainTextResponse,
        responses={503: {"description": "Not ready, and why."}},
    )
    async def readyz() -> Response:
        """The cache is synced and current. Lines after "ok" name rules that are failing."""
        if reason := scheduler.feed.unready_reason():
            return PlainTextResponse(reason, 503)
        return PlainTextResponse("\n".join(["ok", *scheduler.metrics.failing_rules()]))

    @app.get("/metrics", tags=["probes"], response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Prometheus metrics."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


class _State:
    """What is read when it is scraped, not counted as it happens."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def collect(self) -> Iterator[Metric]:
        scheduler, ledger = self._scheduler, self._scheduler.ledger
        cluster, feed = ledger.cluster, scheduler.feed
        for name, meaning, value in [
            ("ready", "1 if the cache is synced and current.", not feed.unready_reason()),
            ("cache_nodes", "Nodes.", cluster.nodes.present.bit_count()),
            ("cache_pods", "Bound pods.", len(cluster.pods) - len(ledger.reservations)),
            ("cache_pending_pods", "Pods without a node.", len(ledger.pending)),
            (
                "cache_unreadable_nodes",
                "Nodes that are closed because they or one of their pods could not be read.",
                (cluster.nodes.unreadable | cluster.unreadable_pods.nonzero()).bit_count(),
            ),
            (
                "reservations",
                "Pods whose room is held until they are bound.",
                len(ledger.reservations),
            ),
            ("nominations", "Pods that wait for their victims' room.", len(cluster.nominees)),
        ]:
            yield GaugeMetricFamily(f"extender_{name}", meaning, value)

        yield from _of_rules(scheduler)
        yield from _of_outside_data(feed.refresher.freshness if feed.refresher else [])

        ages = GaugeMetricFamily(
            "extender_watch_age_seconds", "Time since a kind was known current.", labels=["kind"]
        )
        relists = CounterMetricFamily("extender_relists", "Lists after the first.", labels=["kind"])
        for watcher in feed.watchers:
            if watcher.synced:
                ages.add_metric([watcher.resource.kind], time.monotonic() - watcher.last_contact)
                relists.add_metric([watcher.resource.kind], watcher.relists)
        yield from (ages, relists)


def _of_rules(scheduler: Scheduler) -> Iterator[Metric]:
    policy, metrics = scheduler.policy, scheduler.metrics
    seconds = _counter("rule_seconds", "Time in each rule.", "rule")
    failures = _counter("rule_failures", "Runs in which a rule raised or ran too long.", "rule")
    # From 0, so that the first failure shows as an increase.
    for name in dict.fromkeys(each.name for each in policy.rules):
        seconds.add_metric([name], metrics.rules[name].seconds)
        failures.add_metric([name], metrics.rules[name].failures)
    shadow = _counter(
        "shadow_pods", "Placed pods, by what a shadow rule would have done.", "rule", "effect"
    )
    for name in {each.name for each in policy.shadow_predicates + policy.shadow_priorities}:
        for effect in Effect:
            shadow.add_metric([name, effect], metrics.rules[name].shadow_counts.get(effect, 0))
    reloads = _counter("reloads", "Attempts to swap the rules.", "outcome")
    reloads.add_metric(["success"], metrics.reloads.successes)
    reloads.add_metric(["error"], metrics.reloads.failures)
    in_force = GaugeMetricFamily("extender_rules_info", "The rules in force.", labels=["digest"])
    in_force.add_metric([policy.digest], 1)
    yield from (seconds, failures, shadow, reloads, in_force)
    yield GaugeMetricFamily(
        "extender_reload_failed",
        "1 while the files hold rules that could not be put in force.",
        bool(metrics.reloads.last_error),
    )


def _of_outside_data(sources: list[Freshness]) -> Iterator[Metric]:
    ages = GaugeMetricFamily(
        "extender_outside_data_age_seconds", "Time since a value was fetched.", labels=["name"]
    )
    failures = _counter("outside_data_failures", "Fetches that raised.", "name")
    for name, each in {each.source.name: each for each in sources}.items():
        failures.add_metric([name], each.failures)
        if each.age is not None:
            ages.add_metric([name], each.age)
    yield from (ages, failures)


def _counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"extender_{name}", meaning, labels=labels)
