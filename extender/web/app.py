"""The FastAPI applications."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from extender.web.guard import Guard
from extender.web.probes import add_probes
from extender.web.replies import error_response
from extender.web.status.routes import add_status_page
from extender.web.verbs import add_verbs
from extender.web.watchdog import add_watchdog
from extender.webhook.scheduler import Scheduler

# 5,000 whole nodes, each with its 50 images and managedFields, come to about 100 MiB.
MAX_BODY_BYTES = 256 * 2**20


def create_app(scheduler: Scheduler, *, loopback_only: bool = True) -> FastAPI:
    """`loopback_only` says that callers reach it on loopback, so any other Host is refused."""
    app = FastAPI(
        title="kube-extender",
        version=version("kube-extender"),
        summary="The webhooks that kube-scheduler calls. The URL's prefix chooses the mode.",
        docs_url=None,  # The status page serves it.
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Looked for on every call.
    )
    app.add_middleware(Guard, loopback_only=loopback_only)
    add_verbs(app, scheduler)
    add_probes(app, scheduler)
    add_status_page(app, scheduler)

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        response = error_response(error.detail, error.status_code)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(ClientDisconnect)
    async def give_up(request: Request, error: ClientDisconnect) -> Response:
        return error_response("the body is incomplete", 400)

    return app


def create_probe_app(scheduler: Scheduler) -> FastAPI:
    """For the kubelet and Prometheus, which must not reach the verbs or the status page."""
    app = FastAPI(openapi_url=None)
    add_probes(app, scheduler)
    add_watchdog(app, scheduler)
    return app
