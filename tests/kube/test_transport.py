"""Replies that the real API server does not give, but load balancers and proxies do."""

import asyncio
import gzip
import random
import time
from contextlib import asynccontextmanager, closing, suppress
from itertools import pairwise

import pytest

from extender.kube import transport
from extender.kube.connections import Call, Connections
from extender.kube.credentials import Credentials
from extender.kube.errors import Unreachable
from extender.kube.kubeconfig import Cluster, User
from tests.live.kube_support import in_loop, until

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
ZIPPED = gzip.compress(b"hello")
HANG_UP = None


@asynccontextmanager
async def answering(*pieces, as_proxy_of=None):
    """Connections to a server that gives each request these pieces, and what each socket got."""
    sockets = []

    async def serve(reader, writer):
        sockets.append(requests := [])
        with closing(writer), suppress(OSError, EOFError):
            while True:
                requests.append(await reader.readuntil(b"\r\n\r\n"))
                for piece in pieces:
                    if piece is HANG_UP:
                        return
                    writer.write(piece)
                    await asyncio.sleep(0.001)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        fields = {"server": as_proxy_of, "proxy_url": url} if as_proxy_of else {"server": url}
        connections = Connections(Credentials(Cluster.model_construct(**fields), User()), 1)
        yield connections, sockets
        await connections.aclose()


async def failure(connections, call=None):
    with pytest.raises(Unreachable) as raised:
        await connections.fetch(call or Call("GET", "/"))
    return raised.value


WHOLE = {
    "a length": (HELLO, True),
    "chunks": (CHUNKED + b"2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n", True),
    "a hint first": (b"HTTP/1.1 103 Early Hints\r\nContent-Encoding: gzip\r\n\r\n" + HELLO, True),
    "gzip": (
        OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(ZIPPED), ZIPPED),
        True,
    ),
    "a last reply": (OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nhello", False),
}


@pytest.mark.parametrize(("reply", "reused"), WHOLE.values(), ids=WHOLE)
@pytest.mark.parametrize("seed", range(3))
@in_loop
async def test_a_reply_may_be_split_anywhere(reply, reused, seed):
    cuts = [0, *sorted(random.Random(seed).sample(range(1, len(reply)), 8 * seed)), len(reply)]
    async with answering(*(reply[a:b] for a, b in pairwise(cuts))) as (connections, sockets):
        for _ in range(2):
            assert await connections.fetch(Call("GET", "/", gzip=b"gzip" in reply)) == b"hello"
    assert len(sockets) == (1 if reused else 2)


@in_loop
async def test_a_body_without_a_length_ends_with_its_connection():
    async with answering(OK + b"\r\nhel", b"lo", HANG_UP) as (connections, _):
        assert await connections.fetch(Call("GET", "/")) == b"hello"


@pytest.mark.parametrize(
    "reply", [b"", OK, HELLO[:-1], CHUNKED + b"2\r\nhe\r\n", CHUNKED + b"zz\r\n", b"SSH-2.0\r\n"]
)
@in_loop
async def test_a_broken_reply_is_an_unknown_outcome(reply):
    async with answering(reply, HANG_UP) as (connections, _):
        assert (await failure(connections)).sent


@in_loop
async def test_a_reply_that_nobody_asked_for_answers_no_request():
    async with answering(HELLO + b"HTTP/1.1 408 Timeout\r\n") as (connections, sockets):
        assert [await connections.fetch(Call("GET", "/")) for _ in range(2)] == [b"hello"] * 2
    assert len(sockets) == 2


@in_loop
async def test_a_connection_is_not_used_after_a_timeout_or_a_long_rest(monkeypatch):
    async with answering(HELLO[:-1]) as (connections, sockets):
        for _ in range(2):
            with pytest.raises(Unreachable, match=r"timed out$"):
                async with connections.open(Call("GET", "/"), read_timeout=0.01) as response:
                    await response.aread()
        await until(lambda: len(sockets) == 2)
    monkeypatch.setattr(transport, "IDLE_SECONDS", 0)
    async with answering(HELLO) as (connections, sockets):
        for _ in range(2):
            await connections.fetch(Call("GET", "/"))
    assert len(sockets) == 2


@in_loop
async def test_a_slow_reader_holds_the_server_back_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(transport, "MAX_UNREAD_BYTES", 1000)
    body, parts = random.Random(0).randbytes(2 << 20), []
    async with (
        answering(OK + b"Content-Length: %d\r\n\r\n" % len(body) + body) as (connections, _),
        connections.open(Call("GET", "/")) as response,
    ):
        async for part in response.aiter_raw():
            parts.append(part)
            await asyncio.sleep(0.01)
    assert b"".join(parts) == body
    assert max(map(len, parts)) < 1 << 19


@in_loop
async def test_nothing_leaves_if_connecting_took_the_time_that_was_left(monkeypatch):
    call = Call("POST", "/", body=b"{}", send_by=time.monotonic() + 60)
    connect = transport.Transport._connect

    async def slowly(self, url):
        call.send_by = 0
        return await connect(self, url)

    monkeypatch.setattr(transport.Transport, "_connect", slowly)
    async with answering(HELLO) as (connections, sockets):
        assert not (await failure(connections, call)).sent
        await until(lambda: sockets)
    assert sockets == [[]]


@in_loop
async def test_a_path_cannot_add_headers():
    async with answering(HELLO) as (connections, sockets):
        error = await failure(connections, Call("GET", "/ HTTP/1.1\r\nX: y"))
    assert ("must be quoted" in str(error), error.sent, sockets) == (True, False, [])


@in_loop
async def test_a_proxy_forwards_plain_http():
    async with answering(HELLO, as_proxy_of="http://127.0.0.1:1/k8s") as (connections, sockets):
        await connections.fetch(Call("GET", "/api", {"limit": 1}))
    assert sockets[0][0].startswith(b"GET http://127.0.0.1:1/k8s/api?limit=1 HTTP/1.1\r\n")


@in_loop
async def test_a_proxy_that_refuses_is_named():
    refusal = b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n"
    async with answering(refusal, as_proxy_of="https://127.0.0.1:1") as (connections, _):
        error = await failure(connections)
    assert "through the proxy http://127.0.0.1" in str(error)
    assert ("407 Proxy Authentication Required" in str(error), error.sent) == (True, False)
