"""Times the commands that need no server, as whole processes: python -m tests.bench.offline"""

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

NODES, PODS, REPLICAS = 5000, 50_000, 10_000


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


def save(path, items):
    path.write_bytes(orjson.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    return path


def write_inputs(folder):
    nodes = list(cluster.nodes(NODES))
    waiting = b.pod("waiting", cpu=1000, priority=1000)
    objects = [*nodes, *cluster.placed_pods(PODS, nodes), waiting]
    save(folder / "nodes.json", nodes)
    save(folder / "full.json", objects)
    save(folder / "trimmed.json", [trim(obj) for obj in objects])
    pod = b.pod("web", cpu="250m", memory="256Mi", labels={"app": "web"})
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod["spec"]}
    spec = {"replicas": REPLICAS, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    save(folder / "web.json", [b.thing("apps/v1", "Deployment", "web", spec=spec)])


def main(runs=3):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder)
        manifest, nodes = folder / "web.json", folder / "nodes.json"
        wall, cpu, out = timed("simulate", "-f", manifest, "--snapshot", nodes, "-ojson", runs=runs)
        assert len(orjson.loads(out)["placed"]) == REPLICAS
        print(
            f"simulate, {REPLICAS:,} replicas on {NODES:,} nodes: {wall:.2f} s ({cpu:.2f} s CPU),"
            f" {REPLICAS / wall:,.0f} pods/s with loading; target 2,000"
        )
        for kind in ("trimmed", "full"):
            path = folder / f"{kind}.json"
            wall, cpu, out = timed("explain", "waiting", "--snapshot", path, "-ojson", runs=runs)
            assert orjson.loads(out)["nodes"] == NODES
            print(
                f"explain, {NODES:,} nodes and {PODS:,} pods, {kind} snapshot of"
                f" {path.stat().st_size >> 20} MiB: {wall:.2f} s ({cpu:.2f} s CPU); target 5"
            )
    wall, cpu, _ = timed("--help", runs=5)
    print(f"--help: {wall:.2f} s ({cpu:.2f} s CPU); target 0.3")


if __name__ == "__main__":
    main()
