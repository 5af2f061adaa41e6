"""Preemption and wake-ups behind the real 1.34 scheduler."""

import time
from contextlib import contextmanager

import orjson
import pytest

from tests import builders as b
from tests.live.extender import Extender, node_of, placements, refusal, scheduling
from tests.live.process import wait_for

each_mode = pytest.mark.parametrize("mode", ["advise", "decide"])


@pytest.fixture(autouse=True)
def priority_classes(plane):
    plane.create_all([b.priority_class(value) for value in (1, 2, 3, 100)])


def ranked(name, priority, cpu=2, **fields):
    return b.pod(name, cpu=cpu, priorityClassName=f"p{priority}", **fields)


def leaving(plane):
    return {
        p["metadata"]["name"] for p in plane.list("Pod") if "deletionTimestamp" in p["metadata"]
    }


def nominated(plane, name):
    return plane.get("Pod", name)["status"].get("nominatedNodeName")


def attempts(extender):
    metrics = extender.scheduler.metrics().items()
    return sum(n for series, n in metrics if series.startswith("scheduler_schedule_attempts_total"))


@contextmanager
def only_racked_nodes(plane, mode):
    racked = {
        "name": "Racked",
        "argument": {"labelsPresence": {"labels": ["rack"], "presence": True}},
    }
    policy = plane.directory / "racked.json"
    predicates = [{"name": "GeneralPredicates"}, racked]
    policy.write_bytes(
        orjson.dumps({"kind": "Policy", "apiVersion": "v1", "predicates": predicates})
    )
    with scheduling(plane, mode, "--policy", policy) as extender:
        yield extender


@each_mode
def test_one_pod_is_evicted_and_nobody_takes_its_room_during_its_grace_period(plane, mode):
    plane.create_all([b.node(name, cpu=2) for name in "abc"])
    slow = {"terminationGracePeriodSeconds": 5}
    plane.create_all(
        [
            ranked("guarded", 1, on="a", labels={"app": "db"}, **slow),
            ranked("victim", 2, on="b", **slow),
            ranked("senior", 3, on="c", **slow),
            b.budget("db", {"app": "db"}),
        ]
    )
    with scheduling(plane, mode):
        urgent = plane.create(ranked("urgent", 100))
        assert wait_for(lambda: leaving(plane)) == {"victim"}
        assert wait_for(lambda: nominated(plane, "urgent")) == "b"
        conditions = plane.get("Pod", "victim")["status"]["conditions"]
        assert [
            (c["reason"], c["message"]) for c in conditions if c["type"] == "DisruptionTarget"
        ] == [
            (
                "PreemptionByScheduler",
                "default-scheduler: preempting to accommodate a higher priority pod",
            )
        ]
        for number in range(10):
            plane.create(ranked(f"late-{number}", 1, cpu=1))
            time.sleep(0.5)
        assert leaving(plane) == {"victim"}
        plane.delete("Pod", "victim")  # The kubelet's part.
        assert node_of(plane, "urgent") == "b"
        (event,) = wait_for(lambda: plane.list("Event", fieldSelector="reason=Preempted"))

    assert event["message"] == f"Preempted by pod {urgent['metadata']['uid']} on node b"
    bound = {name: node for name, node in placements(plane).items() if node}
    assert (bound, leaving(plane)) == ({"guarded": "a", "urgent": "b", "senior": "c"}, set())


def test_in_advise_mode_a_node_that_only_our_rule_forbids_loses_no_pods(plane):
    plane.create_all([b.node("bare", cpu=2), b.node("racked", cpu=2, labels={"rack": "r"})])
    plane.create_all([ranked("cheapest", 1, on="bare"), ranked("dearer", 2, on="racked")])
    with only_racked_nodes(plane, "advise"):
        plane.create(ranked("urgent", 100))
        node_of(plane, "urgent")
    assert placements(plane) == {"cheapest": "bare", "urgent": "racked"}


def test_a_request_that_the_api_server_does_not_bear_out_evicts_nothing(plane, proxy):
    plane.create_all([b.node("n", cpu=2)])
    plane.create(ranked("victim", 2, on="n"))
    humble = plane.create(ranked("humble", 1))
    boastful = humble | {"spec": humble["spec"] | {"priority": 100}}
    absent = b.pod("absent", cpu=2, priority=100, meta={"uid": "no-such-uid"})
    with Extender(plane.directory, "--kubeconfig", proxy.kubeconfig) as extender:
        for pod in (boastful, absent):
            assert extender.filter(pod, ["n"], "/decide")["NodeNames"] == []
            wait_for(lambda: "extender_nominations 0.0" in extender.http.get("/metrics").text)

        # The same call for a pod that is what it says does evict, so the others had their chance.
        urgent = plane.create(ranked("urgent", 100))
        assert not proxy.seen("^(DELETE|PATCH)")
        extender.filter(urgent, ["n"], "/decide")
        wait_for(lambda: not plane.get("Pod", "victim"))
    assert not proxy.seen("PATCH .*/(humble|absent)/")


