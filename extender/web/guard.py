"""Turns away requests that a web page could have sent, and bodies that are too large.

A page can make a browser POST to loopback only with a form's Content-Type, or under a name of the
page's own that it has pointed at loopback.
"""

import ipaddress
from functools import lru_cache

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from extender.web.replies import error_response

# 5,000 whole nodes, each with its 50 images and managedFields, come to about 100 MiB.
MAX_BODY_BYTES = 256 * 2**20
_TOO_LARGE = f"the body is larger than {MAX_BODY_BYTES >> 20} MiB"


class Guard:
    def __init__(self, app: ASGIApp, *, loopback_only: bool) -> None:
        self._app = app
        self._loopback_only = loopback_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        length = headers.get(b"content-length")
        if self._loopback_only and not _names_loopback(headers.get(b"host", b"localhost")):
            refusal = error_response("the Host header must be localhost or a loopback address", 403)
        elif scope["method"] == "POST" and not _is_json(headers.get(b"content-type", b"")):
            refusal = error_response("the Content-Type header must be application/json", 415)
        elif length and int(length) > MAX_BODY_BYTES:
            refusal = error_response(_TOO_LARGE, 413)
        else:
            return await self._app(scope, receive if length else _limited(receive), send)
        return await refusal(scope, receive, send)


def _is_json(content_type: bytes) -> bool:
    return content_type.partition(b";")[0].strip().lower() == b"application/json"


@lru_cache(maxsize=16)
def _names_loopback(header: bytes) -> bool:
    host = header.decode("latin-1").lower()
    host = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _limited(receive: Receive) -> Receive:
    """For a body that does not state its length."""
    received = 0

    async def limited() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > MAX_BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return limited
