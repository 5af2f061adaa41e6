"""A bare loop that binds each pending pod to one node: the most that the API server allows.

It has the extender's own API client, but no scheduler in front, no rules and no events.
"""

import asyncio
import sys
import time
from pathlib import Path

import uvloop

from extender.actions.writer import WIDTHS, Lane
from extender.feed.shapes import keep
from extender.kube.client import KubeClient
from extender.kube.credentials import load_credentials
from extender.kube.kubeconfig import find_context
from extender.kube.resources import Resource
from extender.kube.watch import Watcher


class PendingPods(asyncio.Queue):
    def put(self, pod):
        if not pod["spec"].get("nodeName"):
            self.put_nowait(pod["metadata"])

    def ignore(self, *_):
        pass

    remove = begin_list = end_list = ignore


async def keep_binding(client, pending):
    while True:
        pod = await pending.get()
        target = pod["namespace"], pod["name"], pod["uid"], "any-node"
        await client.bind(*target, None, send_by=time.monotonic() + 60, timeout=60)


async def main(kubeconfig, scheduler_name):
    # A watch that selects by node gets a short buffer, and a burst would overrun it.
    ours = f"spec.schedulerName={scheduler_name}"
    fields = keep(metadata=keep("namespace name uid"), spec=keep("nodeName"))
    resource, pending = Resource("Pod", "", ("v1",), "pods", ours), PendingPods()
    async with KubeClient(await load_credentials(find_context(Path(kubeconfig)))) as client:
        watcher = Watcher(client, resource, pending, fields)
        writers = (keep_binding(client, pending) for _ in range(WIDTHS[Lane.BIND]))
        await asyncio.gather(watcher.run(), *writers)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
