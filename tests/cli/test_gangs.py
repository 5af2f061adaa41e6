"""explain and simulate, for pods that start together or not at all."""

import random

import pytest

from extender.feed.release import release_record
from extender.model.gang import GROUP_LABEL, MIN_MEMBERS, WITHIN
from extender.model.releases import DEFAULT_RELEASE
from tests import builders as b
from tests.cli.asking import ask, owned_by, running, workload

GPU = "nvidia.com/gpu"
NO_ROOM = 'gang "train" has no room for 8 members'
GROUPS = {
    "scheduling.x-k8s.io/v1alpha1": ({"minMember": 3}, {"labels": {GROUP_LABEL: "g"}}),
    "scheduling.volcano.sh/v1beta1": (
        {"minMember": 3},
        {"meta": {"annotations": {"scheduling.k8s.io/group-name": "g"}}},
    ),
    "scheduling.k8s.io/v1alpha2": (
        {"schedulingPolicy": {"gang": {"minCount": 3}}},
        {"schedulingGroup": {"podGroupName": "g"}},
    ),
}


def racks(**gpus):
    """Nodes by name. The first letter is the rack."""
    return [b.node(n, 64, labels={"rack": n[0]}, extra={GPU: str(k)}) for n, k in gpus.items()]


def marks(minimum, within=None):
    return {MIN_MEMBERS: str(minimum)} | ({WITHIN: within} if within else {})


def job(name="train", size=8, minimum=None, within=None, **spec):
    made = workload("Job", name, size, b.pod("t", extra={GPU: 1}, **spec))
    made["spec"]["template"]["metadata"]["annotations"] = marks(minimum or size, within)
    return made


def members(nodes, minimum=8, within=None, **spec):
    meta = owned_by("Job", "train") | {"annotations": marks(minimum, within)}
    return [
        b.pod(f"train-{number}", extra={GPU: 1}, on=node, meta=meta, **spec)
        for number, node in enumerate(nodes)
    ]


@pytest.fixture
def simulate(tmp_path):
    return lambda *arguments: ask(tmp_path, "simulate", *arguments)


@pytest.fixture
def explain(tmp_path):
    return lambda *arguments: ask(tmp_path, "explain", *arguments)


def test_of_two_jobs_one_starts_whole_and_the_other_holds_nothing(simulate):
    answer = simulate(racks(a1=4, a2=4, b1=4), [job("first"), job()])
    assert list(answer["placed"]) == answer["workloads"]["Job default/first"]
    assert list(answer["pending"].values()) == [f"0/3 nodes are available: {NO_ROOM}."] * 8
    assert answer["after"][GPU]["requested"] == 8


def test_a_gang_takes_the_tightest_rack_and_what_is_over_its_minimum_may_wait(simulate):
    answer = simulate(racks(a1=4, a2=4, b1=3, b2=2, c1=3), [job(size=6, minimum=4, within="rack")])
    assert sorted(answer["placed"].values()) == ["b1"] * 3 + ["b2"] * 2
    assert "has no room for more members" in answer["text"]


def test_the_fewest_nodes_are_found_though_fewer_help_no_member(simulate):
    answer = simulate(racks(a1=1), [job()], "--add-node", "a1=auto")
    assert (len(answer["added"]), answer["status"]) == (7, 0)


def test_a_gang_preempts_as_one_and_is_preempted_whole(simulate):
    cluster = [*racks(a1=4, a2=4), *members(["a1"] * 4 + ["a2"] * 4), b.priority_class(9)]
    answer = simulate(cluster, [job("urgent", 2, priorityClassName="p9")])
    assert [one["to"] for one in answer["evicted"]] == [None] * 8
    assert len(answer["placed"]) == 2
    assert simulate(cluster, [job("urgent", 9, priorityClassName="p9")])["evicted"] == []


def test_a_drained_member_stays_in_its_gangs_rack(simulate):
    cluster = [*racks(a1=1, a2=1, b1=8), *members(["a1", "a2"], 2, "rack")]
    assert list(simulate(cluster, (), "--drain", "a1")["pending"]) == ["default/train-0"]
    moved = simulate([*cluster, *racks(a3=1)], (), "--drain", "a1")
    assert moved["placed"] == {"default/train-0": "a3"}


