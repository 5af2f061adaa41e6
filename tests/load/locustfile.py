"""Replays kube-scheduler's cycles against an extender that serves a snapshot. See run.py."""

import itertools
import os
import statistics
from collections import defaultdict
from pathlib import Path

import orjson
from locust import FastHttpUser, events, task

from tests import builders as b

SNAPSHOT = orjson.loads(Path(os.environ["LOAD_SNAPSHOT"]).read_bytes())["items"]
NODES = [item for item in SNAPSHOT if item["kind"] == "Node"]
NAMES = [node["metadata"]["name"] for node in NODES]
TAINTED = {node["metadata"]["name"] for node in NODES if node["spec"]["taints"]}
PLACED = [item for item in SNAPSHOT if item["kind"] == "Pod"]
# Encoded once: the generator shares the machine with the server.
OFFERS = {
    "names": {"NodeNames": orjson.Fragment(orjson.dumps(NAMES))},
    "nodes": {"Nodes": orjson.Fragment(orjson.dumps({"items": NODES}))},
}
VARIANTS = [(prefix, form) for prefix in ("", "/decide") for form in OFFERS]
TAINT_REASON = "node(s) had untolerated taint(s)"

numbers = itertools.count()
milliseconds = defaultdict(list)


@events.request.add_listener
def record(name, response_time, **_):
    """Locust's own percentiles are rounded to whole milliseconds."""
    milliseconds[name].append(response_time)


@events.quitting.add_listener
def report(environment, **_):
    print(f"{'':28}{'calls':>7}{'p50 ms':>10}{'p95 ms':>10}{'p99 ms':>10}")
    for name, times in sorted(milliseconds.items()):
        cuts = statistics.quantiles(
            times * 2 if len(times) == 1 else times, method="inclusive", n=100
        )
        print(f"{name:28}{len(times):7}{cuts[49]:10.3f}{cuts[94]:10.3f}{cuts[98]:10.3f}")
    failures = environment.stats.total.num_failures + len(environment.runner.exceptions)
    expected = len(VARIANTS) * 4
    print(f"{failures} failures; {len(milliseconds)} of {expected} kinds of call were made")
    environment.process_exit_code = int(failures > 0 or len(milliseconds) < expected)


def expect(condition, problem):
    if not condition:
        raise ValueError(problem)


class Scheduler(FastHttpUser):
    def on_start(self):
        self.variants = itertools.cycle(VARIANTS)

    @task
    def cycle(self):
        self.prefix, self.form = next(self.variants)
        number = next(numbers)
        labels = {"app": f"load-{number // 50}"}
        pod = b.pod(
            f"load-{number}",
            labels=labels,
            meta={"uid": f"load-{number}"},
            topologySpreadConstraints=[b.spread(labels, when="ScheduleAnyway")],
            affinity=b.rather("podAntiAffinity", 100, b.term(labels)),
        )
        fitting = self.call("filter", {"Pod": pod} | OFFERS[self.form], self.check_filter)
        scores = self.call("prioritize", {"Pod": pod} | OFFERS[self.form], self.check_scores)
        if fitting and scores:
            node = max(fitting, key=scores.get)
            target = {"PodName": f"load-{number}", "PodNamespace": "default", "Node": node}
            self.call("bind", target | {"PodUID": f"load-{number}"}, self.check_bind)
        self.preempt(number)

    def preempt(self, number):
        victims = {p["spec"]["nodeName"]: p for p in PLACED[number % 100 :: len(PLACED) // 10]}
        if self.form == "names":
            metas = {node: {"Pods": [{"UID": p["metadata"]["uid"]}]} for node, p in victims.items()}
            proposal = {"NodeNameToMetaVictims": metas}
        else:
            proposal = {"NodeNameToVictims": {node: {"Pods": [p]} for node, p in victims.items()}}

        def check(reply):
            accepted = reply["NodeNameToMetaVictims"]
            expect(accepted.keys() == victims.keys() - TAINTED, "the wrong nodes were accepted")
            expect(all(entry["Pods"] for entry in accepted.values()), "a node has no victims")

        pod = b.pod(f"urgent-{number}", cpu="100m", priority=1000)
        self.call("preempt", {"Pod": pod} | proposal, check)

    def call(self, verb, body, check):
        path = f"{self.prefix}/{verb}"
        with self.client.post(
            path,
            data=orjson.dumps(body),
            headers={"Content-Type": "application/json"},
            name=f"{path} {self.form}",
            catch_response=True,
        ) as response:
            try:
                expect(response.status_code == 200, f"HTTP {response.status_code}")
                return check(orjson.loads(response.content))
            except (ValueError, LookupError, TypeError) as error:
                response.failure(repr(error))

    def check_filter(self, reply):
        expect(not reply["Error"], reply["Error"])
        names = reply["NodeNames"]
        if self.form == "nodes":
            names = [node["metadata"]["name"] for node in reply["Nodes"]["items"]]
        expect(names and TAINTED.isdisjoint(names), "no node, or a tainted one")
        if self.prefix:
            expect(len(names) == 1, "decide returned several nodes")
        else:
            failed = reply["FailedNodes"]
            expect(sorted([*names, *failed]) == NAMES, "a node is missing or repeated")
            expect(all(failed[name] == TAINT_REASON for name in TAINTED), "a reason is wrong")
        return names

    def check_scores(self, reply):
        scores = {entry["Host"]: entry["Score"] for entry in reply}
        expect(list(scores) == NAMES, "not every node has a score")
        expect(10 in scores.values() and set(scores.values()) <= set(range(11)), "a score is wrong")
        return scores

    def check_bind(self, reply):
        expect(not reply["Error"], reply["Error"])
