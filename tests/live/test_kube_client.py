"""Credentials and single calls, against the real API server."""

import asyncio
import base64
import ssl
import time
from contextlib import asynccontextmanager, closing, suppress

import orjson
import pytest
import typer

from extender.cli.main import app
from extender.feed.kinds import KINDS
from extender.kube import client as client_module
from extender.kube.errors import ApiError, Unreachable
from tests import builders as b
from tests.cli.asking import run
from tests.kube.kubeconfigs import plugin, write_kubeconfig
from tests.live.kube_support import bare_pod, connect, in_loop, until
from tests.live.process import free_port


def bind(client, pod, *, within=30, timeout=30):
    name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
    send_by = time.monotonic() + within
    return client.bind("default", name, uid, "n1", {"a": "b"}, send_by=send_by, timeout=timeout)


async def status_of(call):
    with pytest.raises(ApiError) as raised:
        await call
    return raised.value.status


async def was_sent(call):
    with pytest.raises(Unreachable) as raised:
        await call
    return raised.value.sent


async def whoami(client):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    review = await client.request("POST", path, body={"kind": "SelfSubjectReview"})
    return review["status"]["userInfo"]["username"]


@pytest.fixture
def kubeconfig(plane, tmp_path):
    cluster = {"server": plane.url, "certificate-authority": str(plane.ca_file)}
    return lambda user, more=None: write_kubeconfig(
        tmp_path / "config", user, cluster | (more or {})
    )


def certificate(plane, name):
    issued = plane.ca.issue_cert("client.test", common_name=name)
    return issued.cert_chain_pems[0].bytes(), issued.private_key_pem.bytes()


@in_loop
async def test_a_client_certificate(plane, kubeconfig):
    cert, key = (base64.b64encode(pem).decode() for pem in certificate(plane, "carol"))
    async with connect(kubeconfig({"client-certificate-data": cert, "client-key-data": key})) as c:
        assert await whoami(c) == "carol"


@in_loop
async def test_a_plugins_new_certificate_replaces_open_connections(plane, kubeconfig, tmp_path):
    def issue(name):
        cert, key = map(bytes.decode, certificate(plane, name))
        status = {"clientCertificateData": cert, "clientKeyData": key}
        status["expirationTimestamp"] = "2020-01-01T00:00:00Z"
        (tmp_path / "reply").write_bytes(orjson.dumps({"status": status}))

    issue("first")
    async with connect(kubeconfig(plugin(f"cat {tmp_path}/reply"))) as client:
        assert await whoami(client) == "first"
        issue("second")
        assert await whoami(client) == "second"


@in_loop
async def test_a_401_rereads_the_token(plane, kubeconfig, tmp_path):
    token = tmp_path / "token"
    token.write_text("stale")
    async with connect(kubeconfig({"tokenFile": "token"})) as client:
        with pytest.raises(ApiError, match=f"{plane.url} refused our credentials: Unauthorized"):
            await client.version()
        token.write_text(plane.token)
        assert await client.version() == "v1.34.3"


@in_loop
async def test_a_failed_renewal_sends_nothing(kubeconfig, tmp_path):
    (tmp_path / "token").write_text("stale")
    async with connect(kubeconfig({"tokenFile": "token"})) as client:
        (tmp_path / "token").unlink()
        assert not await was_sent(bind(client, {"metadata": {"name": "a", "uid": "u"}}))


@pytest.mark.parametrize(
    ("cluster", "trusted"),
    [
        ({"tls-server-name": "kubernetes.test"}, True),
        ({"tls-server-name": "other.test"}, False),
        ({"certificate-authority": None}, False),
        ({"certificate-authority": None, "insecure-skip-tls-verify": True}, True),
    ],
)
@in_loop
async def test_the_servers_certificate_is_checked(plane, kubeconfig, cluster, trusted):
    async with connect(kubeconfig({"token": plane.token}, cluster)) as client:
        if trusted:
            assert await whoami(client) == "admin"
        else:
            with pytest.raises(Unreachable, match="certificate verify failed"):
                await client.version()


