"""Runs the application under uvicorn."""

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from fastapi import FastAPI

# Seconds. The scheduler reuses an idle connection for 90, and does not resend a call that meets
# our closing it.
KEEP_ALIVE = 120
# Seconds for requests in flight at shutdown: longer than the slowest bind.
DRAIN = 25


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the caller's business."""
        yield


def listen(host: str, port: int) -> socket.socket:
    """Raises OSError at once if the address is taken, before any slow start-up work."""
    return socket.create_server((host, port), family=_family(host), backlog=2048)


def is_loopback(host: str) -> bool:
    """Whether listening on that host reaches this machine alone. May raise OSError."""
    found = socket.getaddrinfo(host or "0.0.0.0", None, _family(host))
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def url_of(listener: socket.socket, scheme: str = "http") -> str:
    host, port = listener.getsockname()[:2]
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


@asynccontextmanager
async def serving(
    app: FastAPI, listener: socket.socket, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    """Answer requests for the length of a block, then finish those in flight."""
    config = uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        ssl_context_factory=(lambda *_: tls) if tls else None,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=KEEP_ALIVE,
        timeout_graceful_shutdown=DRAIN,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await task
