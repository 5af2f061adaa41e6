"""The routes that kube-scheduler calls.

Outcomes go out as HTTP 200, because the scheduler discards any other body. The routes take the raw
request and return raw bytes: FastAPI's own encoding would cost more than the decision.
"""

from collections.abc import Awaitable, Callable, Coroutine
from time import perf_counter
from typing import Any, NamedTuple

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute

from extender.actions.backend import Failure
from extender.actions.callers import Mode
from extender.model.fields import FieldError
from extender.web import wire
from extender.web.decoding import BadBody, decode_bind, decode_call, decode_preemption
from extender.web.openapi import describe
from extender.web.replies import error_response, json_response
from extender.webhook.calls import Filtered
from extender.webhook.scheduler import Scheduler


class Prefix(NamedTuple):
    path: str
    mode: Mode
    ahead: bool = False


# Routes are tried in order, and decide mode has the least time to spare.
PREFIXES = (
    Prefix("/ahead", Mode.DECIDE, ahead=True),
    Prefix("/decide", Mode.DECIDE),
    Prefix("", Mode.ADVISE),
)
OUTCOMES = ("ok", "unschedulable", "error", "malformed")


class Reply(NamedTuple):
    content: object
    outcome: str = "ok"
    status: int = 200


Verb = Callable[[Scheduler, Prefix, bytes], Awaitable[Reply]]


async def _filter(scheduler: Scheduler, prefix: Prefix, body: bytes) -> Reply:
    """Advise: every node that fits. Decide: the best one, which is reserved for the pod."""
    call, sent_nodes = decode_call(body)
    try:
        filtered, error = await scheduler.filter(call, prefix.mode, ahead=prefix.ahead), ""
    except Failure as failure:
        filtered, error = Filtered([]), str(failure)
    nodes = None
    if sent_nodes is not None:
        # Whole, because the scheduler passes these same objects on to prioritize.
        by_name = dict(zip(call.names, sent_nodes, strict=True))
        nodes = {"items": [by_name[name] for name in filtered.names]}
    content = {
        "Nodes": nodes,
        "NodeNames": None if nodes else filtered.names,
        "FailedNodes": filtered.failed,
        "FailedAndUnresolvableNodes": filtered.unresolvable,
        "Error": error,
    }
    return Reply(content, "error" if error else "ok" if filtered.names else "unschedulable")


async def _bind(scheduler: Scheduler, prefix: Prefix, body: bytes) -> Reply:
    """Check that the pod still fits the node, reserve its room, and write the Binding."""
    try:
        await scheduler.bind(decode_bind(body), prefix.mode)
    except Failure as failure:
        return Reply({"Error": str(failure)}, "error")
    return Reply({"Error": ""})


async def _prioritize(scheduler: Scheduler, prefix: Prefix, body: bytes) -> Reply:
    """Scores from 0 to 10. This reply has no place for an error, so a failure is HTTP 503."""
    call, _ = decode_call(body)
    try:
        graded = zip(call.names, scheduler.prioritize(call), strict=True)
    except Failure as failure:
        return Reply({"Error": str(failure)}, "error", 503)
    return Reply([{"Host": name, "Score": grade} for name, grade in graded])


async def _preempt(scheduler: Scheduler, prefix: Prefix, body: bytes) -> Reply:
    """Drop the nodes where the pod would still not fit, and add the victims that it needs."""
    try:
        accepted = await scheduler.preempt(*decode_preemption(body))
    except Failure as failure:
        return Reply({"NodeNameToMetaVictims": {}, "Error": str(failure)}, "error")
    victims = {
        node: {"Pods": [{"UID": uid} for uid in uids], "NumPDBViolations": violations}
        for node, (uids, violations) in accepted.items()
    }
    return Reply({"NodeNameToMetaVictims": victims}, "ok" if victims else "unschedulable")


_VERBS: dict[str, tuple[Verb, type[wire.Message], Any]] = {
    "filter": (_filter, wire.ExtenderArgs, wire.ExtenderFilterResult),
    "bind": (_bind, wire.ExtenderBindingArgs, wire.ErrorResult),
    "prioritize": (_prioritize, wire.ExtenderArgs, list[wire.HostPriority]),
    "preempt": (_preempt, wire.ExtenderPreemptionArgs, wire.ExtenderPreemptionResult),
}


class _DirectRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint  # It has no parameters for FastAPI to resolve.


def add_verbs(app: FastAPI, scheduler: Scheduler) -> None:
    for prefix in PREFIXES:
        for name, (verb, request, reply) in _VERBS.items():
            app.router.add_api_route(
                f"{prefix.path}/{name}",
                _endpoint(scheduler, prefix, name, verb),
                methods=["POST"],
                route_class_override=_DirectRoute,
                name=name,
                description=verb.__doc__,
                **describe(prefix.path.lstrip("/") or prefix.mode, request, reply),
            )


def _endpoint(
    scheduler: Scheduler, prefix: Prefix, name: str, verb: Verb
) -> Callable[[Request], Awaitable[Response]]:
    seconds = scheduler.metrics.request_seconds.labels(name, prefix.mode)
    counters = {key: scheduler.metrics.requests.labels(name, prefix.mode, key) for key in OUTCOMES}

    async def endpoint(request: Request) -> Response:
        body = await request.body()
        started = perf_counter()
        try:
            content, outcome, status = await verb(scheduler, prefix, body)
            response = json_response(content, status)
        except (BadBody, FieldError) as error:
            status = error.status if isinstance(error, BadBody) else 422
            outcome, response = "malformed", error_response(str(error), status)
        except orjson.JSONEncodeError:  # It writes fewer levels than it reads.
            outcome, response = "malformed", error_response("Nodes: nested too deeply", 400)
        counters[outcome].inc()
        seconds.observe(perf_counter() - started)
        return response

    return endpoint
