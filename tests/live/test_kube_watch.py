"""Watches against real API servers, and through the fault proxy."""

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import pairwise

import pytest

from extender.feed.kinds import KINDS
from extender.kube import client as client_module
from extender.kube import watch
from extender.kube.errors import KubeError
from extender.kube.watch import Watcher
from tests import builders as b
from tests.kube.stores import DictStore
from tests.live.kube_support import bare_pod, connect, in_loop, until
from tests.live.proxy import FaultProxy


@pytest.fixture(autouse=True)
def short_watches(monkeypatch):
    monkeypatch.setattr(watch, "WATCH_SECONDS", (1, 1))
    monkeypatch.setattr(watch, "TRIAL_WATCH_SECONDS", 1)
    monkeypatch.setattr(watch, "MIN_WATCH_SECONDS", 0.5)
    monkeypatch.setattr(watch, "MAX_BACKOFF", 0.2)


@asynccontextmanager
async def watching(kubeconfig, kind="Pod"):
    async with connect(kubeconfig) as client:
        store = DictStore()
        watcher = Watcher(client, KINDS[kind].resource, store)
        task = asyncio.create_task(watcher.run())
        try:
            await until(lambda: watcher.synced)
            yield watcher, store
        finally:
            task.cancel()
            await asyncio.wait([task])


@pytest.mark.parametrize(
    ("version", "lacking"),
    [
        ("1.34", ""),
        ("1.22", "DeviceClass"),
        (
            "1.9",
            "CSINode CSIDriver CSIStorageCapacity VolumeAttachment DeviceClass PriorityClass"
            " RuntimeClass",
        ),
    ],
    ids=["1.34", "1.22", "1.9"],
)
@in_loop
async def test_every_kind_syncs_and_stays_current_without_relisting(plane_of, version, lacking):
    plane = plane_of(version)
    async with AsyncExitStack() as stack:
        proxy = stack.enter_context(FaultProxy(plane))
        watched = {
            kind: await stack.enter_async_context(watching(proxy.kubeconfig, kind))
            for kind in KINDS
        }
        watchers, pods = [watcher for watcher, _ in watched.values()], watched["Pod"][1]
        plane.create(bare_pod("a"))
        await until(lambda: "a" in pods.objects)
        plane.patch("Pod", "a", {"status": {"phase": "Failed"}}, subresource="status")
        await until(lambda: not pods.objects)
        plane.compact()
        then = time.monotonic()
        await until(lambda: all(watcher.last_contact > then + 1 for watcher in watchers))
        assert {(watcher.relists, watcher.last_error) for watcher in watchers} == {(0, None)}
    unwatched = [
        name
        for name, kind in KINDS.items()
        if not proxy.seen(f"/{kind.resource.plural}.*watch=true")
    ]
    assert unwatched == lacking.split()


@in_loop
async def test_cut_and_refused_watches_resume_without_loss(plane, proxy):
    plane.create(bare_pod("old"))
    async with watching(proxy.kubeconfig) as (watcher, store):
        proxy.stall_watches()
        plane.delete("Pod", "old")
        plane.create(bare_pod("new"))
        proxy.answer("watch=true", 500, times=1)
        proxy.answer("watch=true", 429, retry_after=1, times=1)
        proxy.cut_watches()
        await until(lambda: throttled(proxy))
        proxy.clear()
        await until(lambda: set(store.objects) == {"new"})
        assert (watcher.relists, watcher.last_error) == (0, None)
    refusal, retry = throttled(proxy)
    assert retry.time - refusal.time >= 1


def throttled(proxy):
    """The watch that was answered 429 and the next one, once both have come."""
    return next(
        (pair for pair in pairwise(proxy.seen("watch=true")) if pair[0].status == 429), None
    )


@in_loop
async def test_a_stalled_watch_is_no_contact(plane, proxy, monkeypatch):
    monkeypatch.setattr(client_module, "WATCH_GRACE_SECONDS", 0.2)
    proxy.stall_watches()
    async with watching(proxy.kubeconfig) as (watcher, store):
        listed = watcher.last_contact
        plane.create(bare_pod("a"))
        await until(lambda: [each.status for each in proxy.seen("watch=true")].count(200) >= 2)
        assert watcher.last_contact == listed
        assert watcher.last_error.endswith("timed out")
        proxy.clear()
        await until(lambda: "a" in store.objects)
        assert watcher.last_contact > listed


@in_loop
async def test_a_restart_with_history_lost_relists(plane, proxy):
    plane.create(bare_pod("old"))
    proxy.stall_watches()
    async with watching(proxy.kubeconfig) as (watcher, store):
        plane.delete("Pod", "old")
        plane.create(bare_pod("new"))
        plane.compact()
        await asyncio.to_thread(plane.restart_apiserver)
        proxy.cut_watches()
        proxy.clear()
        await until(lambda: watcher.relists)
        assert set(store.objects) == {"new"}


