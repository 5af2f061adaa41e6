"""The status page, and an explanation of each pending pod. Both only read."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from datetime import UTC, datetime
from itertools import chain, islice
from typing import TypeVar

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from extender.model.pod import Pod
from extender.pacing import paced
from extender.rules.contract import RuleError
from extender.telemetry.history import Outcome
from extender.web.status_map import HeatMap
from extender.webhook.scheduler import Scheduler
from extender.whatif.explanation import Explainer

T = TypeVar("T")

PENDING_SHOWN = 100
DECISIONS_SHOWN = 50
# Seconds. The pages share the event loop with filter, so they work in slices and rest between.
WORK_SLICE = 0.001
REST = 0.002

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:;"
    " frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


def add_status_page(app: FastAPI, scheduler: Scheduler) -> None:
    environment = Environment(
        loader=PackageLoader("extender.web"),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["clock"] = lambda at: f"{datetime.fromtimestamp(at, UTC):%H:%M:%S}"
    environment.filters["grouped"] = "{:,}".format
    for name in environment.list_templates():  # Compiling is slow, so not during a request.
        environment.get_template(name)
    ledger = scheduler.ledger
    one_reader = asyncio.Lock()  # So that many open tabs take no more of the loop than one.

    async def render(name: str, status: int = 200, **context: object) -> Response:
        context["unready"] = scheduler.feed.unready_reason()
        pieces = environment.get_template(name).generate(context)
        return HTMLResponse("".join([piece async for piece in _paced(pieces)]), status, _HEADERS)

    @app.get("/", include_in_schema=False)
    async def status() -> Response:
        async with one_reader:
            nodes, heat_map = ledger.cluster.nodes, HeatMap()
            async for node in _paced(nodes.states(nodes.present)):
                heat_map.add(node)
            decisions = sorted(chain(*map(scheduler.history.kept, Outcome)), key=lambda e: e.at)
            return await render(
                "status.html",
                ledger=ledger,
                watchers=scheduler.feed.watchers,
                now=time.monotonic(),
                heat_map=heat_map,
                pending=_pending(scheduler),
                latest={decision.pod: decision for decision in decisions},
                decisions=decisions[::-1][:DECISIONS_SHOWN],
            )

    @app.get("/explain", include_in_schema=False)
    async def explain(uid: str = "") -> Response:
        async with one_reader:
            pod = ledger.cluster.pods.get(uid) or ledger.pending.get(uid)
            if not pod:
                return await render("problem.html", 404, problem="That pod is no longer there.")
            if reason := scheduler.feed.unready_reason():
                return await render("problem.html", 503, problem=reason)
            explainer = Explainer(ledger.cluster, scheduler.policy, pod)
            try:
                async for _ in _paced(explainer.steps()):
                    pass
            except RuleError as error:
                return await render("problem.html", 500, problem=str(error))
            return await render("explanation.html", pod=pod, found=explainer.explanation)


def _pending(scheduler: Scheduler) -> list[Pod]:
    """Those that we refused come first."""
    pending = scheduler.ledger.pending
    refused = islice(reversed(scheduler.waiters.by_uid), 10 * PENDING_SHOWN)
    uids = dict.fromkeys(chain(refused, islice(pending, PENDING_SHOWN)))
    return [pending[uid] for uid in uids if uid in pending][:PENDING_SHOWN]


async def _paced(items: Iterable[T]) -> AsyncIterator[T]:
    await asyncio.sleep(REST)
    async for item in paced(items, work=WORK_SLICE, rest=REST):
        yield item
