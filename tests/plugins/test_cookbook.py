"""The rules of docs/cookbook.md, tested as a user would test them."""

import runpy
from collections import Counter
from types import SimpleNamespace

import pytest

from extender.testing import Cluster, gang, node, owner, pod
from tests.plugins.cookbook import dataset, write_cookbook

ZONE = "topology.kubernetes.io/zone"
LICENSED = {"licence": "cad"}
SPOT = {"capacity": "spot"}
RACKS = [
    node(f"{rack}{n}", labels={"rack": rack}, allocatable={"cpu": 4})
    for rack in "ab"
    for n in "123"
]


@pytest.fixture
def book(tmp_path):
    names = {}
    for file in write_cookbook(tmp_path):
        names |= runpy.run_path(file)
    return SimpleNamespace(**names)


def tally(cluster, pods):
    return Counter(placed and placed.node_name for placed in map(cluster.place, pods))


def test_each_takes_at_most_ten_lines(tmp_path):
    files = write_cookbook(tmp_path)
    assert len(files) == 8
    for file in files:
        assert sum(line[:1] not in ("", "#") for line in file.read_text().splitlines()) <= 10


def test_the_spot_share_follows_the_replicas_and_spares_other_workloads(book):
    cluster = Cluster([book.spot_share], [node("spot", labels=SPOT)])
    web = owner("Deployment", "web", replicas=10)
    assert tally(cluster, [pod(owner=web) for _ in range(10)]) == {"spot": 3, None: 7}
    scaled = owner("Deployment", "web", replicas=20)
    assert tally(cluster, [pod(owner=scaled) for _ in range(10)]) == {"spot": 3, None: 7}
    assert tally(cluster, [pod(), pod(owner=owner("Workflow", "custom"))]) == {"spot": 2}


def test_a_seat_is_taken_from_the_least_important_holder_on_any_node(book):
    holders = [pod(f"holder-{n}", labels=LICENSED, priority=n, on="ba"[n]) for n in (0, 1)]
    others = [pod("idle", priority=-1, on="a")]
    cluster = Cluster([book.seats], map(node, "abc"), holders + others, {"Seats": {"limit": 2}})
    assert set(cluster.reasons(pod(labels=LICENSED)).values()) == {"no licence seat was free"}
    assert cluster.victims(pod(labels=LICENSED, priority=5)) == ["holder-0"]
    assert cluster.victims(pod(labels=LICENSED, priority=0)) == []
    cluster.remove(holders[1])
    assert cluster.place(pod(labels=LICENSED))


def test_each_team_has_its_own_quota_in_each_zone(book):
    nodes = [node(f"{zone}{n}", labels={ZONE: zone}) for zone in "ab" for n in "123"]
    cluster = Cluster([book.zone_quota], nodes)
    for team in ("red", "blue"):
        found = tally(cluster, [pod(labels={"team": team}) for _ in range(10)])
        assert Counter(name and name[0] for name in found.elements()) == {"a": 4, "b": 4, None: 2}


def test_a_namespace_is_judged_by_its_present_labels(book):
    cluster = Cluster([book.prod_on_prod], [node("prod", labels={"env": "prod"}), node("test")])
    for env, reason in [("test", None), ("prod", "node(s) were not for production")]:
        found = cluster.reasons(pod(namespace="shop", namespace_labels={"env": env}))
        assert found == {"prod": None, "test": reason}


def test_workers_follow_the_first_even_when_its_rack_is_full(book):
    cluster, job = Cluster([book.one_rack], RACKS), owner("Job", "train", replicas=4)
    found = tally(cluster, [pod(owner=job, requests={"cpu": 4}) for _ in range(4)])
    assert found == {"a1": 1, "a2": 1, "a3": 1, None: 1}


def test_any_image_of_the_vendor_needs_a_sandbox(book):
    cluster = Cluster([book.vendor_images], [node("box", labels={"sandbox": "true"}), node("open")])
    assert list(cluster.scores(pod(images=["app", "vendor.example.com/solver"]))) == ["box"]
    assert list(cluster.scores(pod(images=["vendor.example.com.au/solver"]))) == ["box", "open"]


def test_scores_follow_the_dataset(book):
    cluster, reader = Cluster([book.near_data], map(node, "abc")), pod(labels={"dataset": "genes"})
    assert cluster.scores(reader) == {"a": 0, "b": 0, "c": 0}
    for holder in "bc":
        cluster.apply(dataset("genes", [holder]))
        assert cluster.scores(reader) == {"a": 0, "b": 0, "c": 0} | {holder: 300}
    assert set(cluster.scores(pod(namespace="other", labels={"dataset": "genes"})).values()) == {0}


def test_a_busy_node_is_open_again_once_the_figures_expire(book):
    cluster = Cluster([book.not_loaded], [node(name, allocatable={"cpu": 4}) for name in "ab"])
    items = [{"metadata": {"name": "a"}, "usage": {"cpu": "3300000000n"}}]
    book.cpu_in_use.set(book.cpu_in_use.fetch(SimpleNamespace(get=lambda _: {"items": items})))
    assert cluster.reasons(pod()) == {"a": "node(s) were too busy", "b": None}
    book.cpu_in_use.expire()
    assert cluster.reasons(pod()) == {"a": None, "b": None}


def test_a_gang_gets_all_its_seats_or_none(book):
    holder = pod("holder", labels=LICENSED, on="b1")
    cluster = Cluster([book.seats], RACKS, [holder], {"Seats": {"limit": 3}})
    members = gang("train", 3, labels=LICENSED, priority=1)
    assert cluster.place_gang(members) == 'gang "train" has no room for 3 members'
    assert cluster.place(members[0]) is None
    assert cluster.gang_victims(members) == ["holder"]
    cluster.remove(holder)
    assert [member.name for member in cluster.place_gang(members)] == [m.name for m in members]


def test_a_gang_within_a_rack_passes_over_one_that_a_rule_narrows(book):
    cluster = Cluster([book.not_loaded], RACKS)
    book.cpu_in_use.set({"a2": 4000})
    placed = cluster.place_gang(gang("train", 3, within="rack", requests={"cpu": 3}))
    assert sorted(member.node_name for member in placed) == ["b1", "b2", "b3"]
    with pytest.raises(ValueError, match="expected the members of one gang"):
        cluster.place_gang([pod()])
