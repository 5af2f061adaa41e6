"""The parts of the harness whose failure no other test would show."""

import subprocess
import sys
from pathlib import Path

from tests.live.kube_support import bare_pod


def test_a_child_dies_with_a_parent_that_is_killed():
    script = (
        "import os; from tests.live.process import Process;"
        "child = Process(['sleep', '100'], '/dev/stdout'); os.kill(os.getpid(), 9)"
    )
    # The child shares the output pipe, so this returns in time only if it dies too.
    parent = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        cwd=Path(__file__).parents[2],
        timeout=60,
    )
    assert parent.returncode == -9


def test_reset_removes_even_what_has_finalizers(plane):
    pod = bare_pod("held")
    pod["metadata"]["finalizers"] = ["example.com/hold"]
    plane.create(pod)
    plane.reset()
    assert plane.list("Pod") == []
    assert plane.get("Namespace", "default")
