"""Pods placed by the real 1.34 scheduler, with the configuration that we print."""

from collections import Counter

import pytest

from tests import builders as b
from tests.live.extender import Extender, node_of, placements, printed_config, scheduling, settled
from tests.live.process import wait_for

each_mode = pytest.mark.parametrize("mode", ["advise", "decide"])


def pods_per_node(pods):
    return Counter(pod["spec"]["nodeName"] for pod in pods)


@each_mode
def test_a_burst_fills_the_cluster_exactly_and_a_deletion_lets_one_more_in(plane, mode):
    plane.create_all([b.node(f"n{i}", cpu=4) for i in range(50)])
    with scheduling(plane, mode):
        plane.create_all([b.pod(f"p{i}", cpu=1) for i in range(230)])
        wait_for(lambda: sum(map(bool, placements(plane).values())) >= 200, interval=0.2)
        bound, refused = settled(plane, "Insufficient cpu")
        assert (len(bound), len(refused)) == (200, 30)
        assert set(pods_per_node(bound).values()) == {4}

        plane.delete("Pod", bound[0]["metadata"]["name"])
        wait_for(lambda: sum(map(bool, placements(plane).values())) >= 200, interval=0.2)
        bound, refused = settled(plane, "Insufficient cpu")
        assert (len(bound), len(refused)) == (200, 29)
        assert set(pods_per_node(bound).values()) == {4}


@each_mode
def test_bursts_keep_to_anti_affinity_and_zone_spread(plane, mode):
    plane.create_all([b.node(f"n{i}", zone=f"z{min(i // 10, 2)}") for i in range(60)])
    solo, web = {"app": "solo"}, {"app": "web"}
    with scheduling(plane, mode):
        plane.create_all(
            [b.pod(f"solo-{i}", labels=solo, affinity=b.away_from(b.term(solo))) for i in range(70)]
            + [
                b.pod(f"web-{i}", labels=web, topologySpreadConstraints=[b.spread(web)])
                for i in range(90)
            ]
        )
        wait_for(lambda: sum(map(bool, placements(plane).values())) >= 150, interval=0.2)
        bound, refused = settled(plane, "didn't match pod anti-affinity rules")

    solos = pods_per_node(pod for pod in bound if pod["metadata"]["labels"] == solo)
    assert (len(solos), set(solos.values()), len(refused)) == (60, {1}, 10)
    webs = pods_per_node(pod for pod in bound if pod["metadata"]["labels"] == web)
    assert Counter(min(int(name[1:]) // 10, 2) for name in webs.elements()) == {0: 30, 1: 30, 2: 30}


def test_whole_nodes_work_in_place_of_names(plane):
    plane.create_all([b.node("small", cpu=1), b.node("large", cpu=8), b.node("medium", cpu=4)])
    with Extender(plane.directory, "--kubeconfig", plane.kubeconfig) as extender:
        config = printed_config(extender.url, "--mode", "decide")
        config["extenders"][0]["nodeCacheCapable"] = False
        with plane.scheduler(config=config):
            plane.create(b.pod("web", cpu=2))
            assert node_of(plane, "web") == "large"


def test_a_missing_claim_rejects_every_node_until_it_is_bound(plane):
    names = [f"n{i}" for i in range(300)]
    plane.create_all([b.node(name) for name in names])
    pod = plane.create(b.pod("db", volumes=b.mounts("data")))
    with Extender(plane.directory, "--kubeconfig", plane.kubeconfig) as extender:
        reply = extender.filter(pod, names)
        assert (reply["NodeNames"], reply["Error"]) == ([], "")
        assert reply["FailedNodes"] == dict.fromkeys(
            names, 'persistentvolumeclaim "data" not found'
        )

        plane.create_all([b.volume("disk"), b.claim("data", "disk")])
        wait_for(lambda: extender.filter(pod, names)["NodeNames"] == names)


@each_mode
def test_a_pod_waits_for_its_local_volume_with_its_room_held(plane, mode):
    plane.create_all([b.node("a", cpu=2), b.node("b", cpu=2), b.storage_class("local")])
    plane.create_all([b.volume(f"on-{n}", storage_class="local", on=n) for n in "ab"])
    plane.create(b.claim("data", storage_class="local"))
    with scheduling(plane, mode) as extender:
        plane.create(b.pod("db", cpu=2, volumes=b.mounts("data")))
        volume = wait_for(
            lambda: next(
                (v for v in plane.list("PersistentVolume") if "claimRef" in v["spec"]), None
            )
        )["metadata"]["name"]
        chosen = volume.removeprefix("on-")
        assert extender.filter(b.pod("rival", cpu=1), ["a", "b"])["FailedNodes"] == {
            chosen: "Insufficient cpu"
        }

        # The volume controller's part.
        bound = b.claim("data", volume, storage_class="local")
        plane.patch("PersistentVolumeClaim", "data", bound)
        assert node_of(plane, "db") == chosen
