"""Faults during bursts, with two replicas run as the manifests say.

FAULTS=50 runs that many in each mode, in place of a few. FAULT_SEED changes their order, their
timing and the pods. Add -s to see each recovery.
"""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from tests.live.churn import CORES, Churn, churn_pod
from tests.live.control_plane import ControlPlane
from tests.live.extender import refusal
from tests.live.kubelet import RunningPod
from tests.live.manifests import PROBES_PORT, VERBS_PORT, Replica, free_lease
from tests.live.process import wait_for
from tests.live.proxy import FaultProxy
from tests.live.scheduler import samples

COUNT = int(os.environ.get("FAULTS", 0))
SEED = os.environ.get("FAULT_SEED", "1")
RECOVERY_SECONDS = 30


class Installation(ExitStack):
    """Both extenders reach the API server through the proxy."""

    def __init__(self, plane, mode, chance):
        super().__init__()
        self.plane, self.mode, self.chance = plane, mode, chance
        self.proxy = self.enter_context(FaultProxy(plane))
        self.http = self.enter_context(httpx.Client(trust_env=False, timeout=30))
        self.pods = []

    def restore(self):
        """Back to two ready replicas, with no back-off left from earlier faults."""
        while len(self.pods) < 2:
            replica = Replica(self.plane, self.mode, server=self.proxy.url)
            self.pods.append(self.enter_context(RunningPod(replica)))
        for pod in self.pods:
            pod.extender.held_down = False
        for pod in self.pods:
            pod.wait_until_ready()
        self.leader = wait_for(
            lambda: next((pod for pod in self.pods if pod.leads()), None), interval=0.3
        )
        self.proxy.requests.clear()

    def last_a_while(self):
        time.sleep(self.chance.uniform(2, 5))

    def drift(self, listing, node_names):
        """How a running extender's cache differs from the listing, seen from outside."""
        wanted = {
            "extender_cache_nodes": len(listing.free),
            "extender_cache_pods": len(listing.bound),
            "extender_reservations": 0,
        }
        # Pods request whole cores, so these find each node's exact room.
        probes = [churn_pod("probe", cores, apart=False) for cores in range(CORES + 2)]
        probes.append(churn_pod("probe", 0, apart=True))
        for pod in (pod for pod in self.pods if not pod.extender.held_down):
            ports = pod.replica.ports
            try:
                metrics = samples(
                    self.http.get(f"http://127.0.0.1:{ports[PROBES_PORT]}/metrics").text
                )
                if (found := {name: metrics[name] for name in wanted}) != wanted:
                    return f"{found} is not {wanted}"
                for probe in probes:
                    body = {"Pod": probe, "NodeNames": node_names}
                    url = f"http://127.0.0.1:{ports[VERBS_PORT]}/filter"
                    reply = self.http.post(url, json=body).json()
                    if reply["Error"] or set(reply["NodeNames"]) != listing.nodes_for(probe):
                        return f"{probe['spec']} got {reply}, with {listing.free} free"
            except httpx.TransportError as error:
                return repr(error)
        return None


# A fault ends when its function returns. What stays down then is down until all pods are bound.


def kill_the_extender(site):
    site.leader.extender.kill()


def kill_the_leading_pair(site):
    site.pods.remove(site.leader)
    site.leader.remove()


def kill_the_leading_pair_in_mid_batch(site):
    bindings = "POST .*/binding"
    site.proxy.delay_request(bindings, 0.5)
    site.proxy.requests.clear()
    site.plane.create_all(
        churn_pod(f"batch-{time.monotonic_ns()}-{number}", 0, apart=False) for number in range(60)
    )
    wait_for(lambda: len(site.proxy.seen(bindings)) >= 5, what="Bindings in flight")
    kill_the_leading_pair(site)


def keep_the_leaders_extender_down(site):
    site.leader.extender.held_down = True
    site.leader.extender.kill()


def restart_the_api_server(site):
    site.plane.restart_apiserver()


def stop_the_api_server_for_a_minute(site):
    site.plane.stop_apiserver()
    time.sleep(60)
    site.plane.start_apiserver()


