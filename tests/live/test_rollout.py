"""The steps of docs/rollout.md, while pods keep arriving."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import orjson
import pytest

from tests import builders as b
from tests.live.extender import node_of, placements, refusal, scheduling
from tests.live.process import wait_for
from tests.plugins.config_map import ConfigMap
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
