"""Turns away requests that a web page could have sent.

A page can make a browser POST to loopback only with a form's Content-Type, or under a name of the
page's own that it has pointed at loopback.
"""

import ipaddress
from functools import lru_cache

from starlette.types import ASGIApp, Receive, Scope, Send

from extender.web.replies import error_response


class Guard:
    def __init__(self, app: ASGIApp, *, loopback_only: bool) -> None:
        self._app = app
        self._loopback_only = loopback_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        if self._loopback_only and not _names_loopback(headers.get(b"host", b"localhost")):
            refusal = error_response("the Host header must be localhost or a loopback address", 403)
        elif scope["method"] == "POST" and not _is_json(headers.get(b"content-type", b"")):
            refusal = error_response("the Content-Type header must be application/json", 415)
        else:
            return await self._app(scope, receive, send)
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