def compact_etcd_under_the_watches(site):
    site.proxy.stall_watches()
    site.last_a_while()
    site.plane.compact()
    site.proxy.cut_watches()
    site.proxy.clear()
    wait_for(lambda: site.proxy.seen(r"GET /api/v1/pods\?.*limit=100"), what="a fresh list")


def stall_the_watches(site):
    site.proxy.stall_watches()
    site.last_a_while()


def stall_the_watches_until_the_schedulers_are_stopped(site):
    starts = site.leader.scheduler.starts
    site.proxy.stall_watches()
    wait_for(lambda: not site.leader.extender.is_ready(), 120, interval=0.5)
    # A scheduler that does not call is left alone.
    site.plane.create(churn_pod("caller", 0, apart=False))
    wait_for(lambda: site.leader.scheduler.starts > starts, 120, interval=0.5)


def cut_the_watches(site):
    site.proxy.delay_watches(0.3)  # so that each cut loses events
    for _ in range(5):
        time.sleep(site.chance.uniform(0.1, 0.7))
        site.proxy.cut_watches()


def answer_429(site):
    site.proxy.answer("", 429, retry_after=1)
    site.proxy.cut_watches()
    site.last_a_while()


def answer_500(site):
    site.proxy.answer("", 500)
    site.proxy.cut_watches()
    site.last_a_while()


def drop_bind_replies(site):
    site.proxy.drop_reply("POST .*/binding")
    site.last_a_while()


A_FEW = {
    "decide": [kill_the_leading_pair_in_mid_batch, compact_etcd_under_the_watches],
    "advise": [kill_the_extender, drop_bind_replies],
}
THE_REST = [
    keep_the_leaders_extender_down,
    kill_the_leading_pair,
    restart_the_api_server,
    stall_the_watches,
    cut_the_watches,
    answer_429,
    answer_500,
]


def faults_for(mode, chance):
    if not COUNT:
        return A_FEW[mode]
    deck = [*A_FEW["decide"], *A_FEW["advise"], *THE_REST]
    faults = [fault for _ in range(COUNT) for fault in chance.sample(deck, len(deck))]
    # Once only: each takes a minute.
    slow = [stall_the_watches_until_the_schedulers_are_stopped, stop_the_api_server_for_a_minute]
    return [*faults, *slow][-COUNT:]


def wait_for_no(problem, deadline):
    while found := problem():
        assert time.monotonic() < deadline, found
        time.sleep(0.2)


def suffer(site, churn, fault):
    with ThreadPoolExecutor(1) as pool:
        burst = pool.submit(churn.burst)
        time.sleep(site.chance.uniform(0.1, 0.8))
        fault(site)
        site.proxy.clear()
        fault_ended = time.monotonic()
        burst.result()  # On a busy machine, it can outlast the fault by far.
    ended = time.monotonic()
    wait_for_no(
        lambda: {pod["metadata"]["name"]: refusal(pod) for pod in churn.listing().stranded()},
        ended + RECOVERY_SECONDS,
    )
    now = time.monotonic()
    print(f"bound {now - fault_ended:.1f} s after the fault, {now - ended:.1f} s after the burst")
    wait_for_no(lambda: site.drift(churn.listing(), churn.node_names), time.monotonic() + 60)


@pytest.fixture(scope="module")
def own_plane():
    # The API server's watch cache would hide a compaction.
    with ControlPlane(flags=["--watch-cache-sizes=pods#0,nodes#0"]) as plane:
        yield plane


@pytest.mark.timeout(300 + 120 * COUNT)
@pytest.mark.parametrize("mode", ["decide", "advise"])
def test_no_fault_breaks_a_rule_strands_a_pod_or_leaves_the_cache_wrong(own_plane, mode):
    own_plane.reset()
    free_lease(own_plane)
    chance = random.Random(f"{SEED} {mode}")
    churn = Churn(own_plane, random.Random(chance.random()))
    with Installation(own_plane, mode, chance) as site:
        for number, fault in enumerate(faults_for(mode, chance), 1):
            site.restore()
            if number == 1:
                churn.burst()
            print(f"{mode} {number} {fault.__name__}: ", end="", flush=True)
            suffer(site, churn, fault)
    assert own_plane.list("Event", fieldSelector="reason=Preempted"), "no pod was preempted"