@asynccontextmanager
async def tunnelling(plane, tls=None):
    """A proxy that leads to the API server whatever is asked: its port, and the requests it got."""
    asked = []

    async def pipe(reader, writer):
        with closing(writer), suppress(OSError):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)

    async def tunnel(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", plane.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0, ssl=tls) as server:
        yield server.sockets[0].getsockname()[1], asked


@pytest.mark.parametrize("scheme", ["http", "https"])
@in_loop
async def test_proxy_url_tunnels_and_the_servers_name_is_checked(
    plane, kubeconfig, monkeypatch, scheme
):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    plane.ca.issue_cert("127.0.0.1").configure_cert(tls)
    monkeypatch.setenv("SSL_CERT_FILE", str(plane.ca_file))
    async with tunnelling(plane, tls if scheme == "https" else None) as (port, asked):
        cluster = {"proxy-url": f"{scheme}://me:p%40ss@127.0.0.1:{port}"}
        async with connect(kubeconfig({"token": plane.token}, cluster)) as client:
            assert await whoami(client) == await whoami(client) == "admin"
        [request] = asked
        assert request.startswith(f"CONNECT 127.0.0.1:{plane.port} ")
        assert f"Proxy-Authorization: Basic {base64.b64encode(b'me:p@ss').decode()}" in request
        assert plane.token not in request
        async with connect(kubeconfig({}, cluster | {"tls-server-name": "other.test"})) as client:
            with pytest.raises(Unreachable, match="certificate verify failed"):
                await client.version()


@in_loop
async def test_https_proxy_tunnels(plane, kubeconfig, monkeypatch):
    async with tunnelling(plane) as (port, asked):
        monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{port}")
        monkeypatch.setenv("NO_PROXY", "other.test")
        path = kubeconfig({"token": plane.token}, {"server": "https://kubernetes.test"})
        async with connect(path) as client:
            assert await whoami(client) == "admin"
    assert asked[0].startswith("CONNECT kubernetes.test:443 ")


def test_explain_and_simulate_take_a_context_and_its_namespace(plane, tmp_path):
    config = orjson.loads(plane.kubeconfig.read_bytes())
    shop = {"cluster": "test", "user": "test", "namespace": "shop"}
    config["contexts"].append({"name": "shop", "context": shop})
    (tmp_path / "config").write_bytes(orjson.dumps(config))
    (tmp_path / "pod.json").write_bytes(orjson.dumps(bare_pod("a") | {"apiVersion": "v1"}))
    plane.create(b.node("n"))
    chosen = ["--kubeconfig", tmp_path / "config", "--context", "shop", "-f", tmp_path / "pod.json"]
    for command, more, namespace in [
        ("explain", [], "shop"),
        ("simulate", [], "shop"),
        ("explain", ["-n", "other"], "other"),
    ]:
        result = run(command, *chosen, *more)
        assert (result.exit_code, f"{namespace}/a" in result.stdout) == (0, True), result.output


def test_every_command_that_takes_a_kubeconfig_takes_a_context():
    for name, command in typer.main.get_command(app).commands.items():
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert ("--context" in flags) == ("--kubeconfig" in flags), name


@in_loop
async def test_an_unreachable_server_is_named(plane):
    url = f"https://127.0.0.1:{free_port()}"
    async with connect(plane.kubeconfig_for(url)) as client:
        with pytest.raises(Unreachable, match=f"cannot reach the API server at {url}") as raised:
            await client.version()
    assert not raised.value.sent


@in_loop
async def test_a_wrong_address_is_not_an_empty_cluster(plane):
    async with connect(plane.kubeconfig_for(f"{plane.url}/wrong")) as client:
        assert await status_of(client.list_each(KINDS["Pod"].resource, print, print)) == 404


@in_loop
async def test_writes_reach_only_the_pod_with_that_uid(plane):
    pod = plane.create(bare_pod("a"))
    uid, label = pod["metadata"]["uid"], {"metadata": {"labels": {"x": "y"}}}
    nominate = {"status": {"nominatedNodeName": "n1"}}
    async with connect(plane.kubeconfig) as client:
        for call in (
            bind(client, {"metadata": {"name": "a", "uid": "other"}}),
            client.patch_pod("default", "a", "other", label),
            client.patch_pod("default", "a", "other", nominate, status=True),
            client.delete_pod("default", "a", "other"),
        ):
            assert await status_of(call) in (409, 422)
        assert await status_of(client.delete_pod("default", "a", "")) == 400
        assert await client.get_pod("default", "a") == pod

        await client.patch_pod("default", "a", uid, label)
        patched = await client.patch_pod("default", "a", uid, nominate, status=True)
        assert patched["status"]["nominatedNodeName"] == "n1"
        await bind(client, pod)
        assert await status_of(bind(client, pod)) == 409
        await client.delete_pod("default", "a", uid)
    after = plane.get("Pod", "a")
    assert after["spec"]["nodeName"] == "n1"
    assert after["metadata"]["labels"] == {"x": "y"}
    assert after["metadata"]["annotations"] == {"a": "b"}
    assert after["metadata"]["deletionGracePeriodSeconds"] == 30


@in_loop
async def test_odd_names_reach_no_other_path(plane):
    plane.create(bare_pod("a"))
    async with connect(plane.kubeconfig) as client:
        for name in ("", ".", "..", "a/status", "a%2Fstatus"):
            assert await status_of(client.get_pod("default", name)) == 400
            assert await status_of(client.get_pod(name, "a")) == 400
        for name in ("a?x=1", "a#b", "a b\r\n", "é", "gone"):
            assert await client.get_pod("default", name) is None


@in_loop
async def test_an_event_is_recorded(plane):
    about = {"kind": "Pod", "namespace": "default", "name": "a"}
    async with connect(plane.kubeconfig) as client:
        await client.create_event("default", {"metadata": {"name": "e"}, "involvedObject": about})
    assert plane.get("Event", "e")["involvedObject"] == about


@in_loop
async def test_a_bind_tells_the_server_when_to_give_up(plane, proxy):
    pod = plane.create(bare_pod("a"))
    async with connect(proxy.kubeconfig) as client:
        proxy.answer("/binding", 429, retry_after=60, times=1)
        assert await status_of(bind(client, pod)) == 429
        await bind(client, pod)
    assert proxy.requests[0].line.endswith("?timeout=30000ms")


@in_loop
async def test_a_lost_or_late_reply_is_an_unknown_outcome(plane, proxy):
    lost, late = plane.create_all([bare_pod("lost"), bare_pod("late")])
    proxy.drop_reply("lost/binding")
    proxy.delay_reply("late/binding", 60)
    async with connect(proxy.kubeconfig) as client:
        assert await was_sent(bind(client, lost))
        assert await was_sent(bind(client, late, timeout=1))
    assert plane.get("Pod", "lost")["spec"]["nodeName"] == "n1"


@in_loop
async def test_a_bind_still_queued_at_its_deadline_is_dropped(plane, proxy, monkeypatch):
    monkeypatch.setattr(client_module, "WRITES_AT_ONCE", 8)
    *slow, queued = plane.create_all([bare_pod(f"p{i}") for i in range(9)])
    proxy.delay_reply("/binding", 60, times=8)
    async with connect(proxy.kubeconfig) as client:
        in_flight = [asyncio.create_task(bind(client, pod)) for pod in slow]
        await until(lambda: len(proxy.requests) == 8)
        assert not await was_sent(bind(client, queued, within=0.05))
        assert await client.get_pod("default", "p8") == queued  # reads do not queue behind writes
        for task in in_flight:
            task.cancel()
        await asyncio.wait(in_flight)
        assert not await was_sent(bind(client, queued, within=-1))
        assert not proxy.seen("p8/binding")
        await bind(client, queued)  # the slots came back


@in_loop
async def test_a_list_is_paged_and_outlives_throttling_and_expiry(plane, proxy, monkeypatch):
    monkeypatch.setattr(client_module, "FIRST_PAGE_ITEMS", 2)
    monkeypatch.setattr(client_module, "MAX_PAGE_ITEMS", 2)
    plane.create_all([bare_pod(name) for name in "abcde"])
    plane.create(bare_pod("finished") | {"status": {"phase": "Failed"}})
    proxy.answer("continue=", 410, times=1)
    proxy.answer("continue=", 429, times=1)
    async with connect(proxy.kubeconfig) as client:
        pods = []
        await client.list_each(KINDS["Pod"].resource, pods.append, pods.clear)
    assert [(pod["kind"], pod["metadata"]["name"]) for pod in pods] == [("Pod", n) for n in "abcde"]
    assert [request.status for request in proxy.requests[:5]] == [200, 410, 200, 429, 200]
