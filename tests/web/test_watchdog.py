"""When the kubelet restarts the scheduler, at the pace of the manifests' probe."""

import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from extender.web.app import create_probe_app
from extender.web.watchdog import Watchdog
from tests import builders as b
from tests.web.support import Site

DEPLOYMENT = Path(__file__).parents[2] / "manifests/base/deployment.yaml"
(SCHEDULER,) = yaml.safe_load(DEPLOYMENT.read_text())["spec"]["template"]["spec"]["containers"]
PROBE = SCHEDULER["livenessProbe"]


def restarts(outage=(), unready=(), calls=()):
    """The seconds at which the scheduler is stopped. Each argument holds seconds too."""
    watchdog, failures, stops = Watchdog(), 0, []
    for now in range(0, 900, PROBE["periodSeconds"]):
        reason = watchdog.reason_to_restart(
            now,
            in_outage=now in outage,
            unready="stale" if now in unready else None,
            errors=sum(call <= now for call in calls),
        )
        failures = failures + 1 if reason else 0
        if failures == PROBE["failureThreshold"]:
            failures = 0
            stops.append(now)
    return stops


@pytest.mark.parametrize("end", [30, 60, 600])
def test_an_outage_restarts_the_scheduler_once_and_only_after_its_end(end):
    assert restarts(outage=range(10, end), unready=range(45, end + 5)) == [end + 4]


def test_a_scheduler_that_calls_an_unready_extender_is_stopped():
    assert restarts(unready=range(45, 900), calls=[60]) == [64]


def test_that_holds_when_the_extender_alone_is_cut_off():
    assert restarts(outage=range(10, 900), unready=range(45, 900), calls=[60]) == [64]


def test_failed_calls_to_a_ready_extender_stop_nothing():
    assert restarts(calls=range(900)) == []


@pytest.mark.parametrize(
    ("silences", "error", "status"),
    [((11, 20), "refused", 503), ((11, 14), None, 200), ((1, 20), "forbidden", 200)],
)
def test_an_outage_is_an_error_and_silence_on_every_kind(silences, error, status):
    site = Site(b.node("a"), make_app=create_probe_app)
    now = time.monotonic()
    watchers = site.scheduler.feed.watchers = [
        SimpleNamespace(synced=True, last_contact=now - seconds, last_error=error)
        for seconds in silences
    ]
    assert site.request("GET", PROBE["httpGet"]["path"]).status_code == 200
    watchers[0].last_contact = time.monotonic()
    assert site.request("GET", PROBE["httpGet"]["path"]).status_code == status


def test_the_errors_that_count_are_those_of_the_verbs():
    site = Site(b.node("a"), make_app=create_probe_app)
    site.scheduler.feed.unready_reason = lambda: "stale"
    assert site.request("GET", PROBE["httpGet"]["path"]).text == "ok"
    site.scheduler.metrics.requests.labels("filter", "decide", "error").inc()
    assert site.request("GET", PROBE["httpGet"]["path"]).text == "stale"
