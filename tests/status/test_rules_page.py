"""Users' rules on the status page, in a real process: they need its watchdog and its reloads."""

import signal

from tests import builders as b
from tests.cli.asking import save
from tests.live.extender import Extender
from tests.live.process import wait_for
from tests.status.reading import text_of

PLUGIN = """
from extender import outside_data, predicate

@outside_data(every=0.1, initial={})
def prices():
    raise OSError("the price list is down")

@predicate("Touchy")
def touchy(pod, node):
    while "hang" in pod.labels:
        pass
    if "break" in pod.labels:
        raise KeyError("no such rack")

@predicate("NotOnA", enforce=False)
def not_on_a(pod, node):
    return "it was node a" if node.name == "a" else None
"""
OWNER = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job", "controller": True}
SHARED = {"aliyun.com/gpu-mem": "32", "aliyun.com/gpu-count": "2"}


def serving(directory, *objects):
    snapshot = save(directory / "cluster.json", [b.node("a", extra=SHARED), *objects])
    (directory / "rules.py").write_text(PLUGIN)
    return Extender(directory, "--snapshot", snapshot, "--plugin", directory / "rules.py")


def test_the_rules_in_force_with_their_refusals_failures_shadows_and_data(tmp_path):
    web = b.pod("web", extra={"aliyun.com/gpu-mem": 4}, meta={"uid": "web"})
    with serving(tmp_path, web) as extender:

        def read(path):
            return text_of(extender.http.get(path).text, "body")

        extender.filter(b.pod("huge", cpu=99), ["a"], "/decide")
        extender.filter(b.pod("odd", labels={"break": "yes"}), ["a"], "/decide")
        extender.filter(web, ["a"], "/decide")
        assert extender.bind(web, "a", "/decide") == ""
        digest = read("/pods/default/web").partition(" UTC Rules ")[2].split()[0]
        page = read("/rules")
        assert f"Digest {digest} " in page
        assert f'"rules":"{digest}"' in extender.log()
        assert page.partition("PodFitsResources predicate ")[2].split()[1:4] == ["ms", "1", "0"]
        assert "Of 1 placed pod, it would have refused 1 and moved 0" in page
        assert "default/web refused, not put on a it was node a" in page
        assert "prices no value yet" in page
        assert "Card 0 25% 12 free default/web Card 1 0% 16 free Idle" in read("/nodes/a")

        (tmp_path / "rules.py").write_text("def broken(")
        extender.send(signal.SIGHUP)
        wait_for(lambda: "could not be reloaded" in read("/nodes"), interval=0.1)
        for trouble in ("Touchy has failed 1 time", "no such rack", "the price list is down"):
            assert trouble in read("/")
        assert f"Digest {digest} " in read("/rules")


def test_a_rule_that_hangs_or_fails_on_a_page_is_not_held_against_real_pods(tmp_path):
    meta = {"ownerReferences": [OWNER]}
    stuck, sibling = b.pod("stuck", labels={"hang": "yes"}, meta=meta), b.pod("next", meta=meta)
    with serving(tmp_path, stuck, b.pod("odd", labels={"break": "yes"})) as extender:
        assert "no such rack" in text_of(extender.http.get("/pods/default/odd").text)
        assert "ran past its time budget" in text_of(extender.http.get("/").text)
        assert extender.filter(sibling, ["a"], "/decide")["NodeNames"] == ["a"]
        assert 'failures_total{rule="Touchy"} 0' in extender.http.get("/metrics").text
