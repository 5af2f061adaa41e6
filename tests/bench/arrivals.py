"""Pods that arrive through the API server: one at a time, from a Deployment, and as a gang."""

import argparse
import time

from extender.model.gang import MIN_MEMBERS
from tests import builders as b
from tests.bench import cluster, loader
from tests.bench.contenders import running
from tests.bench.stage import staged
from tests.bench.timeline import TIMED, timeline_of
from tests.live.extender import metric, refusal
from tests.live.process import wait_for

SCHEDULE_SECONDS = 'extender_phase_duration_seconds_sum{phase="schedule"}'


def replica(name, labels=TIMED, cpu="100m", **spec):
    return cluster.replica_of(name, 7, labels, cpu, "256Mi", **spec)


def lone_pods(plane, count=40):
    with timeline_of(plane) as timeline:
        for number in range(count):
            plane.create(replica(f"lone-{number}"))
            timeline.wait(timeline.bound, number + 1)
            time.sleep(0.1)
    loader.delete_named(plane, "lone-")
    return timeline.waits()


def deployment(plane, replicas, *, spread):
    labels = TIMED | {"app": "web"}
    rules = {
        "topologySpreadConstraints": [b.spread(labels)],
        "affinity": b.rather("podAntiAffinity", 100, b.term(labels)),
    }
    pod = replica("web", labels, **rules if spread else {})
    template = {"metadata": {"labels": labels}, "spec": pod["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    with timeline_of(plane) as timeline:
        started = time.monotonic()
        plane.create(b.thing("apps/v1", "Deployment", "web", spec=spec))
        seconds = timeline.wait(timeline.bound, replicas) - started
    plane.delete("Deployment", "web")
    for each in plane.list("ReplicaSet"):
        plane.delete("ReplicaSet", each["metadata"]["name"])
    time.sleep(1)  # So that its controller does not replace the pods.
    loader.delete_named(plane, "web-")
    return f"{replicas / seconds:.0f} pods/s, {timeline.waits()}"


def members(gang, size, labels=TIMED, cpu="100m"):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": gang, "uid": gang, "controller": True}
    for number in range(size):
        pod = replica(f"{gang}-{number}", labels, cpu)
        pod["metadata"]["annotations"][MIN_MEMBERS] = str(size)
        pod["metadata"]["ownerReferences"] = [owner]
        yield pod


def one_gang(plane, extender, size):
    before = metric(extender, SCHEDULE_SECONDS)
    with timeline_of(plane) as timeline:
        plane.create_all(members("gang", size))
        complete_at = time.monotonic()
        seconds = timeline.wait(timeline.bound, size) - complete_at
    deciding = metric(extender, SCHEDULE_SECONDS) - before
    loader.delete_named(plane, "gang-")
    return f"{deciding:.2f} s of deciding, and bound {seconds:.1f} s after the last one's creation"


def beside_waiting_gangs(stage, run, count, size):
    plane = stage.plane
    for number in range(count):
        plane.create_all(members(f"waiting-{number}", size, {}, cpu="64"))
    last = f"waiting-{count - 1}-{size - 1}"
    wait_for(lambda: refusal(plane.get("Pod", last)), 300, interval=0.5)
    stage.rest(run.scheduler, run.extender)
    waits = lone_pods(plane)
    loader.delete_named(plane, "waiting-")
    return waits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="5000/50000", metavar="NODES/PODS")
    parser.add_argument("--pods", type=int, default=1000, help="in the Deployment, and in the gang")
    parser.add_argument("--contenders", nargs="+", default=["stock", "decide"])
    options = parser.parse_args()
    node_count, pod_count = map(int, options.size.split("/"))
    nodes = cluster.nodes(node_count)
    with staged(nodes, cluster.placed_pods(pod_count, nodes), pod_count) as stage:
        plane = stage.plane
        for name in options.contenders:
            with running(plane, name) as run:
                stage.rest(run.scheduler, run.extender)
                print(f"{name}, a pod that arrives alone: {lone_pods(plane)}", flush=True)
                with plane.controllers("deployment", "replicaset") as controllers:
                    deployment(plane, 2, spread=False)  # Shows that the controllers have synced.
                    for title, spread in (("no constraints", False), ("spread", True)):
                        stage.rest(run.scheduler, run.extender, controllers)
                        figures = deployment(plane, options.pods, spread=spread)
                        print(f"{name}, a Deployment, {title}: {figures}", flush=True)
                if name == "decide":
                    stage.rest(run.scheduler, run.extender)
                    print(f"A gang: {one_gang(plane, run.extender, options.pods)}", flush=True)
                    waits = beside_waiting_gangs(stage, run, 30, 100)
                    print(f"A lone pod beside 30 waiting gangs of 100: {waits}", flush=True)


if __name__ == "__main__":
    main()
