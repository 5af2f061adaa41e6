"""A real control plane with a large cluster in it, on which bursts are timed."""

import compileall
import itertools
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing, contextmanager, nullcontext

from rich.console import Console
from rich.progress import track

import extender
from tests import builders as b
from tests.bench import cluster, loader
from tests.bench.contenders import cpu_seconds, total, wait_until_idle
from tests.bench.workloads import (
    BURST_LABEL,
    CHURN_EVENTS_PER_SECOND,
    broken_constraints,
    requests_of,
)
from tests.live.control_plane import ControlPlane
from tests.live.extender import refusal
from tests.live.process import wait_for

progress = Console(stderr=True, highlight=False)


class Stage:
    def __init__(self, plane, nodes, pods, count):
        self.plane, self.nodes = plane, nodes
        self.names = [node["metadata"]["name"] for node in nodes]
        self.used = defaultdict(Counter)
        self._stored = {}
        progress.print(f"Loading {len(nodes):,} nodes and {count:,} pods")
        plane.create_all(nodes)
        counted = map(
            self._count, track(pods, "Pods", total=count, console=progress, transient=True)
        )
        loader.store(plane, (copy() for copy in loader.stamp_all(plane, counted)))
        churner = cluster.replica_of("churn-00000000", 9, {"app": "churn"}, "0", "0")
        self.churner = loader.Stamp(plane, cluster.running(churner, self.names[0]))
        self._marker = loader.Stamp(plane, b.pod("burst-marker", labels={BURST_LABEL: "yes"}))

    def _count(self, pod):
        self.used[pod["spec"]["nodeName"]].update(requests_of(pod))
        return pod

    def prepare(self, workload):
        """Call before any scheduler runs."""
        self.plane.create_all(workload.objects)
        self._stored[workload.title] = [
            list(loader.stamp_all(self.plane, pods)) for pods in (workload.pods, workload.stuck)
        ]

    def rest(self, *processes):
        # One collection of the API server's heap costs seconds, and would hit a burst at random.
        with closing(self.plane.connect()) as link:
            headers = {"Authorization": f"Bearer {self.plane.token}"}
            link.request("GET", "/debug/pprof/heap?gc=1", headers=headers)
            link.getresponse().read()
        wait_until_idle(self.plane.apiserver, self.plane.etcd, *processes)

    def burst(self, workload, run, seconds):
        """Time one burst, from its creation to its last bind or to the end of `seconds`."""
        plane = self.plane
        pods, stuck = (
            loader.for_scheduler(run.scheduler_name, [copy() for copy in copies])
            for copies in self._stored[workload.title]
        )
        self._catch_up(run)
        if stuck:
            seconds *= 4  # Stock retries each once, first. A short cut-off would time little else.
            loader.store(plane, stuck, at_once=1)
            wait_for(lambda: _queued(run, "unschedulable") >= len(stuck), 120, interval=1)
        self.rest(run.scheduler, run.extender)
        plane.etcd.delete_prefix("/registry/events/")
        processes = {"scheduler": run.scheduler, "extender": run.extender, "api": plane.apiserver}
        cpu = {name: cpu_seconds(process.pid) for name, process in processes.items() if process}
        with self.churn() if workload.churn else nullcontext():
            since, started = plane.etcd.revision(), time.monotonic()
            bindings = loader.bindings(plane, BURST_LABEL, since, started + seconds)
            # Beside the watch, so that the clock does not wait for the last pod to be stored.
            writer = threading.Thread(target=loader.store, args=(plane, pods))
            writer.start()
            times, bound = zip(*itertools.islice(bindings, len(pods)), strict=True)
            writer.join()
            announced_at = times[-1]
            if run.scheduler and len(bound) == len(pods):
                wait_for(lambda: loader.count_events(plane) >= len(pods), interval=0.05)
                announced_at = time.monotonic()
        cpu = {name: cpu_seconds(processes[name].pid) - was for name, was in cpu.items()}
        false_reports = self._false_reports(is_finished=len(bound) == len(pods))
        for start in ("burst-", "stuck-"):
            loader.delete_named(plane, start)
        if run.scheduler:
            # Pods left in the scheduler's queue would slow the next burst.
            run.scheduler.wait_until(lambda: time.sleep(0.3) or not _queued(run))
            self._check(workload, bound, is_finished=len(bound) == len(pods))
        return {
            "pods": len(bound),
            "first_bind_seconds": times[0] - started,
            "pods_per_second": len(bound) / (times[-1] - started),
            "pods_and_events_per_second": len(bound) / (announced_at - started),
            "cpu_ms_per_pod": {name: 1000 * spent / len(bound) for name, spent in cpu.items()},
            **false_reports,
        }

    def _check(self, workload, bound, *, is_finished):
        # Binds land a little out of order, so a burst that is cut short can look skewed by one.
        settled = bound if is_finished else sorted(bound, key=_name)[: _unbroken(bound)]
        if settled and (broken := list(broken_constraints(self.nodes, self.used, settled))):
            raise AssertionError(f"{workload.title}: {broken[:5]}")

    def _false_reports(self, *, is_finished):
        """Every pod of a burst fits, so whatever says that one did not is false."""
        failures = self.plane.list("Event", "default", fieldSelector="reason=FailedScheduling")
        names = {event["involvedObject"]["name"] for event in failures}
        names = {name for name in names if name.startswith("burst-")}
        time.sleep(1.5 if names and is_finished else 0)  # For the extender to repair them.
        pods = (self.plane.get("Pod", name) for name in names)
        marked = [pod for pod in pods if pod["spec"].get("nodeName") and refusal(pod)]
        return {"false_failure_events": len(names), "false_conditions": len(marked)}

    def _catch_up(self, run):
        """A scheduler that binds a new pod has seen every event from while it was paused."""
        since = self.plane.etcd.revision()
        marker = [self._marker.copy("burst-marker")]
        loader.store(self.plane, loader.for_scheduler(run.scheduler_name, marker))
        if not next(loader.bindings(self.plane, BURST_LABEL, since, time.monotonic() + 60), None):
            logs = [process.log()[-3000:] for process in (run.scheduler, run.extender) if process]
            status = self.plane.get("Pod", "burst-marker")["status"]
            raise TimeoutError("\n".join([f"{run.scheduler_name} bound nothing: {status}", *logs]))
        loader.delete_named(self.plane, "burst-marker")

    @contextmanager
    def churn(self):
        """Pods come and go on random nodes, ten at a time."""
        stop = threading.Event()

        def run():
            started = time.monotonic()
            for tick in itertools.count():
                loader.store(self.plane, map(self.churn_pod, range(tick * 10, tick * 10 + 10)))
                if tick >= 5:
                    loader.delete_named(self.plane, f"churn-{tick - 5:07}")
                if stop.wait(
                    started + (tick + 1) * 20 / CHURN_EVENTS_PER_SECOND - time.monotonic()
                ):
                    break
            loader.delete_named(self.plane, "churn-")

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def churn_pod(self, number):
        return self.churner.copy(f"churn-{number:08}", self.names[number * 7919 % len(self.names)])


def _queued(run, *words):
    return total(run.scheduler.metrics(), "scheduler_pending_pods", *words)


def _name(pod):
    return pod["metadata"]["name"]


def _unbroken(bound):
    """How many of a burst's pods were bound without a gap, counting from its first."""
    numbers = sorted(int(_name(pod).rpartition("-")[2]) for pod in bound)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], enumerate(numbers)))


@contextmanager
def staged(nodes, pods, count, objects=()):
    compileall.compile_dir(extender.__path__[0], quiet=1)  # As installing it does.
    with ControlPlane() as plane:
        plane.create_all(b.thing("v1", "Namespace", name) for name in cluster.NAMESPACES[1:])
        plane.create_all(objects)
        stage = Stage(plane, nodes, pods, count)
        yield stage
