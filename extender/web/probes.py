"""/healthz, /readyz and /metrics. They change nothing, so they may be served on an open port."""

import time
from collections.abc import Iterator

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import CollectorRegistry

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
        """The cache is synced and current."""
        reason = scheduler.feed.unready_reason()
        return PlainTextResponse(reason or "ok", 503 if reason else 200)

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

        seconds = CounterMetricFamily(
            "extender_rule_seconds", "Time in each rule.", labels=["rule"]
        )
        for rule, total in scheduler.metrics.rule_seconds.items():
            seconds.add_metric([rule], total)
        yield seconds

        ages = GaugeMetricFamily(
            "extender_watch_age_seconds", "Time since a kind was known current.", labels=["kind"]
        )
        relists = CounterMetricFamily("extender_relists", "Lists after the first.", labels=["kind"])
        for watcher in feed.watchers:
            if watcher.synced:
                ages.add_metric([watcher.resource.kind], time.monotonic() - watcher.last_contact)
                relists.add_metric([watcher.resource.kind], watcher.relists)
        yield from (ages, relists)
