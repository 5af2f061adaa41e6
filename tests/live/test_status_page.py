"""An open tab, while the real API server is out of reach, comes back, and loses a pod."""

from tests import builders as b
from tests.live.browser import Browser
from tests.live.extender import Extender
from tests.live.process import wait_for


def test_an_open_tab_is_never_wrong_about_what_it_knows(plane, proxy, tmp_path):
    plane.create(b.node("a"))
    first = plane.create(b.pod("web", cpu=1))
    proxy.answer(r"GET /api/v1/pods", 503)
    arguments = ["--kubeconfig", proxy.kubeconfig, "--max-watch-age", "20"]
    with Extender(tmp_path, *arguments, wait=False) as extender, Browser() as browser:

        def until_it_shows(text, selector="main"):
            def shows():
                browser.refresh_now()
                return text in (browser.text(selector) or "")

            wait_for(shows, interval=0.2, what=f"the page to show {text!r}")
            return browser.text()

        # Unsynced: it claims neither that nothing is pending, nor that the pod is gone.
        for path in ("/", "/nodes/a", "/?q=web", "/pods/default/web"):
            browser.get(extender.url + path)
            assert browser.text("#state") == "not synced"
            assert browser.text().startswith("Not synced yet")
        assert "Pod not yet" in until_it_shows("injected fault", "#watches")
        proxy.clear()
        until_it_shows("ready", "#state")

        assert extender.filter(first, ["a"], "/decide")["NodeNames"] == ["a"]
        assert "It is on" not in until_it_shows("The room is on a.")
        assert extender.bind(first, "a", "/decide") == ""
        assert "Why it went there" in until_it_shows("It is on a.")
        assert browser.text("#role").startswith("Working replica")

        # Re-created: the new pod has none of its predecessor's record or answer.
        plane.delete("Pod", "web")
        until_it_shows("No pod of this name is pending or running")
        second = plane.create(b.pod("web", cpu=9))
        assert "Why it went there" not in until_it_shows(second["metadata"]["uid"])
        assert "bound default/web to a" in browser.text("#earlier")
        assert not extender.filter(second, ["a"], "/decide")["NodeNames"]
        until_it_shows("Insufficient cpu", "#events")
        plane.delete("Pod", "web")
        third = plane.create(b.pod("web", cpu=1))
        assert "Insufficient cpu" not in until_it_shows(third["metadata"]["uid"])

        # Deleted: it is off the list as soon as the watch shows that.
        assert not extender.filter(third, [], "/decide")["NodeNames"]
        browser.get(extender.url)
        until_it_shows("1 stuck, of 1 pending")
        plane.delete("Pod", "web")
        wait_for(lambda: "extender_cache_pending_pods 0" in extender.http.get("/metrics").text)
        browser.get(extender.url)
        assert browser.text("#pending") == "No pod is pending."

        # Stale: it says so, and does not deny a pod that it cannot have seen.
        proxy.stall_watches()
        plane.create(b.pod("unseen"))
        until_it_shows("stale", "#state")
        assert "was last known to be current" in browser.text("#behind")
        browser.get(extender.url + "/pods/default/unseen")
        assert browser.text("#lead").startswith("Cannot tell")
        proxy.clear()
        until_it_shows("It fits 1 of 1 node")
        assert browser.text("#state") == "ready"
