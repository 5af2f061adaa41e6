"""A real API server, scheduler and controller manager. This plays kubelets and kubectl drain."""

import subprocess
import time
from contextlib import contextmanager, suppress

import orjson

from tests import builders as b
from tests.live import binaries
from tests.live.api import Refused
from tests.live.extender import refusal
from tests.live.process import Process, wait_for

CONTROLLERS = "deployment,replicaset,statefulset,daemonset,disruption,garbagecollector"
WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet")
READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


@contextmanager
def running_world(plane):
    command = [
        binaries.binary(plane.version, "kube-controller-manager"),
        f"--kubeconfig={plane.kubeconfig}",
        f"--controllers={CONTROLLERS}",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=1000",
        "--kube-api-burst=1000",
    ]
    with Process(command, plane.directory / "controllers.log"), plane.scheduler() as scheduler:
        yield World(plane, scheduler)


def name_of(obj):
    return obj["metadata"]["name"]


class World:
    def __init__(self, plane, scheduler):
        self.plane = plane
        self._scheduler = scheduler
        self._to_evict = {}

    def apply(self, manifests):
        command = [binaries.kubectl(), "--kubeconfig", self.plane.kubeconfig, "apply", "-f", "-"]
        command += ["--cache-dir", self.plane.directory / "kubectl", "--validate=false"]
        listed = orjson.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
        subprocess.run(command, input=listed, check=True, capture_output=True)

    def drain(self, names):
        for name in names:
            self.plane.patch("Node", name, {"spec": {"unschedulable": True}})
        # The scheduler must have seen the cordons, or successors would come straight back.
        if names:
            self._wait_until_refused(b.pod("probe", nodeSelector={"no": "node"}), len(names))
        self._to_evict = {
            pod["metadata"]["uid"]: name_of(pod)
            for pod in self.plane.list("Pod")
            if pod["spec"].get("nodeName") in names
            and pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet"
        }

    def settle(self, patience):
        """Whether everything came to run. No, once nothing has moved for `patience` seconds."""
        last = [None, 0]

        def outcome():
            pods = self.plane.list("Pod")
            self._start(pods)
            is_refused = self._evict(pods)
            workloads = self._workloads()
            if (
                not self._to_evict
                and not self.unfinished(workloads, pods)
                and _all_owned(pods, workloads)
            ):
                return "done"
            budgets = self.plane.list("PodDisruptionBudget")
            state = [obj["metadata"]["resourceVersion"] for obj in (*pods, *workloads, *budgets)]
            waiting = [pod for pod in pods if not pod["spec"].get("nodeName")]
            is_stalled = (is_refused or waiting) and all(map(refusal, waiting))
            if state != last[0] or not is_stalled:
                last[:] = state, time.monotonic()
            return time.monotonic() > last[1] + patience and self._scheduler_is_idle() and "stuck"

        return wait_for(outcome, interval=0.05, what="the cluster to settle") == "done"

    def unfinished(self, workloads=None, pods=None):
        pods = self.plane.list("Pod") if pods is None else pods
        return [one for one in workloads or self._workloads() if not self._is_finished(one, pods)]

    def stop_draining(self):
        self._to_evict = {}

    def _workloads(self):
        return [one | {"kind": kind} for kind in WORKLOAD_KINDS for one in self.plane.list(kind)]

    def _is_finished(self, workload, pods):
        status = workload["status"]
        own = [pod for pod in pods if pod["metadata"]["labels"].get("app") == name_of(workload)]
        wanted, updated = workload["spec"].get("replicas"), status.get("updatedReplicas", 0)
        if workload["kind"] == "DaemonSet":  # These have no selectors, so they want every node.
            wanted, updated = len(self.plane.list("Node")), status.get("updatedNumberScheduled", 0)
        return (
            status.get("observedGeneration") == workload["metadata"]["generation"]
            and updated == len(own) == wanted
            and all(pod["status"]["phase"] == "Running" for pod in own)
        )

    def _start(self, pods):
        for pod in pods:
            if pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                same_pod = {"metadata": {"uid": pod["metadata"]["uid"]}}
                with suppress(Refused):  # It has been deleted since.
                    self.plane.patch("Pod", name_of(pod), READY | same_pod, subresource="status")

    def _evict(self, pods):
        """Whether some eviction was refused."""
        present = {pod["metadata"]["uid"] for pod in pods}
        self._to_evict = {uid: name for uid, name in self._to_evict.items() if uid in present}
        is_refused = False
        for uid, name in self._to_evict.items():
            options = {"preconditions": {"uid": uid}}
            eviction = b.thing("policy/v1", "Eviction", name, deleteOptions=options)
            try:
                self.plane.request(
                    "POST", self.plane.path("Pod", f"{name}/eviction", "default"), eviction
                )
            except Refused as error:
                is_refused |= error.status in (429, 500)
        return is_refused

    def _scheduler_is_idle(self):
        metrics = self._scheduler.metrics()
        return not any(
            metrics[f'scheduler_pending_pods{{queue="{q}"}}'] for q in ("active", "backoff")
        )

    def _wait_until_refused(self, probe, cordoned):
        def is_seen():
            self.plane.create(probe)
            pod = wait_for(
                lambda: (p := self.plane.get("Pod", "probe"))["status"].get("conditions") and p
            )
            self.plane.delete("Pod", "probe")
            return f"{cordoned} node(s) were unschedulable" in (refusal(pod) or "")

        wait_for(is_seen)


def _all_owned(pods, workloads):
    return {pod["metadata"]["labels"].get("app") for pod in pods} <= set(map(name_of, workloads))
