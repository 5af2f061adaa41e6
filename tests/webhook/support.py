"""A running scheduler in virtual time, on a cluster whose watch shows only what a test says."""

import asyncio

from extender.actions.callers import Mode
from extender.actions.snapshot_backend import SnapshotBackend
from extender.feed.feed import Feed
from extender.model.pod import parse_pod
from extender.webhook.calls import BindCall, Call
from extender.webhook.scheduler import Scheduler
from tests import builders as b


class LaggingBackend(SnapshotBackend):
    """Records writes and leaves the ledger alone, like a cluster whose watch is far behind."""

    def __init__(self, ledger):
        super().__init__(ledger)
        self.writes = []
        self.tries = []
        self.faults = {}
        self.delay = 0

    async def _write(self, *what):
        self.tries.append((asyncio.get_running_loop().time(), *what))
        await asyncio.sleep(self.delay)
        if fault := self.faults.get(what[:2]):
            raise fault
        self.writes.append(what)

    async def bind(self, placement, *, send_by, timeout):
        await self._write("bind", placement.pod.name, placement.node)

    async def nominate(self, pod, node, annotation):
        await self._write("nominate", pod.name, node)

    async def evict(self, victim, preemptor):
        await self._write("evict", victim.name)

    async def wake(self, pod):
        await self._write("wake", pod.name)

    async def mark_scheduled(self, pod):
        await self._write("repair", pod.name)

    async def announce(self, pod, reason, message, related, age):
        await self._write("event", pod.name, reason)


class ScriptedFeed(Feed):
    unready = None

    def __init__(self):
        super().__init__()
        self.behind = []
        """Changes that show only once somebody waits for the watches."""

    def unready_reason(self):
        return self.unready

    async def catch_up(self):
        while self.behind:
            self.behind.pop(0)()


class Rig:
    def __init__(self, *objects, **policy):
        self.ledger = b.ledger_of(*objects)
        self.backend, self.feed = LaggingBackend(self.ledger), ScriptedFeed()
        clock = asyncio.get_running_loop().time
        self.scheduler = Scheduler(
            self.ledger, b.policy_of(**policy), self.feed, self.backend, clock=clock
        )
        self._running = asyncio.create_task(self._run())

    async def _run(self):
        async with self.scheduler.running():
            await asyncio.Event().wait()

    def written(self, verb):
        assert not self._running.done(), self._running.exception()
        return [write[1:] for write in self.backend.writes if write[0] == verb]

    async def filter(self, pod, mode=Mode.DECIDE, names=None, ahead=False):
        nodes = self.ledger.cluster.nodes
        call = Call(parse_pod(pod), names or nodes.names(nodes.present))
        filtered = await self.scheduler.filter(call, mode, ahead=ahead)
        await asyncio.sleep(0.001)  # What it started in the background takes no time.
        return filtered

    async def bind(self, name, node, mode=Mode.DECIDE):
        await self.scheduler.bind(BindCall("default", name, "", node), mode)

    def see(self, *pods):
        for pod in pods:
            self.ledger.observe_pod(parse_pod(pod))

    def held(self):
        """The node of each pod that has a reservation."""
        return {r.pod.name: r.node for r in self.ledger.reservations.values()}

    def nominees(self):
        return {pod.name: pod.node_name for pod in self.ledger.cluster.nominees.values()}


LEAVING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
