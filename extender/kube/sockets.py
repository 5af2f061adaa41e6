"""Sockets for httpx on plain asyncio streams.

Its default goes through anyio, which handles each TLS record in Python. Every watch event is a
record of its own, and every bind several.
"""

import asyncio
import ssl
from typing import Any

import httpcore
import httpx

# Idle connections are dropped well before a load balancer (60 s) or the server (90 s) would.
_LIMITS = httpx.Limits(max_connections=1, keepalive_expiry=30)


def new_transport(tls: ssl.SSLContext, proxy: httpx.URL | None) -> httpx.AsyncHTTPTransport:
    """A transport that holds one connection."""
    transport = httpx.AsyncHTTPTransport(verify=tls, limits=_LIMITS, proxy=proxy)
    transport._pool._network_backend = _Backend()  # httpx does not pass on this httpcore option
    return transport


class _Backend(httpcore.AsyncNetworkBackend):
    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: object = None,
    ) -> httpcore.AsyncNetworkStream:
        try:
            async with asyncio.timeout(timeout):
                return _Stream(*await asyncio.open_connection(host, port))
        except OSError as error:
            raise _connect_error(error) from error


class _Stream(httpcore.AsyncNetworkStream):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._unsent = b""

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._unsent:  # requests are small, so there is no need to wait for room
            self._writer.write(self._unsent)
            self._unsent = b""
        async with asyncio.timeout(timeout):
            return await self._reader.read(max_bytes)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if self._writer.is_closing():
            raise httpcore.WriteError("the connection is closed")
        self._unsent += buffer  # a read follows at once, and headers and body leave in one packet

    async def aclose(self) -> None:
        self._writer.transport.abort()  # a polite TLS close would wait for a peer that may be dead

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.AsyncNetworkStream:
        try:
            async with asyncio.timeout(timeout):
                await self._writer.start_tls(ssl_context, server_hostname=server_hostname)
        except OSError as error:  # asyncio has closed the socket
            raise _connect_error(error) from error
        return self

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable":  # asked of an idle connection: has the server closed it?
            return self._reader.at_eof() or self._writer.is_closing()
        return self._writer.get_extra_info(info)


def _connect_error(error: OSError) -> httpcore.ConnectError:
    return httpcore.ConnectError("timed out" if isinstance(error, TimeoutError) else str(error))
