"""The bursts that are timed, and a check of their placements that does not use the engine."""

from collections import Counter
from dataclasses import dataclass, field

from extender.model.quantity import parse_quantity
from tests import builders as b
from tests.bench import cluster

BURST_LABEL = "burst"
STUCK_PODS = 200
CHURN_EVENTS_PER_SECOND = 200


@dataclass
class Workload:
    title: str
    pods: list
    objects: list = field(default_factory=list)
    stuck: list = field(default_factory=list)
    churn: bool = False


def workloads(count):
    def replicas(app, *, unique=False, requests=lambda n: ("100m", "256Mi"), **spec):
        pods = []
        for number in range(count):
            name = f"burst-{app}-{number:05}"
            labels = {"app": app, BURST_LABEL: "yes"}
            labels |= {"statefulset.kubernetes.io/pod-name": name} if unique else {}
            pods.append(cluster.replica_of(name, 7, labels, *requests(number), **spec))
        return pods

    def spread_out(app, **options):
        return replicas(
            app,
            topologySpreadConstraints=[b.spread({"app": app})],
            affinity=b.rather("podAntiAffinity", 100, b.term({"app": app})),
            **options,
        )

    stuck = [cluster.replica_of(f"stuck-{n:05}", 7, {}, "500", "1Gi") for n in range(STUCK_PODS)]
    return {
        "plain": Workload("no constraints", replicas("plain")),
        "service": Workload(
            "selected by a Service", replicas("served"), [b.service("served", {"app": "served"})]
        ),
        "anti-affinity": Workload(
            "required anti-affinity",
            replicas("solo", affinity=b.away_from(b.term({"app": "solo"}))),
        ),
        "spread": Workload("zone spread, preferred anti-affinity", spread_out("spread")),
        "shapes": Workload(
            "spread, every pod a new shape",
            spread_out("shapes", requests=lambda n: (f"{100 + n}m", f"{256 + n}Mi")),
        ),
        "unique-labels": Workload("spread, unique labels", spread_out("unique", unique=True)),
        "stuck": Workload("spread, 200 stuck pods", spread_out("beside"), stuck=stuck),
        "churn": Workload("spread, 200 pod events/s", spread_out("amid"), churn=True),
    }


def requests_of(pod):
    requests = pod["spec"]["containers"][0]["resources"].get("requests", {})
    return Counter(
        {name: parse_quantity(amount) for name, amount in requests.items()} | {"pods": 10**9}
    )


def broken_constraints(nodes, used, bound):
    """`used` is what each node held before. All the pods in `bound` are of one workload."""
    by_name = {node["metadata"]["name"]: node for node in nodes}
    added = {}
    for pod in bound:
        added.setdefault(pod["spec"]["nodeName"], Counter()).update(requests_of(pod))
    for name, amounts in added.items():
        node = by_name[name]
        if node["spec"].get("taints"):
            yield f"{name} is tainted"
        for resource, amount in amounts.items():
            allocatable = parse_quantity(node["status"]["allocatable"].get(resource, 0))
            if amount and used.get(name, Counter())[resource] + amount > allocatable:
                yield f"{name} is overbooked on {resource}"
    spec = bound[0]["spec"]
    if b.REQUIRED in spec.get("affinity", {}).get("podAntiAffinity", {}) and len(added) < len(
        bound
    ):
        yield "two anti-affine pods share a node"
    if "topologySpreadConstraints" in spec:
        zones = Counter(by_name[p["spec"]["nodeName"]]["metadata"]["labels"][b.ZONE] for p in bound)
        if max(zones.values()) - min(zones[zone] for zone in cluster.ZONES) > 1:
            yield f"the zones are skewed: {dict(zones)}"
