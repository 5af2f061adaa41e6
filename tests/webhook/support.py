"""A scheduler on a snapshot, with a clock and a backend that tests control."""

import asyncio
import functools

from extender.actions.binder import BindCall
from extender.actions.snapshot_backend import SnapshotBackend
from extender.feed.feed import Feed
from extender.model.pod import parse_pod
from extender.webhook.scheduler import Call, Mode, Scheduler
from tests import builders as b


class LaggingBackend(SnapshotBackend):
    """Records writes and leaves the ledger alone, like a cluster whose watch is far behind."""

    def __init__(self, ledger):
        super().__init__(ledger)
        self.writes = []
        self.faults = {}
        self.unready = None

    def unready_reason(self):
        return self.unready

    async def _write(self, *what):
        await asyncio.sleep(0)
        if fault := self.faults.get(what[:2]):
            raise fault
        self.writes.append(what)

    async def bind(self, reservation, *, send_by, timeout):
        await self._write("bind", reservation.pod.name, reservation.node)

    async def nominate(self, pod, node, annotation):
        await self._write("nominate", pod.name, node)

    async def evict(self, victim, preemptor):
        await self._write("evict", victim.name)

    async def wake(self, pod):
        await self._write("wake", pod.name)


class Rig:
    def __init__(self, *objects, **policy):
        self.ledger = b.ledger_of(*objects)
        self.backend = LaggingBackend(self.ledger)
        feed = Feed()
        feed.unready_reason = self.backend.unready_reason
        self.scheduler = Scheduler(self.ledger, b.policy_of(**policy), feed, self.backend)

    def written(self, verb):
        return [write[1:] for write in self.backend.writes if write[0] == verb]

    async def filter(self, pod, mode=Mode.DECIDE, names=None):
        nodes = self.ledger.cluster.nodes
        call = Call(parse_pod(pod), names or nodes.names(nodes.present))
        filtered = await self.scheduler.filter(call, mode)
        await self.scheduler.preemptor.finish()
        return filtered

    async def bind(self, name, node, mode=Mode.DECIDE):
        await self.scheduler.bind(BindCall("default", name, "", node), mode)

    def see(self, pod):
        self.ledger.observe_pod(parse_pod(pod))


def in_event_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run
