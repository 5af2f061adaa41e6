"""Gangs made by the real Job controller, behind the real scheduler."""

import time
from collections import Counter
from itertools import count

import pytest

from extender.model.gang import GROUP_LABEL, MIN_MEMBERS, WITHIN
from tests import builders as b
from tests.live.custom_kinds import custom_kind
from tests.live.extender import metric, node_of, placements, refusal, scheduling
from tests.live.process import wait_for

GPU = "example.com/gpu"


@pytest.fixture(autouse=True)
def job_controller(plane):
    plane.create_all([b.priority_class(value) for value in (1, 100)])
    with plane.controllers("job"):
        yield


def machine(name, gpus=4, rack="r"):
    return b.node(name, extra={GPU: str(gpus)}, labels={"rack": rack})


def worker(name, gpus=1, priority=1, **spec):
    return b.pod(name, extra={GPU: gpus}, priorityClassName=f"p{priority}", **spec)


def job(name, size, *, notes=None, labels=None, **fields):
    """A gang by our annotation, unless other marks are given."""
    notes = {MIN_MEMBERS: str(size)} if notes is None else notes
    template = {
        "metadata": {"annotations": notes, "labels": labels or {}},
        "spec": worker(name, restartPolicy="Never", **fields)["spec"],
    }
    spec = {
        "parallelism": size,
        "template": template,
        "podReplacementPolicy": "TerminatingOrFailed",
    }
    return b.thing("batch/v1", "Job", name, spec=spec)


def members(plane, name):
    pods = plane.list("Pod", labelSelector=f"job-name={name}")
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def nodes_of(plane, name):
    return Counter(filter(None, (pod["spec"].get("nodeName") for pod in members(plane, name))))


def started(plane, name, size, timeout=60):
    wait_for(lambda: nodes_of(plane, name).total() == size, timeout, interval=0.1, what=name)
    return nodes_of(plane, name)


def waits(plane, name, size, reason):
    """Until every member says so. None may have a node."""

    def all_say_so():
        assert not nodes_of(plane, name)
        return sum(reason in refusal(pod) for pod in members(plane, name)) == size

    wait_for(all_say_so, interval=0.1, what=reason)


def end(plane, name):
    plane.patch("Job", name, {"spec": {"parallelism": 0}})


def test_of_two_jobs_one_starts_whole_and_the_other_holds_nothing_until_it_can(plane):
    plane.create_all([machine(f"n{i}") for i in range(3)])
    with scheduling(plane, "decide") as extender:
        plane.create_all([job("a", 8), job("b", 8)])
        first = wait_for(lambda: next((name for name in "ab" if nodes_of(plane, name)), None))
        second = "a" if first == "b" else "b"
        started(plane, first, 8)
        waits(plane, second, 8, f'gang "{second}" has no room for 8 members')
        assert len({refusal(pod) for pod in members(plane, second)}) == 1

        plane.create_all([worker(f"small-{i}") for i in range(4)])
        assert all(node_of(plane, f"small-{i}") for i in range(4))

        lost = members(plane, first)[0]["metadata"]["name"]
        plane.delete("Pod", lost)
        started(plane, first, 8)  # The replacement is placed alone.

        end(plane, first)
        started(plane, second, 8)
        assert metric(extender, "extender_gangs_started_total") == 2


def test_a_gang_takes_the_tightest_rack_that_its_users_rule_allows(plane, tmp_path):
    racks = {"large": 4, "snug": 2, "small": 1, "forbidden": 2}
    plane.create_all(
        [machine(f"{r}-{i}", rack=r) for r, size in racks.items() for i in range(size)]
    )
    (plugin := tmp_path / "rule.py").write_text(
        "from extender import predicate\n"
        "@predicate('NotThere')\n"
        "def not_there(pod, node):\n"
        "    return 'closed' if node.labels['rack'] == 'forbidden' else None\n"
    )
    with scheduling(plane, "decide", "--plugin", plugin):
        plane.create(job("train", 7, notes={MIN_MEMBERS: "7", WITHIN: "rack"}))
        assert started(plane, "train", 7).keys() == {"snug-0", "snug-1"}
        plane.create(job("huge", 17, notes={MIN_MEMBERS: "17", WITHIN: "rack"}))
        waits(plane, "huge", 17, "has no room for 17 members within one rack")


def test_a_gang_preempts_as_one_plan_and_is_evicted_whole(plane):
    plane.create_all([machine("a"), machine("b"), b.priority_class(50)])
    plane.create_all([worker(f"batch-{i}", on="ab"[i % 2]) for i in range(8)])

    def batch_pods():
        return sum(name.startswith("batch") for name in placements(plane))

    with scheduling(plane, "decide") as extender:
        plane.create(job("hopeless", 9, priority=50))
        waits(plane, "hopeless", 9, "has no room for 9 members")
        plane.create(job("train", 6, priority=50))
        started(plane, "train", 6)
        assert batch_pods() == 2

        plane.create(worker("urgent", gpus=4, priority=100))
        node_of(plane, "urgent")
        wait_for(lambda: not nodes_of(plane, "train"))
        evictions = 6 + 6 + (2 - batch_pods())
        wait_for(lambda: metric(extender, "extender_evictions_total") == evictions)


