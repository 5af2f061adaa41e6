"""The status page, in a real browser."""

import asyncio
import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver

from tests import builders as b
from tests.cli.asking import save
from tests.live.extender import Extender
from tests.web.support import Site

MARKUP = '"><img src=x onerror=alert(1)><script>document.title="owned"</script>'
PLUGIN = f"""
from extender import predicate

@predicate("Picky")
def picky(pod, node):
    return {MARKUP!r} if "picky" in pod.labels else None
"""
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage"""


@contextmanager
def chromium():
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS.split() + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


def test_a_reader_follows_a_pending_pod_to_its_explanation_and_markup_stays_text(tmp_path):
    meta = {"annotations": {"note": MARKUP}, "uid": "a&b #c"}
    picky = b.pod("picky", labels={"picky": "yes"}, meta=meta)
    nodes = [b.node("full", zone="east"), b.node(MARKUP, zone=MARKUP, unschedulable=True)]
    snapshot = save(tmp_path / "cluster.json", [*nodes, b.pod("old", cpu=4, on="full"), picky])
    (plugin := tmp_path / "picky.py").write_text(PLUGIN)
    with (
        chromium() as browser,
        Extender(tmp_path, "--snapshot", snapshot, "--plugin", plugin) as extender,
    ):

        def find(selector):
            return browser.find_element("css selector", selector)

        def is_inert():
            fetched = browser.execute_script("return performance.getEntriesByType('resource')")
            return not fetched and not browser.find_elements("css selector", "img, script, form")

        extender.filter(picky, ["full"])
        browser.get(extender.url)
        assert find("#state").text == "ready"
        assert find(".map .l5").get_attribute("title") == "full: cpu 100%, memory 0%, pods 0%"
        assert find(".map .l5").size["width"] > 0
        assert find(".map .cordoned").get_attribute("title").startswith(MARKUP)
        assert MARKUP in find("#decisions").text
        assert is_inert()

        find("#pending a").click()
        assert find("h1").text == "default/picky fits 0 of 2 nodes"
        assert MARKUP in find("#failures").text
        assert MARKUP in find("#annotations").text
        assert is_inert()


def test_reading_changes_no_decision():
    def placements(read):
        site = Site(b.node("a"), b.node("b"), b.node("c"), b.pod("web"))
        if read:
            page = site.request("GET", "/explain?uid=default/web")
            assert "fits 3 of 3 nodes" in page.text
            assert not site.ledger.reservations
        return site.post("/decide/filter", {"Pod": b.pod("web"), "NodeNames": list("abc")})

    assert placements(read=True) == placements(read=False)


def test_a_pod_that_is_gone_and_a_cache_that_is_not_ready_are_told(monkeypatch):
    site = Site(b.node("a"), b.pod("web"))
    assert site.request("GET", "/explain?uid=gone").status_code == 404
    monkeypatch.setattr(site.scheduler.feed, "unready_reason", lambda: "not synced")
    assert "not synced" in site.request("GET", "/").text
    assert site.request("GET", "/explain?uid=default/web").status_code == 503


def test_a_large_page_is_bounded_and_survives_changes_between_its_slices(monkeypatch):
    nodes = [b.node(f"n{i}", zone=f"z{i % 3}") for i in range(600)]
    site = Site(*nodes, *(b.pod(f"p{i}", cpu=9) for i in range(300)))
    sleep, rests = asyncio.sleep, []

    async def lose_a_node(_):
        rests.append(site.ledger.observe_node(f"n{len(rests)}", None))
        await sleep(0)

    monkeypatch.setattr("extender.web.status.WORK_SLICE", -1)
    monkeypatch.setattr(asyncio, "sleep", lose_a_node)
    assert "Insufficient cpu" in site.request("GET", "/explain?uid=default/p0").text
    assert len(rests) > 20
    assert site.request("GET", "/").text.count('href="explain?') == 100
