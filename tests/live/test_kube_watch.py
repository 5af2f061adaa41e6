"""Watches against real API servers, and through the fault proxy."""

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import pairwise

import pytest

from extender.feed.kinds import KINDS
from extender.kube import client as client_module
from extender.kube import watch
from extender.kube.watch import Watcher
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
