"""The FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from starlette.requests import ClientDisconnect

from extender.model.fields import FieldError
from extender.service.scheduler import Scheduler
from extender.web.decoding import MalformedJson
from extender.web.verbs import PREFIXES, add_verbs, json_response


def create_app(scheduler: Scheduler) -> FastAPI:
    app = FastAPI(
        title="kube-extender",
        version=version("kube-extender"),
        summary="The webhooks that kube-scheduler calls. The URL's prefix chooses the mode.",
        redoc_url=None,
    )
    for mode in PREFIXES:
        add_verbs(app, scheduler, mode)

    @app.get("/healthz", tags=["probes"], response_class=PlainTextResponse)
    async def healthz() -> str:
        """The process answers."""
        return "ok"

    @app.get(
        "/readyz",
        tags=["probes"],
        response_class=PlainTextResponse,
        responses={503: {"description": "Not ready, and why."}},
    )
    async def readyz() -> Response:
        """The cache is synced and current."""
        reason = scheduler.backend.unready_reason()
        return PlainTextResponse(reason or "ok", 503 if reason else 200)

    @app.exception_handler(ClientDisconnect)
    @app.exception_handler(MalformedJson)
    @app.exception_handler(FieldError)
    async def refuse(request: Request, error: Exception) -> Response:
        return json_response({"Error": str(error)}, 422 if isinstance(error, FieldError) else 400)

    return app
