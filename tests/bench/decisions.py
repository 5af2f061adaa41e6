"""How long one decision takes: in the engine, and over HTTP with every node's name offered."""

import argparse
import gc
import http.client
import random
import statistics
import tempfile
import time
from pathlib import Path

import orjson

from extender.engine.pipeline import Engine
from extender.model.pod import parse_pod
from tests import builders as b
from tests.bench import cluster
from tests.bench.workloads import workloads
from tests.live.extender import Extender

ROUNDS = 300


def unlike_any(number):
    """New requests, and new selectors that match the 25 placed pods of an app."""
    labels = {"app": f"app-{number}"}
    return cluster.replica_of(
        f"new-{number}",
        number,
        labels,
        f"{1001 + number}m",
        f"{1001 + number}Mi",
        topologySpreadConstraints=[b.spread(labels)],
        affinity=b.rather("podAntiAffinity", 100, b.term(labels)),
    )


def cases():
    known = workloads(ROUNDS)
    listed = {known[name].title: known[name].pods for name in ("plain", "spread")}
    return listed | {"unlike any seen before": [unlike_any(number) for number in range(ROUNDS)]}


def summary(seconds):
    cuts = statistics.quantiles(seconds, n=100)
    return f"median {cuts[49] * 1000:.2f} ms, p99 {cuts[98] * 1000:.2f} ms"


def time_engine(objects):
    ledger = b.ledger_of(*objects)
    engine = Engine(ledger.cluster, b.policy_of())
    gc.freeze()
    for title, pods in cases().items():
        seconds = []
        for pod in map(parse_pod, pods):
            started = time.perf_counter()
            b.place(engine, pod)
            seconds.append(time.perf_counter() - started)
        print(f"  engine, {title}: {summary(seconds)}")


def time_filter(port, pod, names):
    """Seconds for one decide filter, on a connection that stays open."""
    link = _links.setdefault(port, http.client.HTTPConnection("127.0.0.1", port))
    body = orjson.dumps({"Pod": pod, "Nodes": None, "NodeNames": names})
    started = time.perf_counter()
    link.request("POST", "/decide/filter", body, {"Content-Type": "application/json"})
    reply = orjson.loads(link.getresponse().read())
    seconds = time.perf_counter() - started
    if len(reply["NodeNames"]) != 1:
        raise AssertionError(f"no node was chosen: {reply['Error']}")
    return seconds


_links = {}


def time_http(objects, names):
    with tempfile.TemporaryDirectory() as folder:
        snapshot = Path(folder, "snapshot.json")
        snapshot.write_bytes(orjson.dumps({"kind": "List", "items": objects}))
        with Extender(Path(folder), "--snapshot", snapshot) as extender:
            for title, pods in cases().items():
                seconds = [time_filter(extender.port, pod, names) for pod in pods]
                print(f"  HTTP, {title}: {summary(seconds)}")
            rng, pods = random.Random(0), workloads(ROUNDS)["plain"].pods
            seconds = [time_filter(extender.port, p, rng.sample(names, len(names))) for p in pods]
            print(f"  HTTP, no constraints, names in a new order each time: {summary(seconds)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = ["500/5000", "5000/50000", "5000/150000"]
    parser.add_argument("--sizes", nargs="+", default=sizes, metavar="NODES/PODS")
    for size in parser.parse_args().sizes:
        node_count, pod_count = map(int, size.split("/"))
        nodes = cluster.nodes(node_count)
        objects = [*nodes, *cluster.placed_pods(pod_count, nodes)]
        print(f"{node_count:,} nodes, {pod_count:,} pods")
        time_engine(objects)
        time_http(objects, [node["metadata"]["name"] for node in nodes])


if __name__ == "__main__":
    main()
