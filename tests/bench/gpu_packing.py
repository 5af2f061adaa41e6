"""How much of the trace's GPU capacity the engine allocates, and how long a decision takes.

python -m tests.bench.gpu_packing TRACE_FOLDER [--seeds 10] [--mix trace] [--policy default descent]
"""

import argparse
import random
import statistics
import time
from collections import Counter

from extender import priority
from extender.engine.builtin import DEFAULT_PREDICATES
from extender.engine.pipeline import Engine
from extender.engine.spec import RuleChoice
from extender.gpu.cards import COUNT, MEMORY, PREFIX
from extender.model.frozen import FrozenMap
from extender.model.node import parse_node
from extender.model.pod import parse_pod
from extender.policy.plugins import load_plugins, register
from extender.rules.user.declarations import rules_among
from tests import builders as b
from tests.bench.alibaba import CARD, read_nodes, read_pods
from tests.bench.gradient_descent import placed_by_descent

OVERLOAD = 1.3
LARGEST_NODE = {"cpu": 128_000, MEMORY: 8 * CARD}
POLICIES = {
    "default": None,
    "packing-alone": [RuleChoice("SharedGpuPacking")],
    "best-fit": ["BestFit"],
}
# The trace has pods with several cards, which the gpushare plugin could not serve.
PREDICATES = [*DEFAULT_PREDICATES, RuleChoice("SharedGpuFits", {"plugin": "custom"})]


def gpu_of(pod):
    return pod.requests.get(MEMORY, 0)


# Which pods to add more of, how to weigh a pod, and the share of the weight that they are to have.
MIXES = {
    "trace": (lambda pod: False, gpu_of, 0),
    "no-gpu": (lambda pod: not gpu_of(pod), lambda pod: 1, 0.25),
    "several-cards": (lambda pod: COUNT in pod.requests, gpu_of, 0.5),
    # The rule's constants were chosen without these, and without "resized".
    "no-gpu-40": (lambda pod: not gpu_of(pod), lambda pod: 1, 0.4),
    "several-cards-30": (lambda pod: COUNT in pod.requests, gpu_of, 0.3),
    "shares-80": (lambda pod: 0 < gpu_of(pod) < CARD, gpu_of, 0.8),
}


@priority("BestFit", reads=["requests"])
def best_fit(pod, node):
    """The node with the least CPU and GPU left, each as a share of the largest node's."""
    left = [
        (node.allocatable[name] - node.requested[name] - pod.requests.get(name, 0)) / largest
        for name, largest in LARGEST_NODE.items()
    ]
    return int(100 * (1 - sum(left) / len(left)))


def mixed(pods, mix, chance):
    """The trace's pods, and copies of one kind of them until that kind has its share."""
    is_favoured, weight, share = MIXES[mix]
    pods, favoured = list(pods), list(filter(is_favoured, pods))
    part, whole = sum(map(weight, favoured)), sum(map(weight, pods))
    while part < share * whole:
        pods.append(chance.choice(favoured))
        part, whole = part + weight(pods[-1]), whole + weight(pods[-1])
    return pods


def resized(pods, chance):
    """The trace's pods, with each size of share replaced by a random one, for gaps of new sizes."""
    shares = sorted({gpu_of(pod) for pod in pods if 0 < gpu_of(pod) < CARD})
    sizes = {share: chance.randrange(50, CARD, 10) for share in shares}
    return [asking(pod, sizes[gpu_of(pod)]) if gpu_of(pod) in sizes else pod for pod in pods]


def asking(pod, share):
    demand = pod.spec.demand._replace(requests=FrozenMap({**pod.requests, MEMORY: share}))
    return pod._replace(spec=pod.spec._replace(demand=demand))


def workload(pods, mix, capacity, seed):
    """The pods shuffled, then more drawn at random, until they ask for 130% of the GPUs."""
    chance = random.Random(seed)
    pods = resized(pods, chance) if mix == "resized" else mixed(pods, mix, chance)
    shuffled, queue, asked = chance.sample(pods, len(pods)), [], 0
    while asked < OVERLOAD * capacity:
        pod = shuffled[len(queue)] if len(queue) < len(pods) else chance.choice(pods)
        queue.append(pod._replace(uid=str(len(queue))))
        asked += gpu_of(pod)
    return queue


def placed_by_engine(nodes, queue, policy):
    """For each pod in turn, whether it found a node."""
    registry = load_plugins()
    if policy == "best-fit":
        register(rules_among([best_fit]), registry)
    cluster = b.ledger_of(*nodes).cluster
    engine = Engine(cluster, b.policy_of(PREDICATES, POLICIES[policy], registry))
    for pod in queue:
        yield bool(b.place(engine, pod))
    assert allocated(cluster) == sum(map(gpu_of, cluster.pods.values()))


def pack(nodes, pods, policy, mix, seed):
    """The share allocated once 100% has been asked for, that at the end, and decisions' times."""
    parsed = list(map(parse_node, nodes))
    capacity = sum(node.allocatable[MEMORY] for node in parsed)
    queue = workload(pods, mix, capacity, seed)
    if policy == "descent":
        outcomes = placed_by_descent(parsed, queue)
    else:
        outcomes = placed_by_engine(nodes, queue, policy)
    asked = given = when_full = 0
    seconds, started = [], time.process_time()
    for pod, placed in zip(queue, outcomes, strict=True):
        if placed and gpu_of(pod):
            seconds.append(time.process_time() - started)
        asked, given = asked + gpu_of(pod), given + placed * gpu_of(pod)
        when_full = given if asked <= capacity else when_full
        started = time.process_time()
    return when_full / capacity, given / capacity, seconds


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
    parser.add_argument("--policy", nargs="+", choices=[*POLICIES, "descent"], default=["default"])
    parser.add_argument("--mix", choices=[*MIXES, "resized"], default="trace")
    options = parser.parse_args()
    nodes, pods = read_nodes(options.folder), list(map(parse_pod, read_pods(options.folder)))
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for policy in options.policy:
        runs = [pack(nodes, pods, policy, options.mix, seed) for seed in seeds]
        when_full, shares, decisions = zip(*runs, strict=True)
        times = [1000 * seconds for run in decisions for seconds in run]
        cuts = statistics.quantiles(times, n=100)
        print(
            f"{policy}: {statistics.mean(shares):.2%} allocated "
            f"({min(shares):.2%} to {max(shares):.2%}), "
            f"{statistics.mean(when_full):.2%} when 100% had been asked for; CPU ms a decision: "
            f"mean {statistics.mean(times):.2f}, median {cuts[49]:.2f}, p99 {cuts[98]:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
