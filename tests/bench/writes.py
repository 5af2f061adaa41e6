"""The client's CPU time for one Binding and for one Event, against the real API server.

python -m tests.bench.writes [--count 1000] [--profile]
"""

import argparse
import asyncio
import cProfile
import pstats
import time

import uvloop

from extender.kube.client import CALLS_AT_ONCE
from tests.live.control_plane import ControlPlane
from tests.live.kube_support import bare_pod, connect


def bind(client, pod):
    name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
    return client.bind("default", name, uid, "n", {}, send_by=time.monotonic() + 30, timeout=30)


def record(client, pod):
    about = {"kind": "Pod", "namespace": "default", "name": pod["metadata"]["name"]}
    event = {"metadata": {"generateName": "e"}, "involvedObject": about, "reason": "Scheduled"}
    return client.create_event("default", event)


async def measure(kubeconfig, write, pods):
    waiting = iter(pods)

    async def work():
        for pod in waiting:
            await write(client, pod)

    async with connect(kubeconfig) as client:
        cpu, wall = time.process_time(), time.monotonic()
        await asyncio.gather(*(work() for _ in range(CALLS_AT_ONCE)))
        cpu, wall = time.process_time() - cpu, time.monotonic() - wall
    print(f"{write.__name__}: {1000 * cpu / len(pods):.2f} CPU ms, {len(pods) / wall:.0f} a second")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--profile", action="store_true", help="then profile more Events")
    options = parser.parse_args()
    with ControlPlane() as plane:
        pods = plane.create_all([bare_pod(f"p{n}") for n in range(options.count)])
        for write in (bind, record):
            uvloop.run(measure(plane.kubeconfig, write, pods))
        if options.profile:
            with cProfile.Profile(time.process_time) as profile:
                uvloop.run(measure(plane.kubeconfig, record, pods))
            pstats.Stats(profile).sort_stats("tottime").print_stats(25)


if __name__ == "__main__":
    main()
