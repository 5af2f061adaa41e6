"""How much of the trace's GPU capacity the engine allocates, and how long a decision takes.

python -m tests.bench.gpu_packing TRACE_FOLDER [--seeds 10] [--policy default best-fit]
"""

import argparse
import random
import statistics
import time
from collections import Counter

from extender import priority
from extender.engine.pipeline import Engine
from extender.engine.spec import RuleChoice
from extender.gpu.cards import COUNT, MEMORY, PREFIX
from extender.model.pod import parse_pod
from extender.policy.plugins import load_plugins, register, rules_among
from tests import builders as b
from tests.bench.alibaba import CARD, read_nodes, read_pods

OVERLOAD = 1.3
LARGEST_NODE = {"cpu": 128_000, MEMORY: 8 * CARD}
POLICIES = {
    "default": None,
    "packing-alone": [RuleChoice("SharedGpuPacking")],
    "best-fit": ["BestFit"],
}


@priority("BestFit", reads=["requests"])
def best_fit(pod, node):
    """The node with the least CPU and GPU left, each as a share of the largest node's."""
    left = [
        (node.allocatable[name] - node.requested[name] - pod.requests.get(name, 0)) / largest
        for name, largest in LARGEST_NODE.items()
    ]
    return int(100 * (1 - sum(left) / len(left)))


def workload(pods, capacity, seed):
    """The pods shuffled, then more drawn at random until they ask for 130% of the GPUs."""
    chance = random.Random(seed)
    queue = chance.sample(pods, len(pods))
    asked = sum(pod.requests.get(MEMORY, 0) for pod in queue)
    while asked < OVERLOAD * capacity:
        queue.append(chance.choice(pods)._replace(uid=f"extra-{len(queue)}"))
        asked += queue[-1].requests.get(MEMORY, 0)
    return queue


def pack(nodes, pods, policy, seed):
    """The share allocated, and the CPU seconds of each decision that placed a GPU pod."""
    registry = load_plugins()
    if policy == "best-fit":
        register(rules_among([best_fit]), registry)
    ledger = b.ledger_of(*nodes)
    cluster = ledger.cluster
    engine = Engine(cluster, b.policy_of(priorities=POLICIES[policy], registry=registry))
    capacity = sum(state.allocatable[MEMORY] for state in cluster.nodes.slots)
    seconds = []
    for pod in workload(pods, capacity, seed):
        started = time.process_time()
        if b.place(engine, pod) and MEMORY in pod.requests:
            seconds.append(time.process_time() - started)
    return allocated(cluster) / capacity, seconds


def allocated(cluster):
    """Add up the cards from the annotations, without the rule's help, and check every one."""
    used = Counter()
    for pod in cluster.pods.values():
        if MEMORY in pod.requests:
            cards = pod.annotations[f"{PREFIX}IDX"].split(",")
            assert len(cards) == pod.requests.get(COUNT, 1)
            for card in map(int, cards):
                assert card < cluster.nodes.get(pod.node_name).allocatable[COUNT]
                used[pod.node_name, card] += pod.requests[MEMORY] // len(cards)
    assert max(used.values()) <= CARD
    return used.total()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--policy", nargs="+", choices=POLICIES, default=["default", "best-fit"])
    options = parser.parse_args()
    nodes, pods = read_nodes(options.folder), list(map(parse_pod, read_pods(options.folder)))
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for policy in options.policy:
        runs = [pack(nodes, pods, policy, seed) for seed in seeds]
        shares = [share for share, _ in runs]
        times = [1000 * seconds for _, decisions in runs for seconds in decisions]
        cuts = statistics.quantiles(times, n=100)
        print(
            f"{policy}: {statistics.mean(shares):.2%} allocated "
            f"({min(shares):.2%} to {max(shares):.2%}); CPU ms a decision: "
            f"mean {statistics.mean(times):.2f}, median {cuts[49]:.2f}, p99 {cuts[98]:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
