"""The manifests, rendered by kubectl, and what a kubelet would make of their pod."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

import orjson
import yaml

from tests.live.binaries import binary, helm, kubectl
from tests.live.process import free_port

MANIFESTS = Path(__file__).parents[2] / "manifests"
CHART = MANIFESTS / "chart"
NAME = "kube-extender"  # of the namespace, the service account, the Lease and the scheduler
ACCOUNT = f"system:serviceaccount:{NAME}:{NAME}"
VERBS_PORT, PROBES_PORT, SCHEDULER_PORT = 8888, 8889, 10259


def run_kubectl(*arguments, plane=None, stdin=None):
    cluster = (
        [f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={plane.directory}"] if plane else []
    )
    command = [kubectl(), *cluster, *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def run_helm(*arguments, plane=None):
    """The finished process, which may have failed. Without a plane there is no cluster."""
    cluster = f"--kubeconfig={plane.kubeconfig if plane else os.devnull}"
    environment = os.environ | ({"KUBECACHEDIR": str(plane.directory)} if plane else {})
    command = [helm(), cluster, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


@cache
def rendered(overlay):
    return run_kubectl("kustomize", MANIFESTS / "overlays" / overlay).stdout


def objects(overlay, *kinds):
    every = yaml.load_all(rendered(overlay), yaml.CSafeLoader)
    return [obj for obj in every if obj["kind"] in kinds]


def pod_template(overlay):
    return objects(overlay, "Deployment")[0]["spec"]["template"]


@cache
def account_token(plane):
    """Install the service account with its roles, and give a token of its own."""
    kinds = ["ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"]
    access = yaml.safe_dump_all(objects("decide", "Namespace", *kinds))
    run_kubectl("apply", "--validate=false", "-f", "-", plane=plane, stdin=access)
    return _token(plane, NAME, NAME)


def _token(plane, account, namespace):
    path = plane.path("ServiceAccount", f"{account}/token", namespace)
    return plane.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]


def free_lease(plane):
    """A killed scheduler leaves its Lease behind, and the next would wait for it."""
    if plane.get("Lease", NAME, NAME):
        plane.delete("Lease", NAME, NAME)


class Replica:
    """One pod's command lines and files. Its address, ports, paths and credentials are local.

    `source` is an overlay's name, or a Deployment that is installed on the plane. The extender
    may reach the API server at another `server` address, such as a proxy's.
    """

    without_flag = ()

    def __init__(self, plane, source, *, server=None):
        self.plane = plane
        self.ports = {port: free_port() for port in (VERBS_PORT, PROBES_PORT, SCHEDULER_PORT)}
        self.directory = plane.directory / f"replica-{self.ports[VERBS_PORT]}"
        if isinstance(source, str):
            (deployment,) = objects(source, "Deployment")
            config_maps, token = objects(source, "ConfigMap"), account_token(plane)
        else:
            deployment, namespace = source, source["metadata"]["namespace"]
            config_maps = plane.list("ConfigMap", namespace)
            account = source["spec"]["template"]["spec"]["serviceAccountName"]
            token = _token(plane, account, namespace)
        self.namespace = deployment["metadata"]["namespace"]
        self._scheduler_kubeconfig = plane.kubeconfig_for(token=token)
        self._extender_kubeconfig = plane.kubeconfig_for(server, token)
        spec = deployment["spec"]["template"]["spec"]
        self.containers = {
            c["name"]: c for c in spec.get("initContainers", []) + spec["containers"]
        }
        self._mount(spec["volumes"], config_maps)
        self.release = re.search(r":v(1\.\d+)", self.containers["kube-scheduler"]["image"])[1]
        self.scheduler_name = NAME
        self._config_file = self.directory / "etc/kube-scheduler/config.yaml"
        if self._config_file.exists():
            self.configure(yaml.safe_load(self._config_file.read_text()))

    def configure(self, config):
        """Give the scheduler another configuration than the overlay's."""
        self.config = config
        self.scheduler_name = config["profiles"][0]["schedulerName"]
        config.setdefault("clientConnection", {})["kubeconfig"] = str(self._scheduler_kubeconfig)
        self._config_file.write_bytes(orjson.dumps(config))
        extender = self.containers["extender"]
        named = f"--scheduler-name={self.scheduler_name}"
        extender["args"] = [re.sub(r"^--scheduler-name=.*", named, a) for a in extender["args"]]
        if config["apiVersion"].endswith("v1beta2"):  # The extender cannot read its plugins.
            extender["args"] = [a for a in extender["args"] if not a.startswith("--policy=")]

    def extender_arguments(self):
        """Those after `serve`."""
        command, *arguments = self._arguments("extender")
        assert command == "serve"
        return [*arguments, "--kubeconfig", self._extender_kubeconfig]

    def scheduler_command(self):
        (program,) = self.containers["kube-scheduler"]["command"]
        # In a pod, each of these is the service account by default.
        uses = ("kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig")
        credentials = [f"--{use}={self._scheduler_kubeconfig}" for use in uses]
        flags = self._arguments("kube-scheduler")
        flags = [flag for flag in flags if not flag.startswith(self.without_flag)]
        return [binary(self.release, program), *flags, *credentials]

    def _arguments(self, name):
        container = self.containers[name]
        fields = {"status.podIP": "127.0.0.1", "metadata.namespace": self.namespace}
        variables = {
            f"$({variable['name']})": fields[variable["valueFrom"]["fieldRef"]["fieldPath"]]
            for variable in container["env"]
        } | {"$$": "$"}
        return [
            re.sub(r"\$\$|\$\(\w+\)", lambda found: variables[found[0]], self._localise(argument))
            for argument in container["args"]
        ]

    def _localise(self, text):
        ports = "|".join(map(str, self.ports))
        text = re.sub(rf"\b({ports})\b", lambda port: str(self.ports[int(port[0])]), text)
        return text.replace("=/etc/", f"={self.directory}/etc/")

    def _mount(self, volumes, config_maps):
        files = {each["metadata"]["name"]: each["data"] for each in config_maps}
        sources = {volume["name"]: files[volume["configMap"]["name"]] for volume in volumes}
        for container in self.containers.values():
            for mount in container.get("volumeMounts", []):
                folder = self.directory / mount["mountPath"].lstrip("/")
                folder.mkdir(parents=True, exist_ok=True)
                for name, text in sources[mount["name"]].items():
                    (folder / name).write_text(self._localise(text))
