"""The slow paths: stuck pods, a storm of preemptors, a long search for victims, a slow rule."""

import argparse
import itertools
import threading
import time
from contextlib import contextmanager
from functools import partial

from extender.model.gang import GROUP_LABEL, MIN_MEMBERS
from tests import builders as b
from tests.bench.arrivals import lone_pods
from tests.bench.contenders import cpu_seconds, running, total, wait_until_idle
from tests.bench.timeline import TIMED, timeline_of
from tests.cli.asking import save
from tests.live.control_plane import ControlPlane
from tests.live.extender import Extender, metric
from tests.live.process import wait_for

STUCK_SHAPES = [
    {"cpu": 64},
    {"nodeSelector": {"pool": "none"}},
    {"extra": {"nvidia.com/gpu": 1}},
    {"affinity": b.near(b.term({"app": "absent"}))},
]
SLOW_RULE = """
import time
from extender import predicate

@predicate("Slow")
def slow(pod, node, cluster):
    until = time.perf_counter() + 0.0005
    while time.perf_counter() < until:
        pass
    return f"{pod.name} may not join {len(cluster.pods())} pods on {node.name}"
"""
COUNTING_RULE = """
from extender import predicate

@predicate("Crowd")
def crowd(pod, node):
    if sum(other.namespace == pod.namespace for other in node.pods) > 105:
        return "the namespace had too many pods on the node"
"""


@contextmanager
def label_churn(plane):
    """Five times a second, a label of a node and a label of a running pod change."""
    stop = threading.Event()
    plane.create(b.pod("relabelled", on="n0"))

    def run():
        for number in itertools.count():
            change = {"metadata": {"labels": {"tick": str(number)}}}
            plane.patch("Node", f"n{number % 50}", change)
            plane.patch("Pod", "relabelled", change)
            if stop.wait(0.2):
                return

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def until_all_were_tried(run, count):
    attempts = "scheduler_schedule_attempts_total"
    wait_for(lambda: total(run.scheduler.metrics(), attempts) >= count, 300, interval=1)


def stuck_pods(plane):
    for name in ("stock", "decide"):
        plane.reset()
        plane.create_all([b.node(f"n{i}") for i in range(1000)])
        plane.create_all([b.pod(f"stuck-{i}", **STUCK_SHAPES[i % 4]) for i in range(3000)])
        with running(plane, name) as run:
            until_all_were_tried(run, 3000)
            print(f"{name}, beside 3,000 stuck pods: {lone_pods(plane)}", flush=True)
            with label_churn(plane):
                print(f"{name}, amid label churn too: {lone_pods(plane)}", flush=True)


def storm(plane):
    for name, size in itertools.product(("stock", "decide"), (30, 300)):
        plane.reset()
        plane.create_all([b.priority_class(100), *(b.node(f"n{i}") for i in range(300))])
        slow = {"labels": TIMED, "terminationGracePeriodSeconds": 600}
        plane.create_all([b.pod(f"low-{i}", cpu=4, on=f"n{i}", **slow) for i in range(300)])
        with running(plane, name) as run, timeline_of(plane) as timeline:
            wait_until_idle(plane.apiserver, run.scheduler, run.extender)
            worker = run.extender or run.scheduler
            started, cpu = time.monotonic(), cpu_seconds(worker.pid)
            plane.create_all([b.pod(f"high-{i}", 4, priorityClassName="p100") for i in range(size)])
            seconds = timeline.wait(timeline.leaving, size) - started
            cpu = cpu_seconds(worker.pid) - cpu
        print(f"{name}, {size} preemptors: {seconds:.1f} s, {cpu:.1f} CPU s", flush=True)


def slow_rule(plane):
    plane.reset()
    plane.create_all([b.node(f"n{i}") for i in range(50)])
    plane.create_all([b.pod(f"stuck-{i}") for i in range(100)])
    (plugin := plane.directory / "slow.py").write_text(SLOW_RULE)
    with running(plane, "decide", serve_options=["--plugin", plugin]) as run:
        until_all_were_tried(run, 100)
        run.scheduler.stop()  # What is left is the extender's own re-checking.
        with label_churn(plane):
            cpu = cpu_seconds(run.extender.pid)
            time.sleep(10)
            share = (cpu_seconds(run.extender.pid) - cpu) / 10
    print(f"Re-checking 100 pods with a rule that takes 25 ms: {share:.0%} of the loop")


def long_search(plane):
    names, db = [f"n{i}" for i in range(500)], {"app": "db"}
    urgent = b.pod("urgent", priority=100, affinity=b.away_from(b.term(db)))
    items = [urgent, b.budget("db", db), *(b.node(name) for name in names)]
    for name in names:
        items += [b.pod(f"{name}-{i}", on=name, labels={"app": "batch"}) for i in range(99)]
        items += [b.pod(f"{name}-db", on=name, priority=10, labels=db)]
    snapshot = save(plane.directory / "full.json", items)
    (plugin := plane.directory / "counting.py").write_text(COUNTING_RULE)
    for title, options in (("built-in rules", []), ("a user's rule too", ["--plugin", plugin])):
        with Extender(plane.directory, "--snapshot", snapshot, *options) as extender:
            search = partial(extender.filter, urgent, names, "/decide")
            print(f"A search, {title}: {timed_beside_probes(extender, search)}")


def large_gang(plane):
    names, gpu = [f"n{i}" for i in range(5000)], "example.com/gpu"
    items = [b.node(name, cpu=64, extra={gpu: "8"}) for name in names]
    for name, i in itertools.product(names, range(10)):
        items.append(b.pod(f"{name}-{i}", cpu=1, on=name, extra={gpu: 2 if i < 4 else None}))
    for size in (100, 1000):
        marks = {"labels": {GROUP_LABEL: "g"}, "meta": {"annotations": {MIN_MEMBERS: str(size)}}}
        members = [b.pod(f"m{i}", 8, extra={gpu: 8}, priority=1, **marks) for i in range(size)]
        snapshot = save(plane.directory / "gang.json", items + members)
        with Extender(plane.directory, "--snapshot", snapshot) as extender:
            figures = timed_beside_probes(extender, partial(evict_for, extender, members[0], names))
        print(f"A gang of {size} with four victims for each, to the first eviction: {figures}")


def evict_for(extender, member, names):
    extender.filter(member, names, "/decide")
    wait_for(lambda: metric(extender, "extender_evictions_total"), interval=0.05)


def timed_beside_probes(extender, work):
    working, started, pauses = threading.Thread(target=work), time.monotonic(), []
    working.start()
    while working.is_alive():
        asked = time.monotonic()
        extender.status("/healthz")
        pauses.append(time.monotonic() - asked)
    return f"{time.monotonic() - started:.2f} s; /healthz waited up to {max(pauses):.3f} s"


def main():
    cases = {
        case.__name__: case for case in (stuck_pods, storm, slow_rule, long_search, large_gang)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(cases), choices=cases)
    names = parser.parse_args().cases
    with ControlPlane() as plane:
        for name in names:
            cases[name](plane)


if __name__ == "__main__":
    main()
