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
from tests.plugins.cookbook import dataset, labelled_namespace, owned_by, workload, write_cookbook

DECISIONS = 400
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


def burst(count):
    """Jobs of WORKLOAD_SIZE pods, to which every rule applies, and the objects that they need."""
    objects, pods = [labelled_namespace("burst", env="prod")], []
    for number in range(count):
        index = number // WORKLOAD_SIZE
        if number % WORKLOAD_SIZE == 0:
            objects.append(job := workload("Job", f"job-{index}", WORKLOAD_SIZE, "burst"))
        # A team for every few pods keeps them within the zone quota.
        labels = {"licence": "cad", "team": f"t{number // 4}", "dataset": f"d{index % DATASETS}"}
        main = b.container(requests={"cpu": "100m"}, image="vendor.example.com/solver:3")
        fields = {"namespace": "burst", "labels": labels, "containers": [main]}
        pods.append(b.pod(f"worker-{number}", meta=owned_by(job), **fields))
    return objects, pods


def decision_times(ledger, plugins, pods):
    """CPU milliseconds. Each pod is placed, so the next decision finds a changed cluster."""
    policy = b.policy_of(registry=load_plugins(plugins))
    rng, names = random.Random(0), ledger.cluster.nodes.names(ledger.cluster.nodes.present)
    for watch in policy.watches:
        for number in range(DATASETS):
            watched_store(ledger, watch).put(dataset(f"d{number}", rng.sample(names, 20), "burst"))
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
    needed, raw_pods = burst(DECISIONS)
    ledger = b.ledger_of(*nodes, *needed)
    store = stores_for(ledger)["Pod"]
    for placed in cluster.placed_pods(size.pods, nodes):
        store.load(placed)
    gc.freeze()
    gc.enable()
    pods = list(map(parse_pod, raw_pods))
    with tempfile.TemporaryDirectory() as folder:
        files = write_cookbook(Path(folder), seats=DECISIONS)
        decision_times(ledger, [], pods)  # Fills the built-in rules' caches.
        base = decision_times(ledger, [], pods)
        print(f"{size.nodes:,} nodes in racks of {size.rack_size}, {size.pods:,} pods; ms of CPU")
        print(f"no user's rule: median {statistics.median(base):.2f}")
        for title, plugins in [*((file.stem, [file]) for file in files), ("all", files)]:
            times = decision_times(ledger, plugins, pods)
            median, mean = (f(times) - f(base) for f in (statistics.median, statistics.mean))
            print(f"{title} adds: median {median:.2f}, mean {mean:.2f}; slowest {max(times):.0f}")


if __name__ == "__main__":
    asyncio.run(main())
