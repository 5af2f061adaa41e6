"""The pages in a real browser: how they look, how they refresh, and that text stays text."""

from itertools import product
from pathlib import Path
from urllib.parse import quote

import pytest

from tests import builders as b
from tests.cli.asking import save
from tests.live.browser import DESKTOP, PHONE, Browser
from tests.live.extender import Extender
from tests.live.process import wait_for
from tests.status import scene

FIND_FLAWS = (Path(__file__).parent / "flaws.js").read_text()
MARKUP = '"><img src=x onerror=alert(1)><script>document.title="owned"</script>'
PLUGIN = f"""
from extender import predicate

@predicate("Picky")
def picky(pod, node):
    return {MARKUP!r}
"""


@pytest.fixture(scope="module")
def browser():
    with Browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with scene.serving(tmp_path_factory.mktemp("scene")) as extender:
        yield extender


def flaws(browser):
    found = {}
    for width, scheme in product((DESKTOP, PHONE), ("light", "dark")):
        browser.pretend(width, scheme)
        found |= dict.fromkeys(browser.execute_script(FIND_FLAWS), (width, scheme))
    return found


@pytest.mark.parametrize("path", scene.PATHS)
def test_each_page_is_legible_and_loads_nothing_else(browser, site, path):
    browser.get("about:blank")
    browser.get_log("browser")
    browser.get(site.url + path)
    assert len(browser.text()) > 100
    assert flaws(browser) == {}
    loaded = browser.execute_script("return performance.getEntriesByType('resource')")
    assert {each["name"] for each in loaded} <= {browser.current_url}
    # What the security policy blocked would be logged. A pod that is gone has status 404.
    assert [line for line in browser.get_log("browser") if "404" not in line["message"]] == []


def test_the_check_of_legibility_sees_each_kind_of_flaw(browser, site):
    browser.get(site.url)
    browser.execute_script("""
        document.querySelector("h2").style.color = "#999";
        document.querySelector("h3").style.width = "2em";
        document.querySelector("table").style.minWidth = "900px";
    """)
    assert {flaw.partition(":")[0] for flaw in flaws(browser)} == {"faint", "broken", "too wide"}


def test_a_reader_goes_from_a_search_to_a_pod_its_victim_and_their_node(browser, site):
    browser.get(site.url + "/nodes/gpu-0")
    browser.find("[name=q]").send_keys("inference\n")
    wait_for(lambda: "1 pod and 0 nodes match" in (browser.text() or ""))
    browser.follow("ml/inference-0")
    assert browser.text("#lead") == "It is on gpu-1."
    browser.follow("ml/sweep-gpu-1-1")
    assert "ml/inference-0, at priority 900 against its 0" in browser.text("#eviction")
    browser.follow("gpu-1")
    assert "ml/inference-0 bound" in browser.text("#pods")


def test_markup_stays_text_a_long_value_opens_and_an_open_tab_is_honest(browser, tmp_path):
    notes = {
        "note": MARKUP,
        "long": "word " * 500 + "the end",
        "turned": "a\N{RIGHT-TO-LEFT OVERRIDE}b",
    }
    picky = b.pod("picky", labels={MARKUP: "yes"}, meta={"annotations": notes, "uid": "a&b #c"})
    snapshot = save(tmp_path / "cluster.json", [b.node(MARKUP, zone=MARKUP), picky])
    (plugin := tmp_path / "picky.py").write_text(PLUGIN)
    with Extender(tmp_path, "--snapshot", snapshot, "--plugin", plugin) as extender:
        extender.filter(picky, [MARKUP])
        paths = ["/", f"/?q={quote(MARKUP)}", "/decisions?outcome=unschedulable"]
        for path in [*paths, f"/nodes/{quote(MARKUP, safe='')}", f"/explain?uid={quote('a&b #c')}"]:
            browser.get(extender.url + path)
            browser.refresh_now()
            assert MARKUP in browser.text()
            assert not browser.find_elements("css selector", "img, #live script")
            assert not [flaw for flaw in flaws(browser) if flaw.startswith("too wide")]
        browser.follow(MARKUP)
        assert browser.text("h1") == f"{MARKUP} ready"

        browser.get(extender.url + "/pods/default/picky")
        assert r"a\u202eb" in browser.text("#annotations")
        assert "word word" in browser.text("#annotations")
        assert "the end" not in browser.text("#annotations")
        browser.execute_script("document.querySelector('#annotations summary').click()")
        first_time = browser.text("#time")
        wait_for(lambda: browser.text("#time") != first_time, interval=0.2, what="a refresh")
        assert "the end" in browser.text("#annotations")
        assert browser.find("#state").is_displayed()
    browser.refresh_now()
    assert browser.text("#old").startswith("The extender does not answer. This page is")
    assert browser.text(".strip").startswith("As of")  # Neither "ready" nor "Working replica".
