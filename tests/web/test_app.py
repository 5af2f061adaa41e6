"""Probes, metrics, the guard and the OpenAPI document."""

import re
from pathlib import Path

import orjson
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from extender.web.app import create_probe_app
from tests import builders as b
from tests.web.support import JSON, Site

ROOT = Path(__file__).parents[2]
BODY = {"Pod": b.pod("web", cpu=3), "NodeNames": ["a"]}


def families(site):
    return list(text_string_to_metric_families(site.request("GET", "/metrics").text))


def test_until_the_cache_is_ready_every_verb_says_so(monkeypatch):
    site = Site(b.node("a"), BODY["Pod"])
    assert site.request("GET", "/readyz").status_code == 200
    monkeypatch.setattr(site.scheduler.feed, "unready_reason", lambda: "not synced")
    ready = site.request("GET", "/readyz")
    assert (ready.status_code, ready.text) == (503, "not synced")
    assert site.request("GET", "/healthz").status_code == 200
    bind = {"PodName": "web", "PodNamespace": "default", "Node": "a"}
    for verb, body in {"filter": BODY, "prioritize": BODY, "preempt": BODY, "bind": bind}.items():
        assert site.send(f"/{verb}", body).json()["Error"] == "not synced"


def test_metrics_follow_a_placement_and_a_refusal():
    site = Site(b.node("a"))
    site.post("/decide/filter", BODY)
    site.post("/decide/bind", {"PodName": "web", "PodNamespace": "default", "Node": "a"})
    site.post("/filter", BODY | {"Pod": b.pod("rival", cpu=3)})
    site.send("/filter", b"{")
    samples = {(s.name, *s.labels.values()): s.value for f in families(site) for s in f.samples}
    expected = {
        ("extender_requests_total", "decide", "ok", "bind"): 1,
        ("extender_requests_total", "advise", "unschedulable", "filter"): 1,
        ("extender_requests_total", "advise", "malformed", "filter"): 1,
        ("extender_phase_duration_seconds_count", "schedule"): 2,
        ("extender_phase_duration_seconds_count", "reserve"): 1,
        ("extender_phase_duration_seconds_count", "bind"): 1,
        ("extender_rule_refusals_total", "PodFitsResources"): 1,
        ("extender_cache_pods",): 1,
        ("extender_reservations",): 0,
    }
    assert {key: samples[key] for key in expected} == expected
    assert samples["extender_rule_seconds_total", "PodFitsResources"] > 0


def test_the_docs_list_every_metric_and_the_alerts_use_only_those():
    served = {family.name for family in families(Site()) if family.name.startswith("extender_")}

    def named_in(text):
        names = re.findall(r"\bextender_[a-z_]+", text)
        return {re.sub(r"_(total|bucket|count)$", "", name) for name in names}

    assert named_in((ROOT / "docs/operations.md").read_text()) == served
    groups = yaml.safe_load((ROOT / "manifests/alerts.yaml").read_text())["groups"]
    alerted = named_in(" ".join(rule["expr"] for group in groups for rule in group["rules"]))
    assert set() < alerted <= served


def test_the_probe_port_serves_nothing_else():
    site = Site(b.node("a"), make_app=create_probe_app)
    paths = ["/healthz", "/readyz", "/metrics", "/", "/docs", "/openapi.json"]
    assert [site.request("GET", path).status_code for path in paths] == [200] * 3 + [404] * 3
    assert site.send("/filter", BODY).status_code == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Content-Type": "Application/JSON; charset=utf-8"}, 200),
        (JSON | {"Host": "127.0.0.1:8888"}, 200),
        (JSON | {"Host": "[::1]:8888"}, 200),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "text/plain; application/json"}, 415),
        ({}, 415),
        (JSON | {"Host": "rebound.example:8888"}, 403),
        (JSON | {"Host": "127.0.0.1.example"}, 403),
    ],
)
def test_what_a_web_page_could_send_is_refused(headers, status):
    site = Site(b.node("a"))
    response = site.request("POST", "/decide/filter", content=orjson.dumps(BODY), headers=headers)
    assert (response.status_code, bool(site.ledger.reservations)) == (status, status == 200)


def test_a_body_past_the_limit_is_refused_whether_or_not_it_states_its_length(monkeypatch):
    async def chunks():
        for _ in range(11):
            yield b" " * 100

    monkeypatch.setattr("extender.web.app.MAX_BODY_BYTES", 1000)
    for content in (b" " * 1001, chunks()):
        assert Site().request("POST", "/filter", content=content, headers=JSON).status_code == 413


def test_the_openapi_document_has_real_schemas():
    document = Site().request("GET", "/openapi.json").json()
    for prefix in ("", "/decide"):
        operation = document["paths"][f"{prefix}/filter"]["post"]
        request = operation["requestBody"]["content"]["application/json"]["schema"]
        assert list(request["properties"]) == ["Pod", "NodeNames", "Nodes"]
    schemas = document["components"]["schemas"]
    assert "FailedNodes" in schemas["ExtenderFilterResult"]["properties"]
    assert set(re.findall(r'"\$ref":"[^"]*/(\w+)"', orjson.dumps(document).decode())) <= set(
        schemas
    )
