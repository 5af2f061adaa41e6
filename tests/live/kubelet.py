"""The kubelet's part for one replica: start order, the declared probes at their real pace, and
restarts with back-off."""

import signal
import threading
import time

import httpx

from tests.live.extender import COMMAND
from tests.live.process import Process, wait_for
from tests.live.scheduler import ReplicaScheduler, unverified_tls

NOTICES_AN_EXIT_IN = 1
FIRST_BACKOFF, MAX_BACKOFF = 10, 300  # The first restart has none.
TICK = 0.05


class Container:
    def __init__(self, replica, name, launch, after=None):
        self.process = None
        self.starts = 0
        self.started = False  # It runs, and has passed its start-up probe.
        self.held_down = False
        self._replica, self._spec, self._launch = replica, replica.containers[name], launch
        self._after = after
        self._backoff = self._start_at = 0
        self._http = httpx.Client(verify=unverified_tls(), trust_env=False)
        self._removed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def kill(self):
        self.process.stop()

    def remove(self):
        self._removed.set()
        if self.process:
            self.kill()
        self._thread.join()
        self._http.close()

    def forget_restarts(self):
        """As a kubelet does after ten quiet minutes."""
        self._backoff = self._start_at = 0

    def is_ready(self):
        return self.started and self._passes(self._spec["readinessProbe"])

    def is_about_to_be_stopped(self):
        return not self._passes(self._spec["livenessProbe"])

    def _run(self):
        while not self._removed.wait(TICK):
            waits_its_turn = not self.starts and self._after and not self._after.started
            if waits_its_turn or self.held_down or time.monotonic() < self._start_at:
                continue
            self.process = self._launch()
            self.starts += 1
            self._supervise()
            self.started = False
            self.process.stop(signal.SIGKILL if self._removed.is_set() else signal.SIGTERM)
            self._start_at = time.monotonic() + max(self._backoff, NOTICES_AN_EXIT_IN)
            self._backoff = min(self._backoff * 2 or FIRST_BACKOFF, MAX_BACKOFF)

    def _supervise(self):
        """Return when the process has ended or must be stopped."""
        self.started = "startupProbe" not in self._spec
        failures = 0
        while True:
            probe = self._spec["livenessProbe" if self.started else "startupProbe"]
            due = time.monotonic() + probe.get("periodSeconds", 10)
            while time.monotonic() < due:
                if self._removed.wait(TICK) or not self.process.running:
                    return
            if self._passes(probe):
                self.started, failures = True, 0
            elif (failures := failures + 1) >= probe.get("failureThreshold", 3):
                return

    def _passes(self, probe):
        get = probe["httpGet"]
        port = self._replica.ports[get["port"]]
        url = f"{get.get('scheme', 'HTTP').lower()}://127.0.0.1:{port}{get['path']}"
        try:
            return self._http.get(url, timeout=probe.get("timeoutSeconds", 1)).status_code < 400
        except httpx.TransportError:
            return False


class RunningPod:
    """Use as a context manager. Leaving it kills both containers, as the loss of a node would."""

    def __init__(self, replica):
        self.replica = replica
        command = [*COMMAND, "serve", *replica.extender_arguments()]
        log = replica.directory / "extender.log"
        self.extender = Container(replica, "extender", lambda: Process(command, log))
        is_sidecar = replica.containers["extender"].get("restartPolicy") == "Always"
        self.scheduler = Container(
            replica,
            "kube-scheduler",
            lambda: ReplicaScheduler(replica),
            after=self.extender if is_sidecar else None,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()

    def remove(self):
        self.extender.remove()
        self.scheduler.remove()

    def wait_until_ready(self):
        def ready():
            for container in (self.extender, self.scheduler):
                container.forget_restarts()
            if not self.extender.is_ready() or self.scheduler.is_about_to_be_stopped():
                return False
            return self.scheduler.is_ready()

        try:
            wait_for(ready, 120, interval=0.2, what="the pod to be ready")
        except TimeoutError as error:
            for log in self.replica.directory.glob("*.log"):
                error.add_note(log.read_text()[-2000:])
            raise

    def leads(self):
        try:
            metrics = self.scheduler.process.metrics()
        except (OSError, ValueError):  # down, or refusing while the API server is
            return False
        return any(n for name, n in metrics.items() if name.startswith("leader_election_master"))