@pytest.mark.parametrize("api_version", GROUPS)
def test_a_pod_group_counts_from_a_snapshot_or_a_manifest(simulate, explain, api_version):
    spec, mark = GROUPS[api_version]
    group = b.thing(api_version, "PodGroup", "g", meta={"namespace": "default"}, spec=spec)
    pods = [b.pod(name, extra={GPU: 1}, **mark) for name in "xyz"]
    assert simulate([*racks(a1=3), group], pods)["status"] == 0
    assert simulate(racks(a1=3), [*pods, group])["status"] == 0
    assert simulate(racks(a1=2), [*pods, group])["placed"] == {}
    assert len(simulate([*racks(a1=3), *pods[:2]], [pods[2], group])["placed"]) == 3
    assert explain(racks(a1=3), [*pods, group], "y")["fits"] == ["a1"]
    kind = f"PodGroup.{api_version.partition('/')[0]}"
    assert explain([*racks(a1=3), *pods], (), "x")["status"] == 3
    assert simulate(racks(a1=3), pods)["status"] == 3
    missing = explain([release_record(DEFAULT_RELEASE), *racks(a1=3), *pods], (), "x")
    assert missing["status"] == 1
    assert missing["cause"] == f'{kind} "g" not found'
    assert missing["advice"] == [f'create the {kind} "g" in namespace default']


@pytest.mark.parametrize("source", ["cluster", "manifest", "both"])
def test_explain_leads_with_the_gang_that_has_no_room(explain, source):
    cluster = (
        racks(a1=4, b1=2)
        + {
            "cluster": members([None] * 8),
            "manifest": [],
            "both": [job(), *members([None] * 8)],
        }[source]
    )
    answer = explain(cluster, (), "train-3") if source == "cluster" else explain(cluster, [job()])
    assert (answer["fits"], answer["cause"]) == ([], NO_ROOM)
    assert answer["text"].splitlines()[0].endswith(f"cannot start: {NO_ROOM}.")
    assert (answer["gang"]["waiting"], answer["gang"]["room_for"]) == (8, 6)
    assert answer["gang"]["obstacle"] == f"0/2 nodes are available: 2 Insufficient {GPU}."
    assert answer["advice"] == [
        "make room for 2 more of the gang's members",
        "lower the gang's minimum to 6",
    ]


def test_explain_measures_the_roomiest_rack_and_keeps_a_member_in_the_chosen_one(explain):
    cluster = racks(a1=1, b1=4, b2=3, c1=5)
    assert explain(cluster, [job(within="rack")])["gang"]["room_for"] == 7
    assert explain(cluster, [job(size=6, within="rack")])["fits"] == ["b1", "b2"]
    assert explain(cluster, [job(within="row")])["gang"]["obstacle"] == "No node has the label row."
    placed = explain([*cluster, *members(["b1", "b2"], 2, "rack")], (), "train-0")
    assert (placed["fits"], placed["cause"]) == (["b1", "b2"], None)


def test_members_that_succeeded_count_and_those_with_a_gate_do_not(explain):
    waiting, gated, done = members([None, None, "a1"], minimum=3)
    gated["spec"]["schedulingGates"] = [{"name": "example.com/quota"}]
    done["status"] = {"phase": "Succeeded"}
    cluster = [*racks(a1=8), waiting, gated, done]
    answer = explain(cluster, (), "train-0")
    assert answer["cause"] == 'gang "train" has fewer than 3 members ready to be placed'
    assert "it has 2 of 3" in answer["advice"][0]
    assert explain(cluster, (), "train-1")["status"] == 3


def test_explain_names_the_victims_of_the_whole_gang(explain):
    batch = workload("Deployment", "batch", 3, b.pod("t", extra={GPU: 2}))
    cluster = [*racks(a1=2, a2=2, a3=2), *running(batch, ["a1", "a2", "a3"]), b.priority_class(9)]
    answer = explain(cluster, [job(size=4, priorityClassName="p9")])
    assert len(answer["preemption"]["victims"]) == 2
    assert explain(cluster, [job(size=7, priorityClassName="p9")])["preemption"] is None


@pytest.mark.parametrize("seed", range(10))
def test_no_gang_is_left_split_and_explain_agrees(simulate, explain, seed):
    rng = random.Random(seed)
    cluster = racks(**{f"{rack}{n}": rng.randrange(4) for rack in "abc" for n in range(2)})
    jobs = [job(f"j{n}", rng.randint(1, 7), within=rng.choice([None, "rack"])) for n in range(3)]
    answer = simulate(cluster, jobs)
    for made, pods in zip(jobs, answer["workloads"].values(), strict=True):
        nodes = [answer["placed"][pod] for pod in pods if pod in answer["placed"]]
        assert len(nodes) in (0, len(pods))
        if WITHIN in made["spec"]["template"]["metadata"]["annotations"]:
            assert len({node[0] for node in nodes}) <= 1
    first_starts = answer["workloads"]["Job default/j0"][0] in answer["placed"]
    assert bool(explain(cluster, jobs, "j0")["fits"]) == first_starts
