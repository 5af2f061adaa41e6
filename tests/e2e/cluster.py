"""A cluster of one real node, in a sandbox. kubeadm makes its keys and its default scheduler."""

import shutil
import tomllib

import orjson

from tests.e2e import images
from tests.live.binaries import binary, helm, kubectl
from tests.live.process import wait_for

VERSION = tomllib.loads((images.ROOT / "pyproject.toml").read_text())["project"]["version"]
NODE_ADDRESS = "192.0.2.1"
# There is no kube-proxy, so the API server listens on the address of its own Service.
API_ADDRESS = "10.96.0.1"
PKI = "/etc/kubernetes/pki"

CONTAINERD = f"""
version = 2
disabled_plugins = ["io.containerd.monitor.v1.cgroups", "io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{images.PAUSE}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
containerd.snapshotter = "native"
cni.bin_dir = "/usr/lib/cni"
"""
BRIDGE = {
    "type": "bridge",
    "isDefaultGateway": True,
    "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"},
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "staticPodPath": "/etc/kubernetes/manifests",
    "authentication": {"x509": {"clientCAFile": f"{PKI}/ca.crt"}},
    "authorization": {"mode": "AlwaysAllow"},
    # The rest is for a kubelet that is not the machine's root.
    "featureGates": {"KubeletInUserNamespace": True},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
}
KUBEADM = f"""
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {{advertiseAddress: {API_ADDRESS}, bindPort: 443}}
nodeRegistration: {{criSocket: "unix:///run/containerd/containerd.sock"}}
patches: {{directory: /etc/kubernetes/patches}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
"""
API_SERVER = [
    "kube-apiserver",
    f"--bind-address={API_ADDRESS}",
    f"--advertise-address={API_ADDRESS}",
    "--secure-port=443",
    "--etcd-servers=http://127.0.0.1:2379",
    "--service-cluster-ip-range=10.96.0.0/16",
    "--authorization-mode=Node,RBAC",
    "--kubelet-preferred-address-types=InternalIP",
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    "--service-account-issuer=https://kubernetes.default.svc",
    f"--service-account-key-file={PKI}/sa.pub",
    f"--service-account-signing-key-file={PKI}/sa.key",
    f"--client-ca-file={PKI}/ca.crt",
    f"--tls-cert-file={PKI}/apiserver.crt",
    f"--tls-private-key-file={PKI}/apiserver.key",
    f"--kubelet-client-certificate={PKI}/apiserver-kubelet-client.crt",
    f"--kubelet-client-key={PKI}/apiserver-kubelet-client.key",
]
CONTROLLERS = [
    "kube-controller-manager",
    "--kubeconfig=/etc/kubernetes/super-admin.conf",
    "--controllers=deployment,replicaset,serviceaccount,root-ca-cert-publisher,nodelifecycle,"
    "garbagecollector",
    f"--root-ca-file={PKI}/ca.crt",
    "--leader-elect=false",
    "--secure-port=0",
]


class Cluster:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self._stage()
        sandbox.shell(f"for ip in {NODE_ADDRESS} {API_ADDRESS}; do ip address add $ip dev lo; done")
        self._start_runtime()
        images.build_and_load(sandbox, VERSION)
        self._start_control_plane()
        self._start_kubelet()

    def _stage(self):
        names = ("etcd", "kube-apiserver", "kube-controller-manager", "kubelet", "kubeadm")
        for program in (*(binary("1.34", name) for name in names), kubectl(), helm()):
            shutil.copy(program, self.sandbox.folder / "bin")
        images.fetch_ingredients(self.sandbox.folder)
        self.sandbox.hand_over()

    def _start_runtime(self):
        network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [BRIDGE]}
        self.sandbox.write("/etc/cni/net.d/pods.conflist", orjson.dumps(network).decode())
        self.sandbox.write("/etc/containerd/config.toml", CONTAINERD)
        self.sandbox.start("containerd")
        self._wait_until_it_works("ctr", "version")

    def _start_control_plane(self):
        self.sandbox.write("kubeadm.yaml", KUBEADM)
        self.sandbox.run("mkdir", "-p", "/etc/kubernetes/patches")
        for phase in ("certs all", "kubeconfig all", "control-plane scheduler"):
            self.kubeadm(*phase.split())
        self.sandbox.start("etcd", "--data-dir=/var/lib/etcd")
        self.start_api_server()
        self.sandbox.start(*CONTROLLERS)

    def _start_kubelet(self):
        self.sandbox.write("kubelet.json", orjson.dumps(KUBELET).decode())
        credentials = "--kubeconfig=/etc/kubernetes/kubelet.conf"
        self.sandbox.start(
            "kubelet", "--config=kubelet.json", credentials, f"--node-ip={NODE_ADDRESS}"
        )
        self._wait_until_it_works("kubectl", "wait", "--for=condition=Ready", "node/node")
        scheduler = ("--namespace=kube-system", "pod/kube-scheduler-node")
        self._wait_until_it_works("kubectl", "wait", "--for=condition=Ready", *scheduler)

    def _wait_until_it_works(self, *command):
        try:
            wait_for(lambda: self.sandbox.attempt(*command).returncode == 0, 120, interval=0.5)
        except TimeoutError:
            raise TimeoutError(f"waited for {command}:\n{self.report()}") from None

    def start_api_server(self):
        self._api_server = self.sandbox.start(*API_SERVER)
        self._wait_until_it_works("kubectl", "get", "--raw=/readyz")

    def kill_api_server(self):
        self.sandbox.kill(self._api_server)

    def kubeadm(self, *phase):
        self.sandbox.run("kubeadm", "init", "phase", *phase, "--config=kubeadm.yaml")

    def kubectl(self, *arguments, stdin=""):
        return self.sandbox.run("kubectl", *arguments, stdin=stdin)

    def get(self, *arguments):
        found = orjson.loads(self.kubectl("get", "--output=json", *arguments))
        return found.get("items", found)

    def create(self, *objects):
        document = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("create", "--validate=false", "-f", "-", stdin=orjson.dumps(document).decode())

    def kill_container(self, status):
        container = status["containerID"].removeprefix("containerd://")
        self.sandbox.run("ctr", "-n", "k8s.io", "tasks", "kill", "--signal=KILL", container)

    def report(self):
        """What a failed step needs to be understood."""
        script = """
            kubectl get pods -A -o wide
            kubectl get events -A --field-selector type=Warning | tail -n 20
            tail -n 8 logs/kubelet logs/containerd /var/log/pods/*kube-*/*/*.log | cut -c -400
        """
        done = self.sandbox.attempt("sh", "-c", script)
        return done.stdout + done.stderr
