"""A cluster on a bad day, served by a real process: for the browser's tests and the screenshot."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from tests import builders as b
from tests.cli.asking import save
from tests.live.extender import Extender
from tests.live.process import wait_for

GPU = "nvidia.com/gpu"
DOWN = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
UNREACHABLE = [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]
PLUGIN = """
from extender import outside_data, predicate

@outside_data(every=30, max_age=300)
def spot_prices():
    return {}

@predicate("NotInZoneA", enforce=False)
def not_in_zone_a(pod, node):
    if node.labels["topology.kubernetes.io/zone"] == "eu-west-1a":
        return "the zone was being emptied"
"""
PATHS = [
    *("/", "/pending", "/nodes?page=2", "/decisions", "/rules", "/docs", "/?q=gpu"),
    *("/nodes/shared-gpu-0", "/nodes/node-c01", "/pods/shop/cache-0", "/pods/ml/train-llm-0"),
    *("/pods/shop/checkout-0?afresh=1", "/pods/ml/inference-0", "/pods/ml/sweep-gpu-1-1"),
]


def nodes():
    made = []
    for letter in "abc":
        zone = f"eu-west-1{letter}"
        for number in range(40):
            is_down = letter == "c" and number < 3
            state = {"status": DOWN, "taints": UNREACHABLE} if is_down else {}
            made.append(b.node(f"node-{letter}{number:02}", 16, "64Gi", zone=zone, **state))
    gpus = [b.node(f"gpu-{n}", 64, "512Gi", zone="eu-west-1a", extra={GPU: "8"}) for n in range(2)]
    shared = {"aliyun.com/gpu-mem": "32", "aliyun.com/gpu-count": "2"}
    return [
        *made,
        *gpus,
        b.node("shared-gpu-0", 32, "128Gi", zone="eu-west-1b", extra=shared),
        b.node("highmem-7", 32, "1Ti", zone="eu-west-1b", unschedulable=True),
    ]


def replicas(kind, name, count, minutes, *, annotations=None, **options):
    created = f"{datetime.now(UTC) - timedelta(minutes=minutes):%Y-%m-%dT%H:%M:%SZ}"
    group = "batch" if kind == "Job" else "apps"
    owner = {"apiVersion": f"{group}/v1", "kind": kind, "name": name, "uid": name}
    meta = {"creationTimestamp": created, "ownerReferences": [owner | {"controller": True}]}
    meta["annotations"] = annotations or {}
    return [
        b.pod(f"{name}-{n}", meta=meta | {"uid": f"uid-{name}-{n}"}, **options)
        for n in range(count)
    ]


def running():
    pods = []
    for letter, most in (("a", 9), ("b", 13), ("c", 16)):
        for number in range(3, 40):
            node, count = f"node-{letter}{number:02}", most - number % 5
            shape = {"cpu": 1, "memory": "3Gi", "on": node, "namespace": "shop", "priority": 1000}
            pods += replicas("ReplicaSet", f"api-{letter}{number}", count, 4000, **shape)
    for node, priority in (("gpu-0", 1000), ("gpu-1", 0)):
        shape = {"cpu": 8, "extra": {GPU: 4}, "on": node, "namespace": "ml", "priority": priority}
        pods += replicas("Job", f"sweep-{node}", 2, 300, **shape)
    return pods


def arriving():
    gang = {"kube-extender.io/min-members": "8"}
    gpus = {"cpu": 4, "extra": {GPU: 4}, "namespace": "ml"}
    shop = {"namespace": "shop", "priority": 1000}
    return [
        *replicas("ReplicaSet", "checkout", 4, 1, cpu=2, memory="4Gi", **shop),
        *replicas("Job", "embed", 1, 1, extra={"aliyun.com/gpu-mem": 6}, namespace="ml"),
        *replicas("Job", "inference", 1, 1, priority=900, **gpus),
        *replicas("StatefulSet", "orders-db", 1, 42, cpu=4, volumes=b.mounts("orders"), **shop),
        *replicas("StatefulSet", "cache", 3, 17, cpu=2, memory="600Gi", **shop),
        *replicas("Job", "train-llm", 6, 9, annotations=gang, **gpus),
    ]


def gated():
    gates = [{"name": "kueue.x-k8s.io/admission"}]
    return replicas("Job", "reindex", 120, 5, cpu=1, namespace="search", schedulingGates=gates)


@contextmanager
def serving(directory):
    every_node, pending = nodes(), arriving()
    snapshot = save(directory / "cluster.json", [*every_node, *running(), *pending, *gated()])
    (plugin := directory / "zones.py").write_text(PLUGIN)
    names = [node["metadata"]["name"] for node in every_node]
    arguments = ["--snapshot", snapshot, "--plugin", plugin]
    with Extender(directory, *arguments) as extender:

        def schedule(pod):
            for node in extender.filter(pod, names, "/decide")["NodeNames"]:
                assert extender.bind(pod, node, "/decide") == ""
                return True
            return False

        for pod in pending:
            if pod["metadata"]["name"] == "inference-0":  # It has to preempt first.
                wait_for(lambda pod=pod: schedule(pod), interval=0.1)
            else:
                schedule(pod)
        yield extender
