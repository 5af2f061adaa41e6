"""What the pages say, read in process."""

import asyncio
import html
import random
import re

import httpx
import pytest

from extender.engine import gangs
from extender.kube.errors import ApiError
from extender.model.gang import MIN_MEMBERS
from extender.model.pod import parse_pod
from extender.web.app import create_app
from extender.web.status import routes
from tests import builders as b
from tests.status.reading import text_of
from tests.status.scene import DOWN, GPU, replicas
from tests.virtual_time import in_virtual_time
from tests.web.support import Site
from tests.webhook.support import Rig


def read(site, path, status=200):
    response = site.request("GET", path)
    assert response.status_code == status
    return text_of(response.text)


def links(site, path):
    return [
        html.unescape(to)
        for to in re.findall(r'<a [^>]*?href="(.*?)"', site.request("GET", path).text)
    ]


def bring(site, pod):
    nodes = site.ledger.cluster.nodes
    body = {"Pod": pod, "NodeNames": nodes.names(nodes.present)}
    return site.post("/decide/filter", body)["NodeNames"]


def bind(site, pod, node):
    meta = pod["metadata"]
    body = {"PodName": meta["name"], "PodNamespace": meta["namespace"], "Node": node}
    assert site.post("/decide/bind", body) == {"Error": ""}


