"""Two replicas, run as the manifests say, through an outage of the API server.

OUTAGE=300 makes it last that many seconds. Add -s to see the recovery.
"""

import os
import time

import pytest

from tests import builders as b
from tests.live.control_plane import ControlPlane
from tests.live.extender import node_of
from tests.live.kubelet import RunningPod
from tests.live.manifests import NAME, Replica

MAX_WATCH_AGE = 20  # The least allowed, so that a short outage leaves the extenders unready.
OUTAGE = int(os.environ.get("OUTAGE", MAX_WATCH_AGE + 10))
RECOVERY_SECONDS = 30


def running_pod(plane):
    replica = Replica(plane, "decide")
    replica.containers["extender"]["args"].append(f"--max-watch-age={MAX_WATCH_AGE}")
    return RunningPod(replica)


@pytest.mark.timeout(300 + OUTAGE)
def test_an_outage_runs_up_no_back_off_and_scheduling_resumes_soon_after():
    with ControlPlane() as plane, running_pod(plane) as one, running_pod(plane) as other:
        pods = (one, other)
        for pod in pods:
            pod.wait_until_ready()
        plane.create_all([b.node("n"), b.pod("before", schedulerName=NAME)])
        node_of(plane, "before")
        starts = sum(pod.scheduler.starts for pod in pods)

        plane.stop_apiserver()
        time.sleep(OUTAGE)
        assert not any(pod.extender.is_ready() for pod in pods)
        # The leader exits by itself when it cannot renew its Lease. Nothing else is stopped.
        assert sum(pod.scheduler.starts for pod in pods) <= starts + 1

        plane.start_apiserver()
        ended = time.monotonic()
        plane.create(b.pod("after", schedulerName=NAME))
        node_of(plane, "after", RECOVERY_SECONDS)
        print(f"bound {time.monotonic() - ended:.1f} s after an outage of {OUTAGE} s")
        assert [pod.extender.starts for pod in pods] == [1, 1]
