"""Choosing victims on a full cluster: kube-scheduler's time and ours, each by its own metrics."""

import argparse
import random
import time
from collections import Counter

from extender.model.quantity import parse_quantity
from tests import builders as b
from tests.bench import cluster
from tests.bench.contenders import running, total
from tests.bench.stage import staged
from tests.live import scheduler
from tests.live.extender import node_of

PRIORITIES = (10, 100, 1000)
URGENT = 10_000
# Each contender's histogram of the time to choose victims, and the words that pick its series.
SERIES = {
    "stock": ("scheduler_framework_extension_point_duration_seconds", "PostFilter", "Success"),
    "decide": ("extender_phase_duration_seconds", "preempt"),
}


def full_cluster(node_count, pod_count, budget_count):
    """Apps of three priorities, some under a budget, on nodes with no cpu to spare."""
    rng, nodes = random.Random(0), cluster.nodes(node_count)
    pods = list(cluster.placed_pods(pod_count, nodes))
    priorities, namespaces, used = {}, {}, Counter()
    for pod in pods:
        app = pod["metadata"]["labels"]["app"]
        namespaces[app] = pod["metadata"]["namespace"]
        pod["spec"]["priorityClassName"] = f"p{priorities.setdefault(app, rng.choice(PRIORITIES))}"
        cpu = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]
        used[pod["spec"]["nodeName"]] += parse_quantity(cpu)
    for node in nodes:
        node["status"]["allocatable"]["cpu"] = f"{used[node['metadata']['name']]}n"
    budgets = [b.budget(app, {"app": app}) for app in list(priorities)[:budget_count]]
    for budget in budgets:
        budget["metadata"]["namespace"] = namespaces[budget["metadata"]["name"]]
    return nodes, pods, [*map(b.priority_class, (*PRIORITIES, URGENT)), *budgets]


def samples(run, name):
    if name == "stock":
        return run.scheduler.metrics()
    return scheduler.samples(run.extender.http.get("/metrics").text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="5000/50000", metavar="NODES/PODS")
    parser.add_argument("--preemptors", type=int, default=30)
    parser.add_argument("--budgets", type=int, default=0, help="apps that allow no disruption")
    arguments = parser.parse_args()
    node_count, pod_count = map(int, arguments.size.split("/"))
    nodes, pods, objects = full_cluster(node_count, pod_count, arguments.budgets)
    with staged(nodes, pods, pod_count, objects) as stage:
        del pods
        for name, (metric, *words) in SERIES.items():
            with running(stage.plane, name) as run:
                for first_cpu in (200, 1000):
                    stage.rest(run.scheduler, run.extender)
                    before = samples(run, name)
                    for number in range(arguments.preemptors):
                        cpu, pod = f"{first_cpu + number}m", f"urgent-{name}-{first_cpu}-{number}"
                        stage.plane.create(b.pod(pod, cpu, priorityClassName=f"p{URGENT}"))
                        # Or the next pod might fit in what this one's victims left over.
                        cordon = {"spec": {"unschedulable": True}}
                        stage.plane.patch("Node", node_of(stage.plane, pod), cordon)
                        time.sleep(0.3)
                    after = samples(run, name)
                    seconds, count = (
                        total(after, f"{metric}_{part}", *words)
                        - total(before, f"{metric}_{part}", *words)
                        for part in ("sum", "count")
                    )
                    mean = 1000 * seconds / count
                    print(f"{name}, about {first_cpu}m: {mean:.1f} ms, mean of {count:.0f}")


if __name__ == "__main__":
    main()