def client_of(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")


@pytest.mark.parametrize(
    ("pod", "cause", "advice"),
    [
        ({"schedulingGates": [{"name": "quota"}]}, "scheduling gates", "spec.schedulingGates"),
        ({"volumes": b.mounts("data")}, 'claim "data" not found', 'create the claim "data"'),
        ({"annotations": {MIN_MEMBERS: "8"}}, "fewer than 8 members", "it has 3 of 8"),
        (
            {"labels": {"scheduling.x-k8s.io/pod-group": "g"}},
            '"g" not found',
            "create the PodGroup",
        ),
        ({"annotations": {MIN_MEMBERS: "3"}, "cpu": 2}, "no room for 3", "room for 1 more"),
        ({"cpu": 6}, "No node fits", "uncordon node-7"),
        ({"schedulerName": "volcano"}, "the scheduler volcano", "has not called this replica"),
        ({}, "fits 1 node now", "check that the scheduler default-scheduler is running"),
    ],
)
def test_a_group_leads_with_its_cause_and_names_the_thing_to_do(pod, cause, advice):
    nodes = [b.node("node-1"), b.node("node-7", cpu=8, unschedulable=True)]
    site = Site(*nodes, *replicas("Job", "work", 3, 10, **pod))
    for path in ("/", "/pending", "/pods/default/work-1"):
        assert re.search(f"{cause}.*{advice}", read(site, path)), read(site, path)
    assert "3 pods in default Priority 0 · waiting 10 min" in read(site, "/")


def test_a_gang_that_is_too_large_to_plan_in_one_step_shows_its_last_answer(monkeypatch):
    members = replicas("Job", "big", 65, 5, cpu=1, annotations={MIN_MEMBERS: "65"})
    site = Site(b.node("a"), *members)
    bring(site, members[0])
    monkeypatch.setattr(gangs, "plan_gang", None)
    for path in ("/", "/pods/default/big-0"):
        page = read(site, path)
        assert re.search("no room for 65 members.*run: extender explain big-0 -n default", page)


def test_stuck_pods_come_first_and_then_it_goes_by_priority_and_age():
    pods = [
        *replicas("Job", "just-created", 1, 0, priority=99),
        *replicas("Job", "young", 2, 5, cpu=9),
        *replicas("Job", "old", 2, 50, cpu=9),
        *replicas("Job", "urgent", 2, 3, cpu=9, priority=10),
    ]
    shown = re.findall(r"Job (\S+)", read(Site(b.node("a"), *pods), "/pending"))
    assert shown == ["urgent", "old", "young", "just-created"]


def test_replicas_are_one_group_for_each_reason_whatever_the_counts_of_nodes():
    pods = replicas("ReplicaSet", "web", 3, 5, cpu=9)
    pods[2]["spec"]["volumes"] = b.mounts("data")
    site = Site(b.node("a"), b.node("b"), *pods)
    bring(site, pods[0])
    site.ledger.observe_node("b", None)
    bring(site, pods[1])
    bring(site, pods[2])
    assert re.findall(r"refused (\d) pod", read(site, "/pending")) == ["2", "1"]


def test_links_alone_lead_to_every_pending_pod_and_every_node():
    nodes = [b.node(f"n{n}", zone=f"z{n % 2}") for n in range(250)]
    pods = replicas("Job", "many", 230, 5, cpu=9)
    pods += [pod for n in range(12) for pod in replicas("Job", f"few{n}", 1, 5, cpu=9)]
    site, seen, todo = Site(*nodes, *pods), set(), ["./"]
    while todo:
        for link in set(links(site, "/" + todo.pop().removeprefix("./"))) - seen:
            seen.add(link)
            todo += [] if re.match("pods/|nodes/|openapi|metrics", link) else [link]
    assert {f"pods/default/{pod['metadata']['name']}" for pod in pods} <= seen
    assert {f"nodes/n{n}" for n in range(250)} <= seen


def test_a_search_finds_pods_and_nodes_by_any_part_of_the_name_exact_ones_first():
    pods = [b.pod(f"a-web-{n}", on="web-node") for n in range(150)]
    site = Site(b.node("web-node"), b.node("other"), *pods, b.pod("web", namespace="z"))
    found = read(site, "/?q=+WEB+")
    assert re.match("151 pods and 1 node match .* web-node .* Node z/web pending", found)
    assert read(site, "/?q=web&page=2").count("default/a-web-") == 52
    assert read(site, "/?q=default/a-web-149").startswith("1 pod and 0 nodes")
    assert read(site, "/?q=.*").startswith("0 pods and 0 nodes")


def test_a_zone_is_as_full_as_its_nodes_that_take_pods():
    dead = [b.node(f"dead{n}", zone="east", status=DOWN) for n in range(3)]
    gpu = b.node("gpu", cpu=100, zone="west", extra={GPU: "2"})
    lost = b.node("lost", zone="north", extra={GPU: "2"}, unschedulable=True)
    pods = [b.pod("a", cpu=4, on="full"), b.pod("b", cpu=3, extra={GPU: 2}, on="gpu")]
    page = read(Site(*dead, b.node("full", zone="east"), gpu, lost, *pods), "/")
    assert "east 4 nodes, 1 full 3 not ready cpu 100% 0 free" in page
    assert "dead0 not ready" in page
    assert f"west 1 node, 1 full {GPU} 100% 0 free cpu 3% 97 free" in page
    assert f"{GPU} none usable" in page


def test_a_reserved_pod_is_not_on_its_node_and_a_bound_one_keeps_the_scores_that_chose_it():
    web = b.pod("web", cpu=2, memory="4Gi")
    policy = b.policy_of(priorities=["LeastRequestedPriority"])
    site = Site(b.node("roomy", cpu=8), b.node("snug"), b.node("tiny", cpu=1), web, policy=policy)
    bring(site, web)
    assert "not yet seen to be bound. The room is on roomy." in read(site, "/pods/default/web")
    assert "It is on" not in read(site, "/explain?uid=default/web")
    assert "default/web reserved" in read(site, "/nodes/roomy")

    bind(site, web, "roomy")
    site.ledger.observe_pod(parse_pod(b.pod("later", cpu=6, on="roomy")))
    page = read(site, "/pods/default/web")
    assert "It is on roomy." in page
    assert "score of 75 Runner-up snug, with 62 Scores 75 LeastRequestedPriority" in page
    assert "Fitted 2 nodes Rejected 1 Insufficient cpu" in page
    assert "Weighted scores snug 62" in read(site, "/pods/default/web?afresh=1")
    assert "cpu 100% 0 free 8 requested of 8" in read(site, "/nodes/roomy")


@in_virtual_time
async def test_both_pods_tell_of_an_eviction_and_of_one_that_failed():
    urgent = b.pod("urgent", cpu=4, priority=100)
    rig = Rig(b.node("a"), b.pod("low", cpu=2, on="a"), b.pod("tough", cpu=2, on="a"), urgent)
    rig.backend.faults["evict", "tough"] = ApiError(403, "a webhook said no")
    await rig.filter(urgent)
    rig.ledger.remove_pod("default/low")
    async with client_of(create_app(rig.scheduler)) as client:
        paths = [f"/pods/default/{name}" for name in ("urgent", "low", "tough")] + ["/?q=low"]
        preemptor, gone, spared, search = [text_of((await client.get(p)).text) for p in paths]
    failure = "eviction failed default/tough on a for default/urgent a webhook said no"
    assert "evicted default/low from a for default/urgent" in preemptor
    assert failure in preemptor
    assert failure in spared
    assert "No pod of this name is pending or running" in gone
    assert "Evicted for default/urgent, at priority 100 against its 0" in gone
    assert re.search("Pods that are gone .* evicted default/low", search)


@in_virtual_time
async def test_it_says_whether_this_replica_is_the_working_one():
    rig = Rig(b.node("a"))
    async with client_of(create_app(rig.scheduler)) as client:
        assert "No scheduler has called this replica" in (await client.get("/")).text
        await rig.filter(b.pod("web"))
        assert "Working replica" in (await client.get("/")).text
        await asyncio.sleep(300)
        assert "Idle, or now the standby" in (await client.get("/")).text


@pytest.mark.parametrize(
    ("path", "status"),
    [
        *[(path, 404) for path in ("/pods/a/b", "/nodes/b", "/pending/0", "/explain?uid=gone")],
        *[(path, 404) for path in ("/pods/%00/%ff%2f..", "/nodes/", "/explain")],
        *[(path, 200) for path in ("/nodes?page=-1", f"/pending?page={10**30}", "/nodes?zone=x")],
        *[(path, 200) for path in ("/?q=%00%ff", "/?q=" + "x" * 9000, "/?q=a&page=7")],
        *[(path, 422) for path in ("/nodes?page=x", "/decisions?outcome=x")],
    ],
    ids=lambda value: str(value)[:30],
)
def test_odd_addresses_get_a_plain_answer(path, status):
    assert Site(b.node("a")).request("GET", path).status_code == status


def test_the_api_page_has_every_path_and_field_of_the_openapi_document():
    site = Site()
    page, document = read(site, "/docs"), site.request("GET", "/openapi.json").json()
    schemas = document["components"]["schemas"].values()
    fields = {field for schema in schemas for field in schema.get("properties", ())}
    assert {*document["paths"], *fields, "PodUID"} <= set(page.replace(",", "").split())


@in_virtual_time
async def test_tabs_on_one_page_share_a_refresh(monkeypatch):
    built, build = [], routes.overview_page

    def counting(scheduler):
        built.append(1)
        return (yield from build(scheduler))

    monkeypatch.setattr(routes, "overview_page", counting)
    async with client_of(Site(b.node("a")).app) as client:
        for rounds in (1, 2):
            tabs = (client.get("/", headers={routes.REFRESH_HEADER: "1"}) for _ in range(9))
            assert all("No pod is pending" in tab.text for tab in await asyncio.gather(*tabs))
            assert len(built) == rounds


def random_cluster(chance):
    nodes = [b.node(f"n{n}", zone=f"z{n % 2}") for n in range(6)]
    placed = [b.pod(f"old{n}", cpu=1, on=f"n{n % 6}", priority=n % 2) for n in range(12)]
    pending = [
        b.pod(f"p{n}", cpu=chance.choice([1, 1, 2, 3]), priority=chance.choice([0, 5]))
        for n in range(8)
    ]
    pending += replicas("Job", "gang", 2, 5, cpu=1, annotations={MIN_MEMBERS: "2"})
    chance.shuffle(pending)
    return nodes, placed, pending


def every_path(pods):
    names = [pod["metadata"]["name"] for pod in pods]
    lists = ["/", "/pending", "/nodes", "/nodes/n0", "/?q=p", "/decisions"]
    return lists + [f"/pods/default/{name}?afresh=1" for name in names]


@pytest.mark.parametrize("seed", range(3))
@in_virtual_time
async def test_reading_changes_no_decision(seed):
    async def outcome(*, is_read):
        chance = random.Random(seed)
        nodes, placed, pending = random_cluster(chance)
        rig, answers = Rig(*nodes, *placed, *pending), []
        async with client_of(create_app(rig.scheduler)) as client:
            for pod in pending:
                for path in chance.sample(every_path(placed + pending), 12) if is_read else ():
                    assert (await client.get(path)).status_code == 200
                answers.append(await rig.filter(pod))
        return answers, rig.held(), rig.nominees(), rig.written("evict")

    unread = await outcome(is_read=False)
    assert unread[1]
    assert await outcome(is_read=True) == unread


@pytest.mark.parametrize("seed", range(3))
def test_pages_survive_changes_between_their_steps(monkeypatch, seed):
    chance, sleep, pauses = random.Random(seed), asyncio.sleep, []
    nodes, placed, pending = random_cluster(chance)

    async def change_something(_):
        pauses.append(chance.random())
        uid = parse_pod(chance.choice(placed + pending)).uid
        if pauses[-1] < 0.1:
            site.ledger.observe_node(chance.choice(nodes)["metadata"]["name"], None)
        elif pauses[-1] < 0.4:
            site.ledger.remove_pod(uid)
        elif pod := site.ledger.pending.get(uid):
            site.ledger.observe_pod(pod.on("n1"))
        await sleep(0)

    monkeypatch.setattr(routes, "WORK_SLICE", -1)
    monkeypatch.setattr(asyncio, "sleep", change_something)
    site = Site()
    for path in every_path(placed[:2] + pending):
        site = Site(*nodes, *placed, *pending)
        assert site.request("GET", path).status_code in (200, 404)
    assert len(pauses) > 100
