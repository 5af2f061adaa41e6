"""A do-nothing extender: it accepts what it is offered, and binds. This is the protocol's cost.

It has the extender's own HTTP server and API client, but no cache, no watch and no rules.
"""

import asyncio
import itertools
import sys
import time
from pathlib import Path

import orjson
import uvloop
from fastapi import FastAPI, Request

from extender.kube.client import KubeClient
from extender.kube.credentials import load_credentials
from extender.kube.kubeconfig import find_context
from extender.web.replies import json_response
from extender.web.server import listen, serving


def create_app(client):
    app, turns = FastAPI(), itertools.count()

    async def offered(request):
        return orjson.loads(await request.body())["NodeNames"]

    @app.post("/decide/filter")
    async def pick(request: Request):
        names = await offered(request)
        return json_response({"NodeNames": [names[next(turns) % len(names)]]})

    @app.post("/decide/bind")
    @app.post("/bind")
    async def bind(request: Request):
        args = orjson.loads(await request.body())
        target = (args[key] for key in ("PodNamespace", "PodName", "PodUID", "Node"))
        await client.bind(*target, None, send_by=time.monotonic() + 4, timeout=10)
        return json_response({"Error": ""})

    @app.post("/filter")
    async def accept(request: Request):
        return json_response({"NodeNames": await offered(request)})

    @app.post("/prioritize")
    async def score(request: Request):
        return json_response([{"Host": name, "Score": 0} for name in await offered(request)])

    return app


async def main(kubeconfig, port):
    async with (
        KubeClient(await load_credentials(find_context(Path(kubeconfig)))) as client,
        serving(create_app(client), listen("127.0.0.1", int(port))),
    ):
        await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
