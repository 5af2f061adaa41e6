"""Rules are swapped in a running server, which here serves a snapshot."""

import asyncio
import gc
import signal
import sys
import threading
import weakref

import orjson
import pytest

from extender.actions.snapshot_backend import SnapshotBackend
from extender.cli.reloading import Reloader
from extender.feed.rule_inputs import SavedInputs
from extender.feed.sources import SnapshotSources
from extender.policy.source import PolicySource
from extender.telemetry.watchdog import Watchdog
from extender.webhook.scheduler import Scheduler
from tests import builders as b
from tests.live.extender import Extender
from tests.live.process import wait_for
from tests.plugins.config_map import ConfigMap
from tests.plugins.test_outside_data import until

NODES = ["a", "b", "c"]
RULE = """\
from extender import predicate
from closed import CLOSED

@predicate("Closed")
def closed(pod, node, also: str = ""):
    if node.name in CLOSED + also:
        return "closed"
"""
POLICY = "kind: Policy\npredicates: [{name: GeneralPredicates}, {name: Closed, argument: {%s}}]"
FILES = {"rule.py": RULE, "closed.py": 'CLOSED = "a"', "policy.yaml": POLICY % ""}


class Served:
    def __init__(self, extender, mounted):
        self.extender, self.mounted = extender, mounted

    def open_nodes(self):
        return "".join(self.extender.filter(b.pod("p", 1), NODES)["NodeNames"] or ())

    def metrics(self):
        return self.extender.http.get("/metrics").text

    def problem(self):
        return self.extender.http.get("/readyz").text.removeprefix("ok")


@pytest.fixture
def served(tmp_path):
    mounted = ConfigMap(tmp_path / "mounted", FILES)
    cluster = {"kind": "List", "items": list(map(b.node, NODES))}
    (tmp_path / "cluster.json").write_bytes(orjson.dumps(cluster))
    files = ["--plugin", mounted.folder / "rule.py", "--policy", mounted.folder / "policy.yaml"]
    with Extender(tmp_path, "--snapshot", tmp_path / "cluster.json", *files) as extender:
        yield Served(extender, mounted)


def test_an_edit_a_swapped_config_map_and_sighup_each_reload(served):
    assert served.open_nodes() == "bc"
    (served.mounted.folder / "closed.py").write_text('CLOSED = "b"')
    wait_for(lambda: served.open_nodes() == "ac")
    served.mounted.update(FILES | {"policy.yaml": POLICY % "also: c"})
    wait_for(lambda: served.open_nodes() == "b")
    served.extender.send(signal.SIGHUP)
    wait_for(lambda: 'extender_reloads_total{outcome="success"} 3.0' in served.metrics())
    entries = map(orjson.loads, served.extender.log().splitlines())
    digests = [entry["rules"] for entry in entries if entry["event"] in ("ready", "reloaded")]
    assert len(set(digests)) == 3 and digests[2] == digests[3]
    assert f'extender_rules_info{{digest="{digests[3]}"}} 1.0' in served.metrics()


def test_a_broken_edit_leaves_the_old_rules_in_force_until_it_is_mended(served):
    for change, problem in [
        ({"rule.py": RULE + "def ("}, "rule.py:8: cannot load the plugin: SyntaxError"),
        ({"rule.py": ""}, "has no rules"),
        ({"closed.py": "raise SystemExit"}, "SystemExit"),
        ({"policy.yaml": POLICY % "also: 1"}, "also: must be a valid string"),
    ]:
        served.mounted.update(FILES | change)
        served.extender.send(signal.SIGHUP)
        wait_for(lambda problem=problem: problem in served.problem(), what=problem)
        assert served.open_nodes() == "bc"
        assert "extender_reload_failed 1.0" in served.metrics()
    served.mounted.update(FILES | {"closed.py": 'CLOSED = ""'})
    wait_for(lambda: served.open_nodes() == "abc")
    assert served.problem() == "" and "extender_reload_failed 0.0" in served.metrics()


def test_reservations_stay_and_the_new_rules_check_them_at_bind(served):
    extender, held = served.extender, {}
    for name in "bc":
        held[name] = b.pod(f"on-{name}", 4, meta={"uid": name})
        assert extender.filter(held[name], [name], "/decide")["NodeNames"] == [name]
    served.mounted.update(FILES | {"closed.py": 'CLOSED = "c"'})
    extender.send(signal.SIGHUP)
    wait_for(lambda: served.open_nodes() == "a")
    assert extender.bind(held["b"], "b", "/decide") == ""
    assert extender.bind(held["c"], "c", "/decide") == "the pod no longer fits node c: closed"


LEAKY = """\
from dataclasses import dataclass
from extender import outside_data, predicate, watch

things = watch("example.com/v1", "Thing")

@outside_data(every=60, max_age=120)
def load():
    return {number}

@predicate("Rule{number}")
@dataclass
class Rule:
    limit: int = {number}

    def __call__(self, pod, node, cluster):
        return f"{{cluster.count(labels='n={number}') + load.value + len(list(things))}}"
"""


def test_a_hundred_reloads_leave_nothing_behind(tmp_path):
    (file := tmp_path / "rule.py").write_text(LEAKY.format(number=0))
    ledger, classes = b.ledger_of(*map(b.node, NODES)), weakref.WeakSet()

    def footprint(scheduler):
        lists = asyncio.all_tasks(), sys.modules, sys.path, scheduler.metrics.rules
        return [*map(len, lists), len(classes)]

    async def reload_often():
        loaded = PolicySource(None, [file], "DefaultProvider").load_for_reloading()
        sources = SnapshotSources(SavedInputs(loaded.policy), ledger)
        feed = sources.feed_for(loaded.policy)
        scheduler = Scheduler(ledger, loaded.policy, feed, SnapshotBackend(ledger))
        reloader = Reloader(loaded, scheduler, sources, Watchdog(scheduler.metrics.rules, 60))
        del loaded
        async with scheduler.running():
            reloading, footprints = asyncio.create_task(reloader.run()), []
            for number in range(1, 101):
                file.write_text(LEAKY.format(number=number))
                reloader.ask()
                await until(lambda n=number: scheduler.metrics.reloads.successes == n)
                assert b.verdicts(scheduler.context.engine, b.pod("p"))["a"] == str(number)
                classes.update(rule.declaration.target for rule in scheduler.policy.user_rules)
                if number in (10, 100):
                    gc.collect()
                    footprints.append((footprint(scheduler), len(gc.get_objects())))
            reloading.cancel()
        return footprints

    threads = threading.active_count()
    gc.freeze()  # As the server does, or each reload's collection would walk all of pytest.
    try:
        with Watchdog({}, 60).installed():
            (early, early_objects), (late, late_objects) = asyncio.run(reload_often())
    finally:
        gc.unfreeze()
    assert all(after - before < 10 for before, after in zip(early, late, strict=True))
    assert late_objects - early_objects < 1000
    wait_for(lambda: threading.active_count() <= threads)
