"""HTTP exchanges with the API server: authentication, deadlines, and errors put in our terms.

Each connection is an httpx transport of its own, called directly. httpx's client adds cookies,
redirects and URL merging: all CPU spent on the loop that answers the scheduler.
"""

import asyncio
import math
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from urllib.parse import urlencode

import httpx
import orjson

from extender.kube.credentials import Credentials, Identity
from extender.kube.errors import ApiError, CredentialsError, Unreachable
from extender.kube.transport import Transport


@dataclass(slots=True)
class Call(httpx.AsyncByteStream):
    """One request. It is its own body stream, which is how it knows whether it has left."""

    method: str
    path: str
    params: Mapping[str, object] | None = None
    body: bytes = field(default=b"", repr=False)
    content_type: str = "application/json"
    timeout: float = 10.0  # for the whole exchange
    send_by: float = math.inf  # time.monotonic()
    gzip: bool = False
    sent: bool = field(default=False, init=False)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if time.monotonic() > self.send_by:  # connecting took the time that was left
            raise TimeoutError
        self.sent = True
        yield self.body


class Connections:
    """At most `size` exchanges at a time; the others queue, first come first served."""

    def __init__(self, credentials: Credentials, size: int) -> None:
        self._credentials = credentials
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Transport] = []
        url = credentials.url
        self._prefix = url.raw_path.rstrip(b"/")
        self._headers = [
            (b"Host", url.netloc),
            (b"Accept", b"application/json"),
            (b"User-Agent", b"kube-extender"),
        ]

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def fetch(self, call: Call) -> bytes:
        """The body of a successful reply. Time in the queue counts towards the timeout."""
        try:
            async with asyncio.timeout(call.timeout), self.open(call) as response:
                if call.gzip:
                    return await response.aread()
                # Going through httpx's decoders would add a tenth to the cost of a Binding.
                assert isinstance(response.stream, httpx.AsyncByteStream)
                return b"".join([part async for part in response.stream])
        except TimeoutError as error:
            raise self._unreachable(call, error) from None

    @asynccontextmanager
    async def open(
        self, call: Call, read_timeout: float | None = None
    ) -> AsyncIterator[httpx.Response]:
        """A successful reply, its body still to be read."""
        try:
            patience = None if call.send_by == math.inf else call.send_by - time.monotonic()
            async with asyncio.timeout(patience):
                await self._slots.acquire()
            try:
                for last_try in (False, True):
                    identity = await self._credentials.identity()
                    request = self._request(call, identity, read_timeout)
                    transport = self._take_transport(identity.tls)
                    try:
                        response = await transport.handle_async_request(request)
                        if response.is_success:
                            yield response
                            return
                        await response.aread()
                    finally:
                        self._put_back(transport)
                    if response.status_code != 401 or last_try:
                        raise _api_error(response)
                    call.sent = False
                    self._credentials.refused(identity)
            finally:
                self._slots.release()
        except CredentialsError as error:
            raise Unreachable(str(error), sent=False) from None
        except (httpx.RequestError, OSError) as error:  # TimeoutError and ssl's are OSErrors
            raise self._unreachable(call, error) from None

    def _take_transport(self, tls: ssl.SSLContext) -> Transport:
        while self._idle:
            transport = self._idle.pop()
            if transport.tls is tls and transport.reusable:  # a new `tls` is a new certificate
                return transport
            transport.close()
        return Transport(tls, self._credentials.tls_server_name, self._credentials.proxy)

    def _put_back(self, transport: Transport) -> None:
        if transport.reusable:
            self._idle.append(transport)
        else:
            transport.close()

    def _request(self, call: Call, identity: Identity, read_timeout: float | None) -> httpx.Request:
        if time.monotonic() > call.send_by:
            raise TimeoutError
        headers = self._headers.copy()
        if identity.token:
            headers.append((b"Authorization", b"Bearer " + identity.token.encode()))
        if call.gzip:
            headers.append((b"Accept-Encoding", b"gzip"))
        if call.body:
            headers.append((b"Content-Type", call.content_type.encode()))
            headers.append((b"Content-Length", b"%d" % len(call.body)))
        target = f"{call.path}?{urlencode(call.params)}" if call.params else call.path
        # "target" stands for the URL's path and query, and spares parsing a URL.
        extensions = {"target": self._prefix + target.encode(), "timeout": {"read": read_timeout}}
        url = self._credentials.url
        return httpx.Request(call.method, url, headers=headers, stream=call, extensions=extensions)

    def _unreachable(self, call: Call, error: Exception) -> Unreachable:
        if isinstance(error, TimeoutError):
            cause = "timed out" if call.sent else "timed out before the request could be sent"
        else:
            cause = str(error) or "the connection broke"
        server = self._credentials.server
        return Unreachable(f"cannot reach the API server at {server}: {cause}", sent=call.sent)


def _api_error(response: httpx.Response) -> ApiError:
    try:
        message = str(orjson.loads(response.content)["message"])
    except (ValueError, LookupError, TypeError):  # not a Status: a load balancer's page, perhaps
        message = f"HTTP {response.status_code} {response.reason_phrase}"
        if response.headers.get("Content-Type", "").startswith("text/plain"):
            message += f": {response.content[:1000].decode(errors='replace')}"
    wait = response.headers.get("Retry-After", "")
    return ApiError(response.status_code, message, float(wait) if wait.isdecimal() else None)
