"""The calls that we make to the API server."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote

import msgspec
import orjson

from extender.kube.connections import Call, Connections
from extender.kube.credentials import Credentials
from extender.kube.errors import ApiError, KubeError
from extender.kube.pruning import UNDECODABLE, Decode, Fields, decoder
from extender.kube.resources import Json, Resource

READS_AT_ONCE = 8
WRITES_AT_ONCE = 48  # above all the writer's lanes together
STREAMS_AT_ONCE = 128  # above one list or watch, and one census, for every kind
# Splitting a page blocks the event loop, but each page costs etcd a count of all that is left.
PAGE_BYTES = 4 << 20
FIRST_PAGE_ITEMS = 100
MAX_PAGE_ITEMS = 1000
PAGE_TIMEOUT = 20.0
LIST_ATTEMPTS = 3
MAX_RETRY_AFTER = 10.0
WATCH_GRACE_SECONDS = 3.0  # a watch this overdue has a dead connection

_WHOLE = decoder(None)
_VERSION_ONLY = decoder({"metadata": {"resourceVersion": None}})


class _ListMeta(msgspec.Struct, rename={"position": "resourceVersion", "token": "continue"}):
    position: str
    token: str = ""


class _Listing(msgspec.Struct):
    metadata: _ListMeta
    # Left as text: one small object at a time decodes four times as fast as a page of them.
    items: list[msgspec.Raw] | None


@dataclass(frozen=True, slots=True)
class Page:
    items: Iterable[Json]  # decoded as they are read, so only once
    resource_version: str
    version: str  # the one of the resource's versions that the server has


@dataclass(frozen=True, slots=True)
class Census:
    resource_version: str  # the whole server's, so changes to other kinds raise it too
    object_versions: list[str] | None  # None if the kind has more objects than were asked for


class KubeClient:
    """An async context manager. Every method raises KubeError, and only that, on failure."""

    def __init__(self, credentials: Credentials) -> None:
        self.server = credentials.server
        # Apart, so that a bind never queues behind a read, nor a read behind a watch.
        self._writes = Connections(credentials, WRITES_AT_ONCE)
        self._reads = Connections(credentials, READS_AT_ONCE)
        self._streams = Connections(credentials, STREAMS_AT_ONCE)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for connections in (self._writes, self._reads, self._streams):
            await connections.aclose()

    async def version(self) -> str:
        """The server's release, such as "v1.34.3". Shows that it is there and lets us in."""
        try:
            reply = await self.request("GET", "/version")
        except ApiError as error:
            verdict = "refused our credentials" if error.status in (401, 403) else "answered"
            message = f"the API server at {self.server} {verdict}: {error}"
            raise ApiError(error.status, message, error.retry_after) from None
        if "gitVersion" not in reply:
            raise self._not_an_api_server()
        return str(reply["gitVersion"])

    async def request(
        self,
        method: str,
        path: str,
        *,
        body: object = None,
        params: Mapping[str, object] | None = None,
        content_type: str = "application/json",
        timeout: float = 10.0,
    ) -> Json:
        """Any call; `path` must be quoted already. Retried only once, after a 401."""
        payload = b"" if body is None else orjson.dumps(body)
        connections = self._reads if method == "GET" else self._writes
        call = Call(method, path, params, payload, content_type, timeout)
        return self._decode(await connections.fetch(call))

    async def get_text(self, path: str) -> str:
        content = await self._reads.fetch(Call("GET", path, None, b"", "text/plain", 10.0))
        return content.decode(errors="replace")

    async def get_pod(self, namespace: str, name: str) -> Json | None:
        try:
            return await self.request("GET", _pod_path(namespace, name))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def bind(
        self,
        namespace: str,
        name: str,
        uid: str,
        node: str,
        annotations: Mapping[str, str] | None,
        *,
        send_by: float,
        timeout: float,
    ) -> None:
        """Write one Binding, which never leaves after `send_by` (time.monotonic).

        `timeout` limits the whole call, and tells the server when to give up too.
        """
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": name, "uid": _uid(uid), "annotations": dict(annotations or {})},
            "target": {"kind": "Node", "name": node},
        }
        path, body = f"{_pod_path(namespace, name)}/binding", orjson.dumps(binding)
        target = f"{path}?timeout={round(timeout * 1000)}ms"
        await self._writes.fetch(Call("POST", target, body=body, timeout=timeout, send_by=send_by))

    async def patch_pod(
        self, namespace: str, name: str, uid: str, patch: Json, *, status: bool = False
    ) -> Json:
        """A strategic merge patch. A pod of that name with another UID fails it, with a 4xx."""
        return await self.request(
            "PATCH",
            _pod_path(namespace, name) + ("/status" if status else ""),
            body=patch | {"metadata": patch.get("metadata", {}) | {"uid": _uid(uid)}},
            content_type="application/strategic-merge-patch+json",
        )

    async def delete_pod(self, namespace: str, name: str, uid: str) -> None:
        """Start a graceful deletion. Fails with 404 if the pod is gone, 409 if it was replaced."""
        options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": _uid(uid)}}
        await self.request("DELETE", _pod_path(namespace, name), body=options)

    async def create_event(self, namespace: str, event: Json) -> None:
        """Record a core/v1 Event."""
        await self.request("POST", f"/api/v1/namespaces/{_segment(namespace)}/events", body=event)

    async def list_each(
        self,
        resource: Resource,
        take: Callable[[Json], None],
        start_over: Callable[[], None],
        fields: Fields | None = None,
    ) -> None:
        """Give `take` the objects of one consistent list, afresh if it expires on the way."""
        for attempts_left in reversed(range(LIST_ATTEMPTS)):
            try:
                async with aclosing(self.pages(resource, fields)) as pages:
                    async for page in pages:
                        await asyncio.sleep(0)  # Lets the request for the next page leave.
                        for item in page.items:
                            take(item)
                return
            except ApiError as error:
                if error.status != 410 or not attempts_left:
                    raise
            start_over()

    async def pages(self, resource: Resource, fields: Fields | None = None) -> AsyncGenerator[Page]:
        """One consistent list, page by page. No page at all means the server lacks the kind."""
        for version in resource.versions:
            try:
                content = await self._fetch_page(resource, version, {"limit": FIRST_PAGE_ITEMS})
                break
            except ApiError as error:
                if error.status == 403 and resource.optional:
                    return
                # Every server has the core kinds: "no pods" must never come from a wrong address.
                if error.status != 404 or not resource.group:
                    raise
        else:
            return
        # Watch events have these; list items do not.
        type_fields = {"kind": resource.kind, "apiVersion": resource.api_version(version)}
        decode = decoder(fields)
        while True:
            listing = self._split(content)
            texts = listing.items or []
            items = (self._decode(text, decode) | type_fields for text in texts)
            page = Page(items, listing.metadata.position, version)
            if not listing.metadata.token:
                yield page
                return
            fitting = PAGE_BYTES * len(texts) // len(content) or FIRST_PAGE_ITEMS
            params = {"limit": min(fitting, MAX_PAGE_ITEMS), "continue": listing.metadata.token}
            ahead = asyncio.create_task(self._fetch_page(resource, version, params))
            try:
                yield page
                content = await ahead
            finally:
                ahead.cancel()
                await asyncio.gather(ahead, return_exceptions=True)

    async def census(self, resource: Resource, version: str, limit: int = 1) -> Census:
        """A consistent read: any other may come from a cache of the server's that is behind."""
        call = Call("GET", resource.path(version), {**resource.selector(), "limit": limit})
        listing = self._split(await self._streams.fetch(call))
        if listing.metadata.token:
            return Census(listing.metadata.position, None)
        items = (self._decode(text, _VERSION_ONLY) for text in listing.items or [])
        versions = [item.get("metadata", {}).get("resourceVersion", "") for item in items]
        return Census(listing.metadata.position, versions)

    @asynccontextmanager
    async def watch(
        self, resource: Resource, version: str, since: str, seconds: int
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """The bytes of one watch, which the server ends after `seconds`."""
        params = resource.selector() | {
            "watch": "true",
            "resourceVersion": since,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        call = Call("GET", resource.path(version), params)
        async with self._streams.open(call, seconds + WATCH_GRACE_SECONDS) as response:
            yield response.aiter_raw()

    async def _fetch_page(
        self, resource: Resource, version: str, params: Mapping[str, object]
    ) -> bytes:
        """Waits out throttling, so that one 429 does not cost a long list its earlier pages."""
        path, params = resource.path(version), {**resource.selector(), **params}
        call = Call("GET", path, params, timeout=PAGE_TIMEOUT, gzip=True)
        for _ in range(LIST_ATTEMPTS - 1):
            try:
                return await self._streams.fetch(call)
            except ApiError as error:
                if error.status != 429:
                    raise
                await asyncio.sleep(min(error.retry_after or 0.1, MAX_RETRY_AFTER))
        return await self._streams.fetch(call)

    def _split(self, content: bytes) -> _Listing:
        try:
            return msgspec.json.decode(content, type=_Listing)
        except UNDECODABLE:
            raise self._not_an_api_server() from None

    def _decode(self, content: bytes | msgspec.Raw, decode: Decode = _WHOLE) -> Json:
        try:
            reply = decode(content)
        except UNDECODABLE:
            reply = None
        if not isinstance(reply, dict):
            raise self._not_an_api_server()
        return reply

    def _not_an_api_server(self) -> KubeError:
        return KubeError(f"the reply from {self.server} is not a Kubernetes API server's")


def _pod_path(namespace: str, name: str) -> str:
    return f"/api/v1/namespaces/{_segment(namespace)}/pods/{_segment(name)}"


def _segment(name: str) -> str:
    # Quoting is not enough: the server decodes %2F before it routes. The status is the one that
    # it gives a malformed name, and tells callers that nothing was written.
    if name in ("", ".", "..") or "/" in name or "%" in name:
        raise ApiError(400, f"{name!r} is not a valid name")
    return quote(name, safe="", errors="replace")


def _uid(uid: str) -> str:
    if not uid:  # the server would take it as "any pod of that name"
        raise ApiError(400, "the pod's UID is missing")
    return uid
