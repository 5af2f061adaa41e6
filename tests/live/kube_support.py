"""Helpers for the live tests of extender.kube."""

import asyncio
import functools
from contextlib import asynccontextmanager

import uvloop

from extender.kube.client import KubeClient
from extender.kube.credentials import load_credentials
from extender.kube.kubeconfig import find_context


def in_loop(test):
    """Run an async test on the event loop that the service uses."""

    @functools.wraps(test)
    def run(**fixtures):
        uvloop.run(test(**fixtures))

    return run


@asynccontextmanager
async def connect(kubeconfig):
    async with KubeClient(await load_credentials(find_context(kubeconfig))) as client:
        yield client


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def bare_pod(name):
    spec = {"containers": [{"name": "main", "image": "none"}]}
    return {"kind": "Pod", "metadata": {"name": name}, "spec": spec}
