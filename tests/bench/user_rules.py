"""What a user's rule on labels adds to a decision, with and without the cache.

python -m tests.bench.user_rules [--nodes 5000]
"""

import argparse
import statistics
import time

from extender import predicate, priority
from extender.engine.pipeline import Engine
from extender.engine.registry import Registry
from extender.model.pod import parse_pod
from extender.policy.plugins import register, rules_among
from tests import builders as b

DECISIONS = 500


def same_team(pod, node):
    if node.labels.get("team") != pod.labels.get("team"):
        return "node(s) belonged to another team"
    return None


def own_team(pod, node):
    return 100 if node.labels.get("team") == pod.labels.get("team") else 0


predicate("UncachedPredicate")(same_team)
predicate("CachedPredicate", reads=["labels[team]"])(same_team)
priority("UncachedPriority")(own_team)
priority("CachedPriority", reads=["labels[team]"])(own_team)


def decision_times(nodes, predicates, priorities):
    """CPU milliseconds. Each pod is reserved, so the next decision finds a changed node."""
    registry = Registry()
    register(rules_among([same_team, own_team]), registry)
    ledger = b.ledger_of(*nodes)
    policy = b.policy_of(["GeneralPredicates", *predicates], priorities, registry)
    engine = Engine(ledger.cluster, policy)
    times = []
    for number in range(DECISIONS):
        labels = {"team": f"t{number % 4}", "ordinal": str(number)}
        pod = parse_pod(b.pod(f"p{number}", cpu="100m", labels=labels))
        started = time.process_time()
        b.place(engine, pod)
        times.append(1000 * (time.process_time() - started))
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    nodes = [
        b.node(f"n{n}", labels={"team": f"t{n % 4}"}) for n in range(parser.parse_args().nodes)
    ]
    base = decision_times(nodes, [], [])
    print(f"no user's rule: median {statistics.median(base):.3f} ms of CPU a decision")
    for name in ("UncachedPredicate", "CachedPredicate", "UncachedPriority", "CachedPriority"):
        rules = ([name], []) if name.endswith("Predicate") else ([], [name])
        times = decision_times(nodes, *rules)
        median, mean = (f(times) - f(base) for f in (statistics.median, statistics.mean))
        print(f"{name} adds: median {median:.3f} ms, mean {mean:.3f} ms, first {times[0]:.0f} ms")


if __name__ == "__main__":
    main()
