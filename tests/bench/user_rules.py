"""What each rule of the cookbook adds to a decision, for pods that it applies to.

python -m tests.bench.user_rules [--nodes 5000] [--pods 150000] [--rack-size 40]
"""

import argparse
import asyncio
import gc
import random
import statistics
import tempfile
import time
from pathlib import Path

from extender.engine.pipeline import Engine
from extender.feed.stores import stores_for
from extender.feed.watched_kinds import watched_store
from extender.model.pod import parse_pod
from extender.policy.plugins import load_plugins
from extender.telemetry.metrics import Metrics
from extender.telemetry.watchdog import Watchdog
from tests import builders as b
from tests.bench import cluster
from tests.bench.workloads import BURST_LABEL
from tests.plugins.cookbook import dataset, labelled_namespace, owned_by, workload, write_cookbook

DECISIONS = 400
TURNS = 3
WORKLOAD_SIZE = 20
DATASETS = 5


def dressed_nodes(count, rack_size):
    """The usual nodes, with the labels that the rules read."""
    nodes = cluster.nodes(count)
    for number, node in enumerate(nodes):
        node["metadata"]["labels"] |= {
            "capacity": "spot" if number % 2 else "on-demand",
            "env": "prod" if number % 5 else "test",
            "rack": f"rack-{number // rack_size}",
            "sandbox": "true" if number % 7 else "false",
        }
    return nodes


def jobs(pod_count):
    return [workload("Job", f"job-{n}", WORKLOAD_SIZE) for n in range(pod_count // WORKLOAD_SIZE)]


def workers(owners):
    """Pods to which every rule applies, once their namespace is labelled env=prod."""
    for number in range(len(owners) * WORKLOAD_SIZE):
        job = number // WORKLOAD_SIZE
        # A team for every few pods keeps them within the zone quota.
        labels = {"licence": "cad", "team": f"t{number // 4}", "dataset": f"d{job % DATASETS}"}
        main = b.container(requests={"cpu": "100m"}, image="vendor.example.com/solver:3")
        fields = {"labels": labels | {BURST_LABEL: "yes"}, "containers": [main]}
        yield b.pod(f"burst-worker-{number:05}", meta=owned_by(owners[job]), **fields)


def datasets(names):
    rng = random.Random(0)
    return [dataset(f"d{number}", rng.sample(names, 20)) for number in range(DATASETS)]


def decision_times(ledger, plugins, pods):
    """CPU milliseconds. Each pod is placed, so the next decision finds a changed cluster."""
    policy = b.policy_of(registry=load_plugins(plugins))
    rng, names = random.Random(0), ledger.cluster.nodes.names(ledger.cluster.nodes.present)
    for watch in policy.watches:
        for each in datasets(names):
            watched_store(ledger, watch).put(each)
    for data in policy.outside_data:
        data.set({name: rng.randrange(14_000) for name in names})
    engine, times = Engine(ledger.cluster, policy), []
    with Watchdog(Metrics().rules, budget=60).installed() as watchdog:
        watchdog.supervise(policy)
        for pod in pods:
            started = time.process_time()
            node = b.place(engine, pod)
            times.append(1000 * (time.process_time() - started))
            assert node, f"no node for {pod.name}"
    for pod in pods:
        ledger.cluster.set_pod(pod.uid, None)
    return times


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=150_000)
    parser.add_argument("--rack-size", type=int, default=40)
    size = parser.parse_args()
    gc.disable()
    nodes = dressed_nodes(size.nodes, size.rack_size)
    owners = jobs(DECISIONS)
    ledger = b.ledger_of(*nodes, *owners, labelled_namespace("default", env="prod"))
    store = stores_for(ledger)["Pod"]
    for placed in cluster.placed_pods(size.pods, nodes):
        store.load(placed)
    gc.freeze()
    gc.enable()
    pods = list(map(parse_pod, workers(owners)))
    with tempfile.TemporaryDirectory() as folder:
        files = write_cookbook(Path(folder), seats=DECISIONS)
        decision_times(ledger, [], pods)  # Fills the built-in rules' caches.
        print(f"{size.nodes:,} nodes in racks of {size.rack_size}, {size.pods:,} pods; ms of CPU")
        for title, plugins in [*((file.stem, [file]) for file in files), ("all", files)]:
            # In turns, and the quickest turn of each, since a shared machine's speed drifts.
            turns = [[decision_times(ledger, p, pods) for p in ([], plugins)] for _ in range(TURNS)]
            base, times = (min(runs, key=sum) for runs in zip(*turns, strict=True))
            median, mean = (f(times) - f(base) for f in (statistics.median, statistics.mean))
            added = f"adds {mean:.2f} to a mean of {statistics.mean(base):.2f}"
            print(f"{title} {added}; {median:.2f} to the median; slowest {max(times):.0f}")


if __name__ == "__main__":
    asyncio.run(main())
