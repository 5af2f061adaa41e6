"""A real etcd and kube-apiserver on loopback. Nodes are plain objects: there is no kubelet."""

import secrets
import ssl
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import orjson
import trustme

from tests.live.api import Api, Refused
from tests.live.binaries import binary
from tests.live.etcd import Etcd
from tests.live.process import Process, free_port, wait_for
from tests.live.scheduler import Scheduler

__all__ = ["ControlPlane", "Process", "Refused", "free_port", "wait_for"]

# What reset() removes, by etcd's name for it, and the starts of the server's own objects' keys.
RESET = {
    "pods": (),
    "minions": (),
    "persistentvolumes": (),
    "persistentvolumeclaims": (),
    "storageclasses": (),
    "csinodes": (),
    "csidrivers": (),
    "csistoragecapacities": (),
    "volumeattachments": (),
    "services/specs": ("default/kubernetes",),
    "controllers": (),
    "replicasets": (),
    "statefulsets": (),
    "deployments": (),
    "daemonsets": (),
    "jobs": (),
    "poddisruptionbudgets": (),
    "priorityclasses": ("system-",),
    "limitranges": (),
    "runtimeclasses": (),
    "deviceclasses": (),
    "resourceclaims": (),
    "resourceslices": (),
    "events": (),
    "namespaces": ("default", "kube-"),
}


class ControlPlane(Api):
    """Use as a context manager. `flags` go to kube-apiserver.

    `token` is an administrator's. Each of `users` gets a token in `tokens` and no rights until a
    test binds it to a role. Client certificates issued by `ca` are accepted too.
    """

    def __init__(self, version="1.34", *, flags=(), users=("nobody",)):
        self.version = version
        self.flags = list(flags)
        self.tokens = {user: secrets.token_hex(16) for user in users}
        self.ca = trustme.CA()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.ca.configure_trust(tls)
        super().__init__(free_port(), tls, secrets.token_hex(16))
        self.url = f"https://127.0.0.1:{self.port}"
        self.apiserver = None

    def __enter__(self):
        with ExitStack() as stack:
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="control-plane-"))
            self.directory = Path(directory)
            self._write_secrets()
            self.kubeconfig = self.kubeconfig_for()
            self.etcd = stack.enter_context(Etcd(self.version, self.directory))
            self.etcd.wait_until(self.etcd.revision)
            stack.callback(self.stop_apiserver)
            self.start_apiserver()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def kubeconfig_for(self, server_url=None, token=None):
        """The path of a new kubeconfig, for another address (a proxy's) or another user."""
        cluster = {"server": server_url or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token or self.token}}],
        }
        path = self.directory / f"kubeconfig-{secrets.token_hex(4)}"
        path.write_bytes(orjson.dumps(config))
        return path

    def reset(self):
        """Remove what tests create, RBAC aside. Done in etcd, so finalizers cannot hold it up."""
        for name, keep in RESET.items():
            self.etcd.delete_prefix(f"/registry/{name}/", keep)

    def compact(self):
        """Drop etcd's history. The API server's watch cache keeps its own until it restarts."""
        self.etcd.compact()

    @contextmanager
    def scheduler(self, config=None, policy=None, verbosity=0, flags=()):
        """Run kube-scheduler with a KubeSchedulerConfiguration, a Policy or its defaults."""
        with Scheduler(self, config, policy, verbosity, flags) as scheduler:
            scheduler.wait_until_scheduling()
            yield scheduler

    def controllers(self, *names):
        """A kube-controller-manager that runs these controllers, with no rate limit."""
        command = [
            binary(self.version, "kube-controller-manager"),
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(names)}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=10000",
            "--kube-api-burst=10000",
        ]
        return Process(command, self.directory / "controllers.log")

    def start_apiserver(self):
        self.apiserver = Process(self._apiserver_command(), self.directory / "apiserver.log")
        self.apiserver.wait_until(self._ready)

    def stop_apiserver(self):
        self.disconnect()
        if self.apiserver:
            self.apiserver.stop()

    def restart_apiserver(self):
        """Kill the API server, and return once it is ready again on the same port."""
        self.stop_apiserver()
        self.start_apiserver()

    def serving_flags(self, port):
        return [
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--tls-cert-file={self.directory / 'server.crt'}",
            f"--tls-private-key-file={self.directory / 'server.key'}",
        ]

    def _ready(self):
        try:
            self.request("GET", "/healthz" if self.version == "1.9" else "/readyz")
            return self.request("GET", "/api/v1/namespaces/default/services/kubernetes")
        except Refused:
            return False

    def _write_secrets(self):
        self.ca_file = self.directory / "ca.crt"
        self.ca.cert_pem.write_to_path(self.ca_file)
        server = self.ca.issue_cert("127.0.0.1", "kubernetes.test")
        server.cert_chain_pems[0].write_to_path(self.directory / "server.crt")
        server.private_key_pem.write_to_path(self.directory / "server.key")
        lines = [f"{self.token},admin,admin,system:masters"]
        lines += [f"{token},{user},{user}" for user, token in self.tokens.items()]
        (self.directory / "tokens.csv").write_text("\n".join(lines) + "\n")

    def _apiserver_command(self):
        key = self.directory / "server.key"
        command = [
            binary(self.version, "kube-apiserver"),
            *self.serving_flags(self.port),
            f"--etcd-servers={self.etcd.url}",
            f"--cert-dir={self.directory}",
            f"--client-ca-file={self.ca_file}",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            f"--service-account-key-file={key}",
            "--authorization-mode=RBAC",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged=true",
        ]
        if self.version == "1.9":
            command += ["--insecure-port=0"]
        else:
            command += [
                f"--service-account-signing-key-file={key}",
                f"--service-account-issuer={self.url}",
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            ]
        return command + self.flags
