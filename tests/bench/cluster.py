"""A large, seeded cluster whose objects are as varied and as big as real ones."""

import random

from tests import builders as b

ZONES = ("zone-a", "zone-b", "zone-c")
MACHINES = ((16, 64), (32, 128), (32, 256), (64, 256), (48, 96))  # cores, GiB
REQUESTS = [
    (cpu, memory)
    for cpu in ("50m", "100m", "200m", "250m", "500m")
    for memory in ("128Mi", "256Mi", "512Mi", "1Gi", "2Gi")
]
REPLICAS = 25
# One for each team. Bursts go to the first.
NAMESPACES = ("default", *(f"team-{team}" for team in range(1, 30)))
STARTED = "2026-01-01T00:00:00Z"


def nodes(count, seed=0):
    """Mixed sizes over three zones. One in fifty is tainted."""
    rng = random.Random(seed)
    made = []
    for number in range(count):
        cores, gibibytes = rng.choice(MACHINES)
        labels = {
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            "node.kubernetes.io/instance-type": f"c{cores}-m{gibibytes}",
            "topology.kubernetes.io/region": "region-1",
            "pool": f"pool-{number % 20}",
        }
        images = [
            {"names": [image(app)], "sizeBytes": (50 + app) * 2**20}
            for app in rng.sample(range(200), 10)
        ]
        taints = [{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]
        made.append(
            b.node(
                f"node-{number:05}.region-1.internal",
                cores,
                f"{gibibytes}Gi",
                zone=ZONES[number % len(ZONES)],
                labels=labels,
                extra={"ephemeral-storage": "200Gi"},
                status={"images": images},
                taints=taints if number % 50 == 49 else [],
            )
        )
    return made


def placed_pods(count, nodes, *, affinity=True, seed=0):
    """Running pods, in apps of 25 replicas. With `affinity`, half have affinity terms."""
    rng = random.Random(seed)
    names = [node["metadata"]["name"] for node in nodes]
    for first in range(0, count, REPLICAS):
        app = first // REPLICAS
        labels = {"app": f"app-{app}"}
        spec = {}
        if affinity and app % 4 == 0:
            spec["affinity"] = b.away_from(b.term(labels))
        elif affinity and app % 4 == 2:
            spec["affinity"] = b.rather("podAntiAffinity", 100, b.term(labels))
        team = app % len(NAMESPACES)
        labels = labels | {"team": f"team-{team}", "pod-template-hash": f"{app * 7919:010x}"}
        spec["namespace"] = NAMESPACES[team]
        requests = rng.choice(REQUESTS)
        for replica, node in enumerate(rng.sample(names, min(REPLICAS, count - first, len(names)))):
            name = f"app-{app}-{labels['pod-template-hash']}-{replica:05}"
            yield running(replica_of(name, app, labels, *requests, **spec), node)


def image(app):
    return f"registry.example/team/app-{app % 200}:1.4.2"


def replica_of(name, app, labels, cpu, memory, **spec):
    """A pending pod with the environment, probes and volumes of a typical service."""
    probe = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10}
    container = b.container(
        requests={"cpu": cpu, "memory": memory},
        image=image(app),
        args=["--config=/etc/app/config.yaml", "--listen=:8080"],
        env=[{"name": f"SETTING_{n}", "value": f"https://service-{n}.internal"} for n in range(12)],
        ports=[{"name": "http", "containerPort": 8080}],
        readinessProbe=probe,
        livenessProbe=probe,
        volumeMounts=[
            {"name": "config", "mountPath": "/etc/app"},
            {"name": "scratch", "mountPath": "/tmp"},
            {"name": "token", "mountPath": "/var/run/secrets/app", "readOnly": True},
        ],
    )
    volumes = [
        {"name": "config", "configMap": {"name": f"app-{app}"}},
        {"name": "scratch", "emptyDir": {}},
        {"name": "token", "projected": {"sources": [{"configMap": {"name": "root-ca"}}]}},
    ]
    tolerations = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
        | {"tolerationSeconds": 300}
        for key in ("not-ready", "unreachable")
    ]
    meta = {"annotations": {"prometheus.io/scrape": "true", "checksum/config": f"{app:064x}"}}
    spec = {"containers": [container], "volumes": volumes, "tolerations": tolerations} | spec
    return b.pod(name, labels=labels, meta=meta, **spec)


def running(pod, node):
    """The pod on a node, with the status that a kubelet would report."""
    container = pod["spec"]["containers"][0]
    conditions = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")
    status = {
        "phase": "Running",
        "startTime": STARTED,
        "conditions": [
            {"type": name, "status": "True", "lastTransitionTime": STARTED}
            for name in (*conditions, "PodScheduled")
        ],
        "containerStatuses": [
            {
                "name": container["name"],
                "image": container["image"],
                "imageID": f"{container['image']}@sha256:{'5' * 64}",
                "containerID": f"containerd://{'7' * 64}",
                "ready": True,
                "started": True,
                "restartCount": 0,
                "state": {"running": {"startedAt": STARTED}},
                "resources": {"requests": container["resources"]["requests"]},
                "allocatedResources": container["resources"]["requests"],
            }
        ],
    }
    return pod | {"spec": pod["spec"] | {"nodeName": node}, "status": status}
