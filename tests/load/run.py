"""Starts an extender on a generated snapshot, and runs locust against it on loopback."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import orjson

from tests.bench import cluster
from tests.live.extender import Extender


def run_load(nodes, pods, users, seconds, *arguments):
    """locust's exit status. It is a process of its own, since importing it patches this one."""
    made = cluster.nodes(nodes)
    placed = list(cluster.placed_pods(pods, made))
    for pod in placed:
        pod["metadata"]["uid"] = pod["metadata"]["name"]
    with tempfile.TemporaryDirectory() as folder:
        snapshot = Path(folder, "snapshot.json")
        snapshot.write_bytes(orjson.dumps({"kind": "List", "items": made + placed}))
        with Extender(Path(folder), "--snapshot", snapshot, *arguments) as extender:
            command = [sys.executable, "-m", "locust", "--headless", "--only-summary"]
            command += ["--locustfile", Path(__file__).with_name("locustfile.py")]
            command += ["--host", extender.url, "--users", users, "--spawn-rate", users]
            command += ["--run-time", seconds, "--stop-timeout", 60, "--loglevel", "WARNING"]
            environment = os.environ | {"LOAD_SNAPSHOT": str(snapshot)}
            root = Path(__file__).parents[2]
            return subprocess.run(list(map(str, command)), env=environment, cwd=root).returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--pods", type=int, default=5000)
    parser.add_argument(
        "--users", type=int, default=1, help="a scheduler filters one pod at a time"
    )
    parser.add_argument("--seconds", type=int, default=30)
    arguments = parser.parse_args()
    sys.exit(run_load(arguments.nodes, arguments.pods, arguments.users, arguments.seconds))


if __name__ == "__main__":
    main()
