"""Times the commands that need no server, as whole processes: python -m tests.bench.offline"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import orjson

from extender.feed.trimming import trim
from tests import builders as b
from tests.bench import cluster
from tests.cli.asking import save, workload

NODES, PODS, REPLICAS = 5000, 50_000, 10_000
HOPELESS = (1000, 4000)


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(*arguments, runs):
    """The wall and CPU seconds of the median run, and what it printed."""
    results = []
    for _ in range(runs):
        wall, cpu = time.perf_counter(), children_cpu()
        done = subprocess.run([sys.executable, "-m", "extender", *arguments], capture_output=True)
        results.append((time.perf_counter() - wall, children_cpu() - cpu, done.stdout))
        assert done.returncode in (0, 1) and done.stdout, done.stderr.decode()
    return sorted(results)[runs // 2]


def write_inputs(folder):
    nodes = list(cluster.nodes(NODES))
    waiting = b.pod("waiting", cpu=1000, priority=1000)
    objects = [*nodes, *cluster.placed_pods(PODS, nodes), waiting]
    save(folder / "nodes.json", nodes)
    save(folder / "full.json", objects)
    save(folder / "trimmed.json", [trim(obj) for obj in objects])
    web = b.pod("web", cpu="250m", memory="256Mi")
    save(folder / "web.json", [workload("Deployment", "web", REPLICAS, web)])
    for count in HOPELESS:
        # Every other one fits, so the cluster keeps changing under those that do not.
        pods = (b.pod("t", cpu=f"{1000_000 * (n % 2) + n % 500 + 1}m") for n in range(2 * count))
        made = [workload("Deployment", f"w{n}", 2, pod) for n, pod in enumerate(pods)]
        save(folder / f"hopeless-{count}.json", made)


def measure(what, *arguments, runs):
    wall, cpu, out = timed(*arguments, "-ojson", runs=runs)
    print(f"{arguments[0]}, {what}: {wall:.2f} s ({cpu:.2f} s CPU)")
    return orjson.loads(out)


def main(runs=3):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # An installed package has its bytecode, so compiling is no part of a run.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
        write_inputs(folder)
        simulate = ("simulate", "--snapshot", folder / "nodes.json", "-f")
        what = f"{REPLICAS:,} replicas on {NODES:,} nodes"
        assert len(measure(what, *simulate, folder / "web.json", runs=runs)["placed"]) == REPLICAS
        for count in HOPELESS:
            what = f"{count:,} workloads that fit and {count:,} that fit nowhere"
            answer = measure(what, *simulate, folder / f"hopeless-{count}.json", runs=1)
            assert len(answer["placed"]) == len(answer["pending"]) == 2 * count
        for kind in ("trimmed", "full"):
            path = folder / f"{kind}.json"
            what = f"{NODES:,} nodes and {PODS:,} pods, {kind}, {path.stat().st_size >> 20} MiB"
            answer = measure(what, "explain", "waiting", "--snapshot", path, runs=runs)
            assert answer["nodes"] == NODES
        assert measure(what, "audit", "--snapshot", path, runs=1)["pods"] == PODS
        wall, cpu, _ = timed("--help", runs=5)
        print(f"--help: {wall:.2f} s ({cpu:.2f} s CPU)")


if __name__ == "__main__":
    main()
