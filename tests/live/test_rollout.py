"""The steps of docs/rollout.md, while pods keep arriving."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import orjson
import pytest

from tests import builders as b
from tests.live.custom_kinds import dataset_kind
from tests.live.extender import Extender, node_of, placements, refusal, scheduling
from tests.live.process import wait_for
from tests.plugins.config_map import ConfigMap
from tests.plugins.cookbook import dataset, write_cookbook
from tests.plugins.examples import write_examples

OLD = {f"n{number}" for number in range(5)}
PODS_A_PHASE = 40
MAX_PODS = 1500


@pytest.mark.parametrize("mode", ["advise", "decide"])
def test_a_rule_goes_from_shadow_to_enforced_and_back_in_a_burst(plane, tmp_path, mode):
    (name,) = write_examples(tmp_path, "rollout.md")
    shadow = (tmp_path / name).read_text()
    enforced = shadow.replace(", enforce=False", "")
    mounted = ConfigMap(tmp_path / "mounted", {name: shadow})
    names = [f"n{number}" for number in range(20)]
    plane.create_all([b.node(n, labels={"pool": "old" if n in OLD else "new"}) for n in names])
    enough = Event()

    def create_pods():
        for first in range(0, MAX_PODS, 10):
            plane.create_all([b.pod(f"p{number}", "10m") for number in range(first, first + 10)])
            if enough.wait(0.2):
                break

    with scheduling(plane, mode, "--plugin", mounted.folder / name) as extender:

        def events(kind):
            lines = extender.log().rpartition("\n")[0].splitlines()
            return [entry for entry in map(orjson.loads, lines) if entry["event"] == kind]

        def phase(reloads):
            """Wait until the rules of that many reloads have placed some pods."""
            wait_for(lambda: len(events("reloaded")) == reloads)
            start = len(events("placed"))
            wait_for(lambda: len(events("placed")) >= start + PODS_A_PHASE, interval=0.1)

        with ThreadPoolExecutor(1) as pool:
            creating = pool.submit(create_pods)
            try:
                phase(0)
                mounted.update({name: enforced})
                phase(1)
                plane.create(b.pod("pinned", nodeSelector={"pool": "old"}))
                wait_for(lambda: "being retired" in refusal(plane.get("Pod", "pinned")))
                mounted.update({name: shadow})
                phase(2)
            finally:
                enough.set()
        creating.result()
        assert node_of(plane, "pinned") in OLD
        wait_for(lambda: len(events("placed")) == len(placements(plane)), interval=0.2)
        placed, shadowed, (first, second) = map(events, ["placed", "shadow", "reloaded"])

    assert {e["pod"].removeprefix("default/"): e["node"] for e in placed} == placements(plane)
    assert first["previous"] == second["rules"] != first["rules"]
    under_the_rule = {entry["node"] for entry in placed if entry["rules"] == first["rules"]}
    assert under_the_rule and not under_the_rule & OLD
    # The shadow rule named every pod that went to an old node, and changed nothing.
    on_old = {entry["pod"] for entry in placed if entry["node"] in OLD}
    assert len(on_old) > 5 and on_old <= {entry["pod"] for entry in shadowed}
    for entry in shadowed:
        effect = "refused" if entry["pod"] == "default/pinned" else "moved"
        assert (entry["effect"], entry["node"] in OLD, entry["instead"] in OLD) == (
            effect,
            True,
            False,
        )


def test_a_reload_waits_for_a_new_kind_and_a_rollback_stops_its_watch(plane, tmp_path):
    write_cookbook(tmp_path)
    before, after = ((tmp_path / name).read_text() for name in ("licences.py", "near_data.py"))
    mounted = ConfigMap(tmp_path / "mounted", {"rules.py": before})
    plane.create_all(map(b.node, "ab"))
    options = ["--kubeconfig", plane.kubeconfig, "--plugin", mounted.folder / "rules.py"]
    with Extender(tmp_path, *options) as extender:

        def favourites():
            call = {"Pod": b.pod("p", labels={"dataset": "genes"}), "NodeNames": ["a", "b"]}
            return [each["Host"] for each in extender.post("/prioritize", call) if each["Score"]]

        def is_watching():
            return 'watch_age_seconds{kind="Dataset"}' in extender.http.get("/metrics").text

        mounted.update({"rules.py": after})
        wait_for(lambda: "the API server has no Dataset" in extender.http.get("/readyz").text)
        assert extender.is_ready() and favourites() == ["a", "b"]
        with dataset_kind(plane) as path:
            plane.request("POST", path, dataset("genes", ["b"]))
            wait_for(lambda: favourites() == ["b"])
            assert is_watching() and extender.http.get("/readyz").text == "ok"
            mounted.update({"rules.py": before})
            wait_for(lambda: not is_watching())
            assert favourites() == ["a", "b"]
