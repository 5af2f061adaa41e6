"""Binds that fail, or whose outcome is hidden, against the real API server."""

import pytest

from tests import builders as b
from tests.live.extender import Extender, node_of, placements, scheduling
from tests.live.process import wait_for

BINDING = "POST .*/binding"
NODES = ["a", "b"]


@pytest.fixture
def extender(plane, proxy):
    plane.create_all([b.node(name, cpu=2) for name in NODES])
    with Extender(plane.directory, "--kubeconfig", proxy.kubeconfig) as extender:
        yield extender


def free_cores(extender):
    """Found by asking, as the scheduler would."""
    fitting = [extender.filter(b.pod("probe", cpu=cpu), NODES)["NodeNames"] for cpu in (1, 2)]
    return {name: sum(name in names for names in fitting) for name in NODES}


def reserve(extender, pod, node):
    assert extender.filter(pod, [node], "/decide")["NodeNames"] == [node]


def test_a_bind_that_fails_is_reported_and_frees_its_room(plane, proxy, extender):
    proxy.stall_watches()
    for status in (403, 500, 503):
        pod = plane.create(b.pod(f"web-{status}", cpu=1))
        reserve(extender, pod, "a")
        assert free_cores(extender) == {"a": 1, "b": 2}
        proxy.answer(BINDING, status, times=1)
        assert extender.bind(pod, "a")
        assert free_cores(extender) == {"a": 2, "b": 2}

    reserve(extender, pod, "a")
    plane.delete("Pod", pod["metadata"]["name"])
    assert "not found" in extender.bind(pod, "a")
    assert free_cores(extender) == {"a": 2, "b": 2}

    reserve(extender, pod, "a")
    plane.create(b.pod(pod["metadata"]["name"], cpu=1))
    assert extender.bind(pod, "a")
    assert free_cores(extender) == {"a": 2, "b": 2}
    assert not any(placements(plane).values())


def test_a_bind_whose_outcome_is_hidden_is_counted_once_on_the_right_node(plane, proxy, extender):
    proxy.stall_watches()
    lost = plane.create(b.pod("lost-reply", cpu=1))
    reserve(extender, lost, "a")
    proxy.drop_reply(BINDING, times=1)
    assert extender.bind(lost, "a") == ""
    assert extender.bind(lost, "a") == ""
    assert "another node" in extender.bind(lost, "b")
    assert extender.filter(lost, NODES, "/decide")["NodeNames"] == ["a"]
    assert free_cores(extender) == {"a": 1, "b": 2}

    taken = plane.create(b.pod("bound-by-another", cpu=1))
    reserve(extender, taken, "a")
    binding = b.thing("v1", "Binding", "bound-by-another", target={"name": "b"})
    plane.request("POST", plane.path("Pod", "bound-by-another/binding", "default"), binding)
    assert "already assigned" in extender.bind(taken, "a")
    assert free_cores(extender) == {"a": 1, "b": 1}

    proxy.clear()
    wait_for(lambda: extender.filter(taken, NODES, "/decide")["NodeNames"] == ["b"])
    assert free_cores(extender) == {"a": 1, "b": 1}
    plane.delete("Pod", "lost-reply")
    wait_for(lambda: free_cores(extender) == {"a": 2, "b": 1})


def test_a_bind_needs_no_earlier_filter_and_is_checked(plane, proxy, extender):
    proxy.stall_watches()
    first, second = plane.create_all([b.pod(name, cpu=2) for name in ("first", "second")])
    assert extender.bind(first, "a") == ""
    assert extender.bind(second, "a") == "the pod no longer fits node a: Insufficient cpu"
    assert extender.bind(second, "c") == "node c is not known to the extender"
    assert placements(plane) == {"first": "a", "second": None}


def test_a_bind_that_outlasts_the_schedulers_timeout_keeps_its_room(plane, proxy):
    plane.create_all([b.node(name, cpu=2) for name in NODES])
    with scheduling(plane, "decide", kubeconfig=proxy.kubeconfig) as extender:
        proxy.delay_request(BINDING, 8, times=1)
        plane.create(b.pod("slow", cpu=2))
        wait_for(lambda: proxy.seen(BINDING))
        wait_for(lambda: "deadline exceeded" in extender.scheduler.log())
        plane.create_all([b.pod(f"rival-{i}", cpu=2) for i in range(2)])
        node_of(plane, "slow")
        assert sorted(filter(None, placements(plane).values())) == NODES
        assert len(proxy.seen("POST .*/slow/binding")) == 1
        plane.delete("Pod", "slow")
        assert {node_of(plane, f"rival-{i}") for i in range(2)} == set(NODES)
