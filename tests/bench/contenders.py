"""The schedulers that are compared, each as running processes."""

import signal
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from extender.install.scheduler_config import DEFAULT_SCHEDULER
from tests.live.extender import Extender, printed_config
from tests.live.process import Process

CONTENDERS = ("stock", "floor", "decide", "advise")
# As in the decide overlay. Every contender gets it, stock too.
SCHEDULER_FLAGS = ["--feature-gates=ContextualLogging=false"]


@dataclass
class Running:
    scheduler_name: str
    scheduler: Process | None
    scheduler_sync_seconds: float
    extender: Process | None
    extender_sync_seconds: float

    def send(self, how):
        for process in filter(None, (self.extender, self.scheduler)):
            process.send(how)

    @contextmanager
    def resumed(self):
        self.send(signal.SIGCONT)
        try:
            yield
        finally:
            self.send(signal.SIGSTOP)


@contextmanager
def running(plane, name, scheduler_name=DEFAULT_SCHEDULER, serve_options=()):
    """Every scheduler has its client rate limit lifted."""
    if name == "floor":
        command = [sys.executable, "-m", "tests.bench.floor", plane.kubeconfig, scheduler_name]
        with Process(command, plane.directory / "floor.log") as loop:
            yield Running(scheduler_name, None, 0, loop, 0)
        return
    with ExitStack() as stack:
        extender, config, started = None, {"profiles": [{}]}, time.monotonic()
        if name != "stock":
            # It is paused during the others' bursts, for longer than the usual limit.
            options = ["--kubeconfig", plane.kubeconfig, "--max-watch-age", 3600, *serve_options]
            options += ["--scheduler-name", scheduler_name]
            extender = stack.enter_context(Extender(plane.directory, *options, wait=False))
            extender.wait_until(extender.is_ready, timeout=600)
        extender_seconds = time.monotonic() - started
        if extender:
            config = printed_config(extender.url, "--mode", name)
            config.pop("clientConnection", None)
        config["profiles"][0]["schedulerName"] = scheduler_name
        started = time.monotonic()
        scheduler = stack.enter_context(plane.scheduler(config=config, flags=SCHEDULER_FLAGS))
        seconds = time.monotonic() - started
        yield Running(scheduler_name, scheduler, seconds, extender, extender_seconds)


def resident_mebibytes(pid):
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return int(status["VmRSS"].split()[0]) / 1024


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def wait_until_idle(*processes, limit=60):
    """Let the last step's events and garbage collection pass, so that the next starts level."""
    pids = [process.pid for process in processes if process]
    for _ in range(limit * 2):
        before = sum(map(cpu_seconds, pids))
        time.sleep(0.5)
        if sum(map(cpu_seconds, pids)) - before < 0.1:
            return


def total(metrics, start, *words):
    return sum(
        n for key, n in metrics.items() if key.startswith(start) and all(w in key for w in words)
    )