@pytest.mark.parametrize(
    ("api_version", "marks"),
    [
        ("scheduling.x-k8s.io/v1alpha1", {"notes": {}, "labels": {GROUP_LABEL: "group"}}),
        ("scheduling.volcano.sh/v1beta1", {"notes": {"scheduling.k8s.io/group-name": "group"}}),
    ],
)
def test_a_pod_group_is_picked_up_once_its_kind_is_installed(plane, api_version, marks):
    plane.create(machine("n"))
    with scheduling(plane, "decide"):
        plane.create(job("first", 2, **marks))
        waits(plane, "first", 2, f'PodGroup.{api_version.partition("/")[0]} "group" not found')
        with custom_kind(plane, api_version, "PodGroup", "podgroups", "Namespaced") as groups:
            group = b.thing(api_version, "PodGroup", "group", spec={"minMember": 3})
            plane.request("POST", groups, group)
            plane.create(job("second", 1, gpus=2, **marks))  # A member of another shape.
            started(plane, "first", 2)
            started(plane, "second", 1)


def test_a_failed_binding_leaves_the_gang_whole(plane, proxy):
    plane.create_all([machine("a"), machine("b")])
    with scheduling(plane, "decide", kubeconfig=plane.kubeconfig_for(proxy.url)):
        proxy.answer("POST .*/train-.*/binding", 500, times=3)
        plane.create(job("train", 8))
        wait_for(lambda: proxy.seen("POST .*/train-.*/binding"))
        plane.create_all([worker(f"rival-{i}") for i in range(4)])
        started(plane, "train", 8)


def test_a_restart_in_mid_gang_leaves_the_gang_whole(plane, proxy):
    plane.create_all([machine("a"), machine("b")])
    train = job("train", 8)
    train["spec"] |= {"completionMode": "Indexed", "completions": 8}
    proxy.answer("POST .*/train-[4-7]-.*/binding", 500)
    with scheduling(plane, "decide", kubeconfig=plane.kubeconfig_for(proxy.url)):
        plane.create(train)
        started(plane, "train", 4)
    # They are as important and have never failed, so the scheduler brings them first.
    plane.create_all([worker(f"rival-{i}") for i in range(4)])
    with scheduling(plane, "decide"):
        started(plane, "train", 8)


def test_a_member_that_waits_for_a_volume_has_its_room_held(plane):
    plane.create_all([machine("a", 2), b.storage_class("local")])
    plane.create(b.volume("disk", storage_class="local", on="a"))
    plane.create(b.claim("data", storage_class="local"))
    marks = {"notes": {MIN_MEMBERS: "2"}, "labels": {GROUP_LABEL: "pair"}}
    with scheduling(plane, "decide"):
        plane.create_all(
            [job("plain", 1, **marks), job("db", 1, volumes=b.mounts("data"), **marks)]
        )
        wait_for(lambda: "claimRef" in plane.get("PersistentVolume", "disk")["spec"])
        plane.create(worker("rival"))
        wait_for(lambda: f"Insufficient {GPU}" in refusal(plane.get("Pod", "rival")))
        # The volume controller's part.
        plane.patch("PersistentVolumeClaim", "data", b.claim("data", "disk", storage_class="local"))
        started(plane, "db", 1)
        started(plane, "plain", 1)


def test_a_stream_of_small_pods_does_not_starve_a_gang(plane):
    plane.create_all([machine("n"), *(worker(f"small-{i}") for i in range(4))])
    numbers = count(4)
    with scheduling(plane, "decide"):
        assert all(node_of(plane, f"small-{i}") for i in range(4))
        plane.create(job("train", 4))

        def replace_the_oldest_small_pod():
            number = next(numbers)
            plane.create(worker(f"small-{number}"))
            time.sleep(1)
            running = [name for name, node in placements(plane).items() if node and "small" in name]
            if running:
                plane.delete("Pod", min(running, key=lambda name: int(name.split("-")[1])))
            return nodes_of(plane, "train")

        wait_for(replace_the_oldest_small_pod, 100, what="the gang's turn")
        started(plane, "train", 4)


def test_advise_mode_refuses_our_annotation_and_leaves_other_marks_to_the_scheduler(plane):
    plane.create(machine("n"))
    with scheduling(plane, "advise"):
        plane.create_all([job("ours", 2), job("theirs", 2, notes={}, labels={GROUP_LABEL: "g"})])
        waits(plane, "ours", 2, "gangs need the extender's decide mode")
        started(plane, "theirs", 2)
