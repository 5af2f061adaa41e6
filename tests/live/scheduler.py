"""The real kube-scheduler, run against a ControlPlane."""

import http.client
import ssl
from contextlib import closing
from types import MappingProxyType

import orjson

from tests.live.binaries import binary
from tests.live.manifests import SCHEDULER_PORT
from tests.live.process import Process, free_port

CONFIG_VERSIONS = {"1.34": "v1", "1.22": "v1beta2"}
RATE_LIMIT = 10_000


def samples(metrics):
    """Every sample, keyed by its name and labels as Prometheus writes them."""
    lines = (line for line in metrics.splitlines() if line and not line.startswith("#"))
    return {series: float(value) for series, _, value in (line.rpartition(" ") for line in lines)}


def unverified_tls():
    """As a kubelet's probe connects: by default a scheduler signs its own certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def on_loopback(config):
    """With a configuration file, 1.22 ignores --port=0 and listens on every interface."""
    address = f"127.0.0.1:{free_port()}"
    return config | {"healthzBindAddress": address, "metricsBindAddress": address}


class _Scheduler(Process):
    """Subclasses set `_plane`, `port` and `name`."""

    _headers = MappingProxyType({})

    def wait_until_scheduling(self):
        if self._plane.version == "1.34":
            self.wait_until(lambda: self._get("/readyz")[0] == 200)
            return
        # Older ones have no readiness check. They turn down a pod whose claim is missing before
        # they call any extender, so such a pod shows that they are at work and disturbs nothing.
        name = f"scheduler-probe-{self.port}"
        spec = {
            "schedulerName": self.name,
            "containers": [{"name": "main", "image": "none"}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}],
        }
        self._plane.create({"kind": "Pod", "metadata": {"name": name}, "spec": spec})
        try:
            self.wait_until(lambda: self._plane.get("Pod", name)["status"].get("conditions"))
        finally:
            self._plane.delete("Pod", name)

    def metrics(self):
        return samples(self._get("/metrics")[1])

    def _get(self, path):
        if self._plane.version == "1.9":
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        else:
            connection = http.client.HTTPSConnection(
                "127.0.0.1", self.port, context=unverified_tls(), timeout=30
            )
        with closing(connection):
            connection.request("GET", path, headers=self._headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()


class ReplicaScheduler(_Scheduler):
    """As the manifests run it."""

    def __init__(self, replica):
        self._plane, self.name = replica.plane, replica.scheduler_name
        self.port = replica.ports[SCHEDULER_PORT]
        self._headers = {"Authorization": f"Bearer {self._plane.token}"}
        super().__init__(replica.scheduler_command(), replica.directory / "scheduler.log")


class Scheduler(_Scheduler):
    """With an administrator's rights, no Lease and no rate limit."""

    def __init__(self, plane, config, policy, verbosity, flags):
        self._plane = plane
        self.port = free_port()
        self._directory = plane.directory / f"scheduler-{self.port}"
        self._directory.mkdir()
        profiles = (config or {}).get("profiles") or [{}]
        named = [flag.partition("=")[2] for flag in flags if flag.startswith("--scheduler-name=")]
        self.name = named[-1] if named else profiles[0].get("schedulerName", "default-scheduler")
        command = [
            binary(plane.version, "kube-scheduler"),
            f"--v={verbosity}",
            *self._serving_flags(),
            *self._configuration_flags(config, policy),
            *flags,
        ]
        super().__init__(command, self._directory / "scheduler.log")

    def _serving_flags(self):
        if self._plane.version == "1.9":
            return ["--address=127.0.0.1", f"--port={self.port}"]
        return [
            *self._plane.serving_flags(self.port),
            "--authorization-always-allow-paths=/healthz,/readyz,/livez,/metrics",
            *(["--port=0"] if self._plane.version == "1.22" else []),
        ]

    def _configuration_flags(self, config, policy):
        version, kubeconfig = self._plane.version, str(self._plane.kubeconfig)
        if config is not None and (policy is not None or version not in CONFIG_VERSIONS):
            raise ValueError("a configuration needs 1.22 or later, and excludes a Policy")
        if policy is not None or version not in CONFIG_VERSIONS:
            flags = [
                f"--kubeconfig={kubeconfig}",
                "--leader-elect=false",
                f"--kube-api-qps={RATE_LIMIT}",
                f"--kube-api-burst={RATE_LIMIT}",
            ]
            if policy is not None:
                path = self._write("policy.json", {"kind": "Policy", "apiVersion": "v1"} | policy)
                flags += [f"--policy-config-file={path}", "--use-legacy-policy-config=true"]
            return flags
        config = {
            "apiVersion": f"kubescheduler.config.k8s.io/{CONFIG_VERSIONS[version]}",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
        } | (config or {})
        if version == "1.22":
            config = on_loopback(config)
        connection = {"kubeconfig": kubeconfig, "qps": RATE_LIMIT, "burst": RATE_LIMIT}
        config["clientConnection"] = connection | config.get("clientConnection", {})
        return [f"--config={self._write('config.json', config)}"]

    def _write(self, name, document):
        path = self._directory / name
        path.write_bytes(orjson.dumps(document))
        return path
