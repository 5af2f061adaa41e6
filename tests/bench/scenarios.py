"""The clusters that the throughput benchmark loads, and what it runs on each."""

from collections.abc import Iterable
from dataclasses import dataclass

from tests.bench import alibaba, cluster
from tests.bench.workloads import BURST_LABEL, Workload, workloads

HEADLINE = "5000/50000"
EVERY = tuple(workloads(0))
REPLICAS = ("plain", "service", "anti-affinity", "spread")
# Each size's workloads and rounds.
PLANS = {
    HEADLINE: (EVERY, 2),
    "5000/150000": (("plain", "spread"), 2),
    "500/5000": (REPLICAS, 3),
    "5000/50000/no-affinity": (("plain",), 3),
}


@dataclass
class Scenario:
    title: str
    size: str
    nodes: list
    pods: Iterable
    pod_count: int
    workloads: dict
    rounds: int
    serve_options: tuple = ()


def generated(size, burst, names=None, rounds=None):
    counts = size.removesuffix("/no-affinity")
    node_count, pod_count = map(int, counts.split("/"))
    usual_names, usual_rounds = PLANS.get(size, (EVERY, 2))
    nodes = cluster.nodes(node_count)
    pods = cluster.placed_pods(pod_count, nodes, affinity=counts == size)
    # Each anti-affine pod needs an untainted node of its own.
    known = workloads(min(burst, node_count * 9 // 10))
    title = f"{node_count:,} nodes, {pod_count:,} pods" + (
        "" if counts == size else ", no affinity"
    )
    chosen = {name: known[name] for name in names or usual_names}
    return Scenario(title, size, nodes, pods, pod_count, chosen, rounds or usual_rounds)


def traced(folder, burst, rounds=None):
    pods = alibaba.read_pods(folder)[:burst]
    for number, pod in enumerate(pods):
        pod["metadata"] |= {"name": f"burst-trace-{number:05}", "labels": {BURST_LABEL: "yes"}}
    chosen = {"trace": Workload("the trace's first pods", pods)}
    # Some of its pods ask for several cards, which the default device plugin cannot serve.
    options = ("--set", "SharedGpuFits.plugin=custom")
    nodes = alibaba.read_nodes(folder)
    return Scenario("Alibaba trace", "", nodes, [], 0, chosen, rounds or 3, options)