@in_loop
async def test_a_version_from_the_future_does_not_hang(plane):
    async with watching(plane.kubeconfig) as (watcher, store):
        watcher._position = str(10**12)  # as after etcd is restored from a backup
        await until(lambda: watcher.relists)
        plane.create(bare_pod("a"))
        await until(lambda: "a" in store.objects)


@in_loop
async def test_delayed_events_arrive_late(plane, proxy):
    proxy.delay_watches(0.3)
    async with watching(proxy.kubeconfig) as (_, store):
        before = time.monotonic()
        plane.create(bare_pod("a"))
        await until(lambda: "a" in store.objects)
        assert time.monotonic() - before >= 0.3


def versions(objects):
    return {each["metadata"]["name"]: each["metadata"]["resourceVersion"] for each in objects}


@pytest.fixture
def endless_watches(short_watches, monkeypatch):
    """No watch ends by itself in time, so catch_up must get its own proof."""
    monkeypatch.setattr(watch, "WATCH_SECONDS", (600, 600))


@pytest.fixture(params=["few", "many"])
def size(request, monkeypatch, endless_watches):
    """A kind with few objects and one with many are proved current in different ways."""
    if request.param == "many":
        monkeypatch.setattr(watch, "FEW_OBJECTS", 1)
    return request.param


@pytest.fixture(params=["1.34", "1.22"])
def lagging(request, plane_of):
    """A proxy whose watches are late, for a cluster that has three pods."""
    plane = plane_of(request.param)
    plane.create_all([bare_pod(name) for name in "abc"])
    with FaultProxy(plane) as proxy:
        proxy.delay_watches(0.3)
        yield proxy


def write_another_kind(plane):
    """Moves the server's position to one that no event of a pod will ever carry."""
    plane.create(b.node(f"n{time.monotonic_ns()}"))


@in_loop
async def test_catching_up_shows_the_last_change_to_a_quiet_kind(lagging, size):
    plane, failed = lagging.plane, {"status": {"phase": "Failed"}}
    changes = [
        lambda: plane.patch("Pod", "a", {"metadata": {"labels": {"new": "label"}}}),
        lambda: (plane.delete("Pod", "b"), plane.create(bare_pod("b"))),
        lambda: plane.patch("Pod", "c", failed, subresource="status"),  # It leaves the selection.
    ]
    async with watching(lagging.kubeconfig) as (watcher, store):
        for change in changes:
            change()
            write_another_kind(plane)
            await watcher.catch_up()
            expected = plane.list("Pod", **watcher.resource.selector())
            assert versions(store.objects.values()) == versions(expected)
        assert (watcher.relists, watcher.last_error) == (0, None)


@in_loop
async def test_catching_up_with_a_busy_kind_shows_all_that_was_written_before(lagging, size):
    written = []

    async def write():
        for number in range(2000):
            await asyncio.to_thread(lagging.plane.create, bare_pod(f"p{number}"))
            written.append(f"p{number}")
            await asyncio.sleep(0.03)

    async with watching(lagging.kubeconfig) as (watcher, store), asyncio.TaskGroup() as group:
        writing = group.create_task(write())
        for _ in range(3):
            await until(lambda: store.objects.keys() < {*"abc", *written})
            before = set(written)
            await watcher.catch_up()
            assert before <= store.objects.keys()
        assert writing.cancel(), "it caught up only once the kind fell quiet"


@in_loop
async def test_a_stream_of_callers_keeps_none_waiting(lagging, size):
    async with watching(lagging.kubeconfig) as (watcher, _):
        write_another_kind(lagging.plane)
        callers = [asyncio.create_task(watcher.catch_up())]
        while not callers[0].done():
            await asyncio.sleep(0.1)
            callers.append(asyncio.create_task(watcher.catch_up()))
        await asyncio.gather(*callers)


@in_loop
async def test_a_stalled_watch_never_counts_as_caught_up(lagging, size, monkeypatch):
    monkeypatch.setattr(watch, "CATCH_UP_LIMIT", 1.5)
    lagging.stall_watches()
    async with watching(lagging.kubeconfig) as (watcher, _):
        lagging.plane.delete("Pod", "a")
        with pytest.raises(KubeError, match="pods is too far behind"):
            await watcher.catch_up()


@in_loop
async def test_catching_up_right_after_a_write_outwaits_the_servers_own_cache(lagging):
    lagging.clear()
    async with watching(lagging.kubeconfig) as (watcher, store):
        for number in range(30):
            lagging.plane.create(bare_pod(f"p{number}"))
            await watcher.catch_up()
            assert f"p{number}" in store.objects
    assert not lagging.seen("resourceVersion=0")  # Which a cache may answer however old it is.
