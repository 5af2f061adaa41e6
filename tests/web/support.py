"""The application on a snapshot, called in process."""

import asyncio

import httpx
import orjson

from extender.actions.snapshot_backend import SnapshotBackend
from extender.feed.feed import Feed
from extender.web.app import create_app
from extender.webhook.scheduler import Scheduler
from tests import builders as b

JSON = {"Content-Type": "application/json"}


class Site:
    def __init__(self, *objects, policy=None, make_app=create_app):
        self.ledger = b.ledger_of(*objects)
        self.scheduler = Scheduler(
            self.ledger, policy or b.policy_of(), Feed(), SnapshotBackend(self.ledger)
        )
        self.app = make_app(self.scheduler)

    def request(self, method, path, **options):
        async def send():
            transport = httpx.ASGITransport(self.app)
            async with httpx.AsyncClient(
                transport=transport, base_url="http://localhost"
            ) as client:
                return await client.request(method, path, **options)

        return asyncio.run(send())

    def send(self, path, body):
        content = body if isinstance(body, bytes) else orjson.dumps(body)
        return self.request("POST", path, content=content, headers=JSON)

    def post(self, path, body):
        response = self.send(path, body)
        assert response.status_code == 200, response.text
        return response.json()
