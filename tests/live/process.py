"""Child processes that never outlive us, free ports, and waiting for conditions."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

_ports_given = set()


def free_port():
    """A loopback port that is free now, and that this process has not been given before."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def wait_for(condition, timeout=60, *, interval=0.02, what=None):
    """Call `condition` until it gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition.__qualname__}")
        time.sleep(interval)
    return result


class Process:
    """A program, started at once, whose output is appended to `log_path`."""

    def __init__(self, command, log_path, *, env=None, cwd=None):
        self.command = [str(word) for word in command]
        self.log_path = Path(log_path)
        with self.log_path.open("ab") as log:
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | (env or {}),
                cwd=cwd,
            )
        self.pid = self._child.pid
        # The guard's input closes however we die, SIGKILL included, and it then kills the child.
        self._guard = subprocess.Popen(
            ["sh", "-c", f"read _; kill -9 {self.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def running(self):
        if self._child.poll() is not None:
            self._dismiss_guard()
        return self._child.returncode is None

    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_until(self, ready, timeout=120):
        """Wait for `ready()`, through connection errors. If the program ends, show its log."""

        def attempt():
            if not self.running:
                raise RuntimeError(f"{self.command[0]} exited:\n{self.log()[-3000:]}")
            try:
                return ready()
            except OSError:
                return False

        try:
            return wait_for(attempt, timeout, interval=0.05, what=self.command[0])
        except TimeoutError as error:
            error.add_note(self.log()[-3000:])
            raise

    def send(self, how):
        self._child.send_signal(how)

    def stop(self, how=signal.SIGKILL, timeout=30):
        """Send a signal, kill the program if it outlasts `timeout`, and return its exit status."""
        self.send(how)
        try:
            self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        self._dismiss_guard()
        return self._child.returncode

    def _dismiss_guard(self):
        self._guard.kill()  # before its input closes: the child's pid may be reused by now
        self._guard.wait()
        self._guard.stdin.close()
