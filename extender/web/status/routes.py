"""The pages' paths, and their share of the event loop."""

import asyncio

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import HTMLResponse

from extender.telemetry.history import Outcome
from extender.web.status.api import api_page
from extender.web.status.nodes import node_page, nodes_page
from extender.web.status.overview import decisions_page, overview_page
from extender.web.status.page import Page, Steps, finish, problem
from extender.web.status.pending import group_page, pending_page
from extender.web.status.pods import pod_by_uid, pod_page, search_page
from extender.web.status.rendering import HEADERS, environment, render
from extender.web.status.replica import has_synced, replica_of
from extender.web.status.rules import rules_page
from extender.webhook.scheduler import Scheduler

# In seconds. A page rests after each slice of work: briefly if a person is waiting for it, and for
# long if it is an open tab's refresh. So all tabs together take at most 1/31 of the loop.
WORK_SLICE = 0.001
REST = 0.002
REST_IN_A_REFRESH = 0.030
REFRESH_HEADER = "X-Refresh"
MAX_QUERY = 512


def add_status_page(app: FastAPI, scheduler: Scheduler) -> None:
    environment()
    router, ledger = APIRouter(include_in_schema=False), scheduler.ledger
    turns = {rest: asyncio.Lock() for rest in (REST, REST_IN_A_REFRESH)}

    refreshes: dict[str, asyncio.Task[Response]] = {}

    async def answer(request: Request, steps: Steps[Page]) -> Response:
        if REFRESH_HEADER not in request.headers:
            return await in_turn(request, steps, REST)
        # Tabs on one page share a refresh, and so does one that has given up and asks again.
        url = str(request.url)
        if url not in refreshes:
            refreshes[url] = asyncio.create_task(in_turn(request, steps, REST_IN_A_REFRESH))
            refreshes[url].add_done_callback(lambda _: refreshes.pop(url))
        return await asyncio.shield(refreshes[url])

    async def in_turn(request: Request, steps: Steps[Page], rest: float) -> Response:
        async with turns[rest]:
            await asyncio.sleep(rest)
            return await finish(build(request, steps), work=WORK_SLICE, rest=rest)

    def build(request: Request, steps: Steps[Page]) -> Steps[Response]:
        replica = replica_of(scheduler)  # First, so that the page is no older than its time.
        page = yield from steps
        # Links are relative, so that they work under a proxy's prefix.
        root = "../" * (request.scope["raw_path"].count(b"/") - 1) or "./"
        html = yield from render(page, replica=replica, root=root, url=request.url)
        return HTMLResponse(html, page.status, HEADERS)

    def once_synced(steps: Steps[Page], status: int = 503) -> Steps[Page]:
        if not has_synced(scheduler.feed):
            text = "The extender has not read the cluster yet, so it cannot tell what is there."
            return problem(status, "Not synced yet", text)
        return (yield from steps)

    @router.get("/")
    async def overview(request: Request, q: str = "", page: int = 1) -> Response:
        if query := q.strip()[:MAX_QUERY]:
            return await answer(request, once_synced(search_page(scheduler, query, page)))
        return await answer(request, once_synced(overview_page(scheduler), 200))

    @router.get("/pending")
    async def pending(request: Request, page: int = 1) -> Response:
        return await answer(request, once_synced(pending_page(scheduler, page)))

    @router.get("/pending/{group}")
    async def group(request: Request, group: str, page: int = 1) -> Response:
        return await answer(request, once_synced(group_page(scheduler, group, page)))

    @router.get("/pods/{namespace}/{name:path}")
    async def pod(request: Request, namespace: str, name: str, afresh: bool = False) -> Response:
        steps = pod_page(scheduler, namespace, name, afresh=afresh)
        return await answer(request, once_synced(steps))

    @router.get("/explain")
    async def explain(request: Request, uid: str = "") -> Response:
        if pod := pod_by_uid(ledger, uid):
            steps = pod_page(scheduler, pod.namespace, pod.name, afresh=True)
            return await answer(request, once_synced(steps))
        return await answer(request, once_synced(_no_such_uid(scheduler)))

    @router.get("/nodes")
    async def nodes(request: Request, zone: str | None = None, page: int = 1) -> Response:
        return await answer(request, once_synced(nodes_page(scheduler, zone, page)))

    @router.get("/nodes/{name:path}")
    async def node(request: Request, name: str, page: int = 1) -> Response:
        return await answer(request, once_synced(node_page(scheduler, name, page)))

    @router.get("/decisions")
    async def decisions(
        request: Request, outcome: Outcome = Outcome.BOUND, page: int = 1
    ) -> Response:
        return await answer(request, decisions_page(scheduler, outcome, page))

    @router.get("/rules")
    async def rules(request: Request) -> Response:
        return await answer(request, rules_page(scheduler))

    @router.get("/docs")
    async def docs(request: Request) -> Response:
        return await answer(request, api_page(app))

    app.include_router(router)


def _no_such_uid(scheduler: Scheduler) -> Steps[Page]:
    yield
    if replica_of(scheduler).may_lack_objects:
        return problem(503, "Cannot tell", "No pod in the cache has that UID, but it is behind.")
    return problem(404, "No such pod", "No pod that is pending or running has that UID.")
