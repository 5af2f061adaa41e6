"""The routes that kube-scheduler calls.

Outcomes go out as HTTP 200, because the scheduler discards any other body. The routes take the raw
request and return raw bytes: FastAPI's own encoding would cost more than the decision.
"""

from typing import Any

import orjson
from fastapi import FastAPI, Request, Response

from extender.service.backend import Failure
from extender.service.scheduler import Filtered, Mode, Scheduler
from extender.web import wire
from extender.web.decoding import decode_bind, decode_call, decode_preemption
from extender.web.openapi import describe

PREFIXES = {Mode.DECIDE: "/decide", Mode.ADVISE: ""}


def json_response(content: Any, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


def add_verbs(app: FastAPI, scheduler: Scheduler, mode: Mode) -> None:
    prefix = PREFIXES[mode]

    @app.post(f"{prefix}/filter", **describe(mode, wire.ExtenderArgs, wire.ExtenderFilterResult))
    async def filter(request: Request) -> Response:
        """Advise: every node that fits. Decide: the best one, which is reserved for the pod."""
        call, sent_nodes = decode_call(await request.body())
        try:
            filtered, error = await scheduler.filter(call, mode), ""
        except Failure as failure:
            filtered, error = Filtered([]), str(failure)
        nodes = None
        if sent_nodes is not None:
            # Whole, because the scheduler passes these same objects on to prioritize.
            by_name = dict(zip(call.names, sent_nodes, strict=True))
            nodes = {"items": [by_name[name] for name in filtered.names]}
        return json_response(
            {
                "Nodes": nodes,
                "NodeNames": None if nodes else filtered.names,
                "FailedNodes": filtered.failed,
                "FailedAndUnresolvableNodes": filtered.unresolvable,
                "Error": error,
            }
        )

    @app.post(f"{prefix}/bind", **describe(mode, wire.ExtenderBindingArgs, wire.ErrorResult))
    async def bind(request: Request) -> Response:
        """Check that the pod still fits the node, reserve its room, and write the Binding."""
        try:
            await scheduler.bind(decode_bind(await request.body()), mode)
        except Failure as failure:
            return json_response({"Error": str(failure)})
        return json_response({"Error": ""})

    @app.post(f"{prefix}/prioritize", **describe(mode, wire.ExtenderArgs, list[wire.HostPriority]))
    async def prioritize(request: Request) -> Response:
        """Scores from 0 to 10. This reply has no place for an error, so a failure is HTTP 503."""
        call, _ = decode_call(await request.body())
        try:
            grade = scheduler.prioritize(call, mode).get
        except Failure as failure:
            return json_response({"Error": str(failure)}, 503)
        return json_response([{"Host": name, "Score": grade(name, 0)} for name in call.names])

    @app.post(
        f"{prefix}/preempt",
        **describe(mode, wire.ExtenderPreemptionArgs, wire.ExtenderPreemptionResult),
    )
    async def preempt(request: Request) -> Response:
        """Drop the nodes where the pod would still not fit, and add the victims that it needs."""
        try:
            accepted = scheduler.preempt(*decode_preemption(await request.body()))
        except Failure as failure:
            return json_response({"NodeNameToMetaVictims": {}, "Error": str(failure)})
        victims = {
            node: {"Pods": [{"UID": uid} for uid in uids], "NumPDBViolations": violations}
            for node, (uids, violations) in accepted.items()
        }
        return json_response({"NodeNameToMetaVictims": victims})
