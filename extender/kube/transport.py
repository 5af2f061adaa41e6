"""An httpx transport for one HTTP/1.1 connection, on asyncio and httptools.

httpx's own parses HTTP in Python and takes several locks for each request. Bindings go out by the
thousand, from the loop that answers the scheduler.
"""

import asyncio
import base64
import math
import re
import ssl
import time
from collections.abc import AsyncIterator, Iterable
from typing import cast

import httptools
import httpx

from extender.kube.proxies import port_of

CONNECT_TIMEOUT = 5.0
IDLE_SECONDS = 30.0  # well before a load balancer (60 s) or the server (90 s) would hang up
MAX_UNREAD_BYTES = 1 << 20  # beyond this, the server waits for us

_TARGET = re.compile(rb"/[!-~]*")


class Transport(httpx.AsyncBaseTransport):
    """Connects at its first request. Send another only while it is `reusable`.

    A request's stream is read once the connection stands, and is then written with no wait between.
    So a stream that has not been read proves that nothing has left.
    """

    def __init__(
        self, tls: ssl.SSLContext, server_name: str | None, proxy: httpx.Proxy | None
    ) -> None:
        self.tls = tls
        self._server_name = server_name
        self._proxy = proxy
        self._socket: _Socket | None = None

    @property
    def reusable(self) -> bool:
        return self._socket is not None and self._socket.reusable

    def close(self) -> None:
        if self._socket:
            self._socket.transport.abort()  # a polite TLS close would wait for a dead peer

    async def aclose(self) -> None:
        self.close()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url, headers = request.url, request.headers.raw
        target = request.extensions.get("target") or url.raw_path
        if not _TARGET.fullmatch(target):
            raise httpx.LocalProtocolError("the path has a character that must be quoted")
        if self._proxy and url.scheme == "http":  # the proxy forwards it, and makes no tunnel
            target = b"http://" + url.netloc + target
            headers += _login(self._proxy)
        socket = self._socket or await self._connect(url)
        assert isinstance(request.stream, httpx.AsyncByteStream)
        body = b"".join([part async for part in request.stream])
        message = _head(request.method.encode(), target, headers) + body
        reply = await socket.send(message, request.extensions.get("timeout", {}).get("read"))
        return httpx.Response(reply.status, headers=reply.headers, stream=reply)

    async def _connect(self, url: httpx.URL) -> "_Socket":
        peer = self._proxy.url if self._proxy else url
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                loop = asyncio.get_running_loop()
                _, socket = await loop.create_connection(_Socket, peer.host, port_of(peer))
                self._socket = socket
                if self._proxy and peer.scheme == "https":
                    await socket.start_tls(ssl.create_default_context(), peer.host)
                if url.scheme == "https":
                    if self._proxy:
                        await _open_tunnel(socket, url, self._proxy)
                    await socket.start_tls(self.tls, self._server_name or url.host)
        except OSError as error:
            cause = "timed out" if isinstance(error, TimeoutError) else str(error)
            where = f"through the proxy {peer}: " if self._proxy else ""
            raise httpx.ConnectError(where + (cause or "the connection broke")) from error
        return socket


async def _open_tunnel(socket: "_Socket", url: httpx.URL, proxy: httpx.Proxy) -> None:
    address = b"%b:%d" % (url.copy_with(port=None).netloc, port_of(url))
    reply = await socket.send(_head(b"CONNECT", address, [(b"Host", address), *_login(proxy)]))
    socket.reply = None  # the connection cannot carry a request until TLS has started
    if not httpx.codes.is_success(reply.status):
        raise ConnectionError(f"HTTP {reply.status} {httpx.codes.get_reason_phrase(reply.status)}")


def _login(proxy: httpx.Proxy) -> list[tuple[bytes, bytes]]:
    if not proxy.raw_auth:
        return []
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(b":".join(proxy.raw_auth)))]


def _head(method: bytes, target: bytes, headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    lines = b"".join([b"%b: %b\r\n" % header for header in headers])
    return b"%b %b HTTP/1.1\r\n%b\r\n" % (method, target, lines)


class _Socket(asyncio.Protocol):
    """Hands what arrives to the reply to the latest request."""

    transport: asyncio.Transport
    reply: "_Reply | None" = None

    @property
    def reusable(self) -> bool:
        return self.reply is not None and self.reply.makes_way and not self.transport.is_closing()

    async def start_tls(self, tls: ssl.SSLContext, name: str) -> None:
        loop = asyncio.get_running_loop()
        secured = await loop.start_tls(self.transport, self, tls, server_hostname=name)
        if secured is None:
            raise ConnectionResetError
        self.transport = secured

    async def send(self, message: bytes, read_timeout: float | None = None) -> "_Reply":
        """Returns once the reply's headers are in."""
        if self.transport.is_closing():
            raise ConnectionResetError
        reply = self.reply = _Reply(self.transport, read_timeout)
        self.transport.write(message)  # requests are small, so there is no need to wait for room
        while not reply.status:
            await reply.wait_for_more()
        return reply

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self.reply:
            self.reply.feed(data)
        else:
            self.transport.abort()

    def connection_lost(self, error: Exception | None) -> None:
        if self.reply:
            self.reply.hung_up(error)


class _Reply(httpx.AsyncByteStream):
    """One reply as it arrives. The parser calls the `on_` methods."""

    def __init__(self, transport: asyncio.Transport, read_timeout: float | None) -> None:
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self._keep_alive_until = -math.inf
        self._transport = transport
        self._read_timeout = read_timeout
        self._parser = httptools.HttpResponseParser(self)
        self._unread = bytearray()
        self._complete = False
        self._error: Exception | None = None
        self._news = asyncio.Event()

    @property
    def makes_way(self) -> bool:
        """Whether it has all been read, and the server still expects another request."""
        return not self._unread and time.monotonic() < self._keep_alive_until

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._unread or not self._complete:
            if self._unread:
                part, self._unread = bytes(self._unread), bytearray()
                if len(part) > MAX_UNREAD_BYTES and not self._transport.is_closing():
                    self._transport.resume_reading()
                yield part
            else:
                await self.wait_for_more()

    async def wait_for_more(self) -> None:
        if self._error:
            raise self._error
        self._news.clear()
        async with asyncio.timeout(self._read_timeout):
            await self._news.wait()

    def feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._error = httpx.RemoteProtocolError("the reply is not HTTP")
            self._transport.abort()
        else:
            if len(self._unread) > MAX_UNREAD_BYTES:
                self._transport.pause_reading()
        self._news.set()

    def hung_up(self, error: Exception | None) -> None:
        names = {name.lower() for name, _ in self.headers}
        has_length = b"content-length" in names or b"transfer-encoding" in names
        if self.status and not (has_length or error or self._error):
            self._complete = True  # such a body ends with its connection
        self._error = self._error or httpx.ReadError(str(error or ""))
        self._news.set()

    def on_message_begin(self) -> None:
        if self._complete:  # such as the 408 with which a load balancer ends an idle connection
            raise httpx.RemoteProtocolError("a reply that nobody asked for")
        self.headers = []

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if not httpx.codes.is_informational(status):  # those come ahead of the real reply
            self.status = status

    def on_body(self, part: bytes) -> None:
        self._unread += part

    def on_message_complete(self) -> None:
        self._complete = bool(self.status)
        if self._complete and self._parser.should_keep_alive():
            self._keep_alive_until = time.monotonic() + IDLE_SECONDS