@each_mode
def test_with_our_watch_behind_no_pod_is_stranded_and_none_is_evicted_twice(plane, proxy, mode):
    plane.create_all([b.node(name, cpu=2) for name in "abc"])
    plane.create_all([ranked(f"on-{name}", rank, on=name) for rank, name in enumerate("abc", 1)])
    with scheduling(plane, mode, kubeconfig=proxy.kubeconfig):
        proxy.delay_watches(2)
        plane.create(ranked("urgent", 100))
        assert node_of(plane, "urgent", timeout=30) == "a"
        assert placements(plane) == {"urgent": "a", "on-b": "b", "on-c": "c"}

        # Each of these is refused from stale state. The scheduler's own sweep takes five minutes.
        plane.delete("Pod", "on-b")
        plane.create(ranked("after-a-deletion", 1))
        assert node_of(plane, "after-a-deletion", timeout=30) == "b"

        plane.create(b.node("d", cpu=2))
        plane.create(ranked("on-a-new-node", 1))
        assert node_of(plane, "on-a-new-node", timeout=30) == "d"

        plane.create_all([b.volume("disk"), b.claim("data", "disk")])
        plane.create(b.pod("with-a-new-claim", volumes=b.mounts("data")))
        node_of(plane, "with-a-new-claim", timeout=30)
        assert proxy.seen("PATCH .*/with-a-new-claim/status")


@each_mode
def test_a_pod_that_fits_nowhere_stays_quiet(plane, mode):
    plane.create_all([b.node(f"n{i}", cpu=4) for i in range(15)])
    plane.create_all([ranked(f"low-{i}", 1, on=f"n{i}") for i in range(15)])
    with only_racked_nodes(plane, mode) as extender:
        plane.create(ranked("stuck", 100))
        message = wait_for(lambda: refusal(plane.get("Pod", "stuck")))
        assert "15 node(s) didn't have the requested labels" in message
        time.sleep(10)
        # An attempt calls filter once, as the pod has no nominated node.
        assert 1 <= attempts(extender) <= 3
    assert len(placements(plane)) == 16


def test_a_nomination_survives_our_restart(plane):
    plane.create_all([b.node(name, cpu=2) for name in "ab"])
    slow = {"terminationGracePeriodSeconds": 600}
    plane.create_all([ranked("victim", 1, on="a", **slow), ranked("other", 2, on="b", **slow)])
    with scheduling(plane, "decide") as first:
        plane.create(ranked("urgent", 100))
        wait_for(lambda: leaving(plane) and nominated(plane, "urgent"))
        first.stop()
        plane.patch("Pod", "urgent", {"metadata": {"labels": {"try": "again"}}})
        wait_for(lambda: not nominated(plane, "urgent"), what="the failed call to wipe it")

        with Extender(plane.directory, "--kubeconfig", plane.kubeconfig, port=first.port):
            assert wait_for(lambda: nominated(plane, "urgent")) == "a"
            plane.create(ranked("rival", 1))
            wait_for(lambda: refusal(plane.get("Pod", "rival")))
            assert leaving(plane) == {"victim"}
            plane.delete("Pod", "victim")
            assert node_of(plane, "urgent") == "a"
    assert placements(plane) == {"urgent": "a", "other": "b", "rival": None}


def test_a_pod_pinned_to_its_nominated_node_preempts_there_again(plane):
    plane.create_all([b.node(name, cpu=2) for name in "ab"])
    plane.create_all([b.volume("disk", on="a"), b.claim("data", "disk")])
    plane.create(ranked("victim", 1, on="a", terminationGracePeriodSeconds=600))
    with scheduling(plane, "decide"):
        plane.create(ranked("urgent", 100, volumes=b.mounts("data")))
        wait_for(lambda: leaving(plane))
        plane.create(ranked("squatter", 1, on="a"))
        plane.delete("Pod", "victim")
        assert node_of(plane, "urgent") == "a"
    assert placements(plane) == {"urgent": "a"}
