"""The extender as users run it: a process of its own, with a real scheduler in front."""

import subprocess
import sys
from contextlib import contextmanager

import httpx
import orjson

from tests.live.manifests import NAME, VERBS_PORT, Replica, free_lease
from tests.live.process import Process, free_port, wait_for
from tests.live.scheduler import ReplicaScheduler, on_loopback, samples

COMMAND = [sys.executable, "-m", "extender"]


class Extender(Process):
    """`extender serve` with these arguments, ready to answer."""

    def __init__(self, directory, *arguments, port=None, wait=True):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)
        command = [*COMMAND, "serve", "--port", self.port, *arguments]
        super().__init__(command, directory / f"extender-{self.port}.log")
        self.wait_until(self.is_ready if wait else lambda: self.status("/healthz"))

    def __exit__(self, *details):
        self.http.close()
        super().__exit__(*details)

    def status(self, path):
        try:
            return self.http.get(path).status_code
        except httpx.TransportError:
            return None

    def is_ready(self):
        return self.status("/readyz") == 200

    def post(self, path, body):
        response = self.http.post(path, json=body)
        response.raise_for_status()
        return response.json()

    def filter(self, pod, names, prefix=""):
        return self.post(f"{prefix}/filter", {"Pod": pod, "NodeNames": names})

    def bind(self, pod, node, prefix=""):
        """The reply's Error."""
        meta = pod["metadata"]
        body = {"PodName": meta["name"], "PodNamespace": meta["namespace"], "PodUID": meta["uid"]}
        return self.post(f"{prefix}/bind", body | {"Node": node})["Error"]


def printed_config(url, *arguments):
    """What `extender scheduler-config` prints."""
    command = [*COMMAND, "scheduler-config", "--url", url, "-o", "json", *arguments]
    return orjson.loads(subprocess.run(command, check=True, capture_output=True).stdout)


@contextmanager
def running(replica, *arguments):
    """Both processes of a replica of the manifests. `arguments` are added to the extender's."""
    free_lease(replica.plane)
    arguments = [*replica.extender_arguments(), *arguments]
    with (
        Extender(replica.directory, *arguments, port=replica.ports[VERBS_PORT]) as extender,
        ReplicaScheduler(replica) as extender.scheduler,
    ):
        extender.scheduler.wait_until_scheduling()
        yield extender


def scheduling(plane, mode, *arguments, kubeconfig=None):
    """The extender and the scheduler, on the arguments and the RBAC of that mode's overlay.

    The scheduler takes the name default-scheduler, so that pods need not ask for it.
    `kubeconfig` gives the extender another address for the API server, not other rights.
    """
    server = (
        kubeconfig and orjson.loads(kubeconfig.read_bytes())["clusters"][0]["cluster"]["server"]
    )
    replica = Replica(plane, mode, server=server)
    config = replica.config
    if plane.version != replica.release:
        replica.release = plane.version
        replica.without_flag = "--feature-gates="  # The overlay's gate is newer than that release.
        url = f"http://127.0.0.1:{replica.ports[VERBS_PORT]}"
        options = ["--mode", mode, "--kube-version", plane.version, "--scheduler-name", NAME]
        config = on_loopback(printed_config(url, *options))
    config["profiles"][0]["schedulerName"] = "default-scheduler"
    replica.configure(config)
    return running(replica, *arguments)


def metric(extender, name):
    return samples(extender.http.get("/metrics").text)[name]


def placements(plane):
    """Each pod's node, or None."""
    return {p["metadata"]["name"]: p["spec"].get("nodeName") for p in plane.list("Pod")}


def node_of(plane, name, timeout=60):
    """Wait for a pod to be bound."""
    return wait_for(
        lambda: plane.get("Pod", name)["spec"].get("nodeName"), timeout, what=f"{name} to be bound"
    )


def refusal(pod):
    """The message in an unbound pod's PodScheduled condition, or an empty string."""
    conditions = pod.get("status", {}).get("conditions", [])
    return next((c.get("message", "") for c in conditions if c["type"] == "PodScheduled"), "")


def settled(plane, reason, timeout=120):
    """Wait until every pod is bound or refused for that reason. Return both lists."""

    def outcome():
        pods = plane.list("Pod")
        bound = [pod for pod in pods if pod["spec"].get("nodeName")]
        refused = [
            pod for pod in pods if not pod["spec"].get("nodeName") and reason in refusal(pod)
        ]
        return len(bound) + len(refused) == len(pods) and (bound, refused)

    return wait_for(
        outcome, timeout, interval=0.2, what=f"every pod to be bound or show {reason!r}"
    )
