import asyncio
import os
import pty
import subprocess
import sys
import time
from datetime import UTC, datetime

import orjson
import pytest
import trustme

from extender.kube import exec_plugin, kubeconfig
from extender.kube.credentials import load_credentials
from extender.kube.errors import CredentialsError
from extender.kube.kubeconfig import find_context
from tests.kube.kubeconfigs import plugin, write_kubeconfig


@pytest.fixture(autouse=True)
def nothing_to_discover(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    for name in ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)


@pytest.fixture
def in_a_pod(monkeypatch, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.crt")
    (tmp_path / "token").write_text("first")
    (tmp_path / "namespace").write_text("runners")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")


async def token_of(loaded):
    return (await loaded.identity()).token


def load(path):
    async def server_and_token():
        loaded = await load_credentials(find_context(path))
        return loaded.server, await token_of(loaded)

    return asyncio.run(server_and_token())


def failure(path):
    with pytest.raises(CredentialsError) as raised:
        load(path)
    assert "\n" not in str(raised.value)
    assert "s3cret" not in str(raised.value)
    return str(raised.value)


def test_no_cluster_says_where_it_looked():
    assert "no kubeconfig at ~/.kube/config" in failure(None)


def test_the_home_kubeconfig_is_found_and_its_paths_are_relative_to_it(tmp_path):
    write_kubeconfig(tmp_path / ".kube/config", {"tokenFile": "token"})
    (tmp_path / ".kube/token").write_text("abc\r\n")
    assert load(None) == ("https://127.0.0.1:1", "abc")


def test_the_first_of_several_files_wins(tmp_path, monkeypatch):
    (tmp_path / "a").write_text("current-context: test\nusers: [{name: test, user: {token: a}}]")
    write_kubeconfig(tmp_path / "b", {"token": "b"})
    (tmp_path / "c").write_text("current-context: other\nclusters: null")
    monkeypatch.setenv("KUBECONFIG", ":".join(str(tmp_path / name) for name in "xabc"))
    assert load(None) == ("https://127.0.0.1:1", "a")


def test_a_kubeconfig_comes_before_the_pods_account(tmp_path, monkeypatch, in_a_pod):
    assert (load(None)[1], find_context(None).namespace) == ("first", "runners")
    with pytest.raises(CredentialsError, match="no kubeconfig"):
        find_context(None, "prod")
    write_kubeconfig(tmp_path / ".kube/config", {"token": "home"})
    assert load(None)[1] == "home"
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "named"))
    assert f"no kubeconfig at {tmp_path}/named" in failure(None)
    write_kubeconfig(tmp_path / "named", {"token": "named"})
    assert load(None)[1] == "named"


def test_a_pods_user_needs_no_home_folder(monkeypatch, in_a_pod):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr(os, "getuid", lambda: 1_000_660_000)
    assert load(None)[1] == "first"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_context_is_chosen_by_name_and_brings_its_namespace(tmp_path, encoding):
    text = """
        current-context: dev
        clusters: [{name: a, cluster: {server: a.test}}, {name: b, cluster: {server: b.test}}]
        contexts:
          - {name: dev, context: {cluster: a}}
          - {name: prod, context: {cluster: b, namespace: shop}}
    """
    (tmp_path / "config").write_text(text, encoding, newline="\r\n")
    found = [find_context(tmp_path / "config", name) for name in (None, "prod")]
    assert [(each.cluster.server, each.namespace) for each in found] == [
        ("a.test", "default"),
        ("b.test", "shop"),
    ]


def proxy_for(tmp_path, **cluster):
    context = find_context(write_kubeconfig(tmp_path / "config", {}, cluster))
    proxy = asyncio.run(load_credentials(context)).proxy
    return proxy and str(proxy.url)


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        ("api.corp.test", "", True),
        ("api.corp.test", "*", False),
        ("api.corp.test", "other.test, CORP.test", False),
        ("api.corp.test", "orp.test,,:,[,/", True),
        ("api.corp.test", ".corp.test", False),
        ("api.corp.test", "*.corp.test", False),
        ("corp.test", ".corp.test", True),
        ("corp.test", "corp.test:443", False),
        ("corp.test:6443", "corp.test:443", True),
        ("192.0.2.1", "192.0.2.0/24", False),
        ("192.0.2.1", "192.0.2.128/25,2001:db8::/32", True),
        ("192.0.2.1:6443", "192.0.2.1:6443", False),
        ("[2001:db8::1]", "2001:db8::1", False),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", False),
        ("localhost", "", False),
        ("127.0.0.2", "", False),
        ("[::1]", "", False),
        ("http://corp.test", "", False),
    ],
)
def test_the_environment_chooses_the_proxy(tmp_path, monkeypatch, server, no_proxy, proxied):
    monkeypatch.setenv("https_proxy", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(tmp_path, server=server) == ("http://127.0.0.1:1" if proxied else None)


def test_the_kubeconfigs_proxy_overrides_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://me:s3cret@127.0.0.1:1")
    own = "http://127.0.0.1:2"
    assert proxy_for(tmp_path, server="corp.test", **{"proxy-url": own}) == own
    path = write_kubeconfig(tmp_path / "config", {}, {"server": "corp.test"})
    assert "HTTPS_PROXY is not an http" in failure(path)


@pytest.mark.parametrize(("mode", "token"), [(None, "typed"), ("Always", "typed"), ("Never", "no")])
def test_a_plugin_may_talk_to_the_person_at_the_terminal(tmp_path, mode, token):
    script = """
        echo "Enter the code" >&2
        case $KUBERNETES_EXEC_INFO in *'"interactive":true'*) read code;; *) code=no;; esac
        echo "{\\"status\\": {\\"token\\": \\"$code\\"}}"
    """
    path = write_kubeconfig(tmp_path / "config", plugin(script, interactiveMode=mode))
    program = f"from tests.kube.test_credentials import *; print(load(Path({str(path)!r}))[1])"
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as typing, os.fdopen(terminal) as stdin:
        typing.write(b"typed\n")
        command = [sys.executable, "-c", f"from pathlib import Path; {program}"]
        result = subprocess.run(command, stdin=stdin, capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == (f"{token}\n", "Enter the code\n")


def test_a_service_accounts_token_is_read_again(tmp_path, monkeypatch, in_a_pod):
    async def scenario():
        loaded = await load_credentials(find_context(None))
        (tmp_path / "token").write_text("second")
        assert (loaded.server, await token_of(loaded)) == ("https://[::1]:1", "first")
        later = time.time() + 61
        monkeypatch.setattr(time, "time", lambda: later)
        assert await token_of(loaded) == "first"  # renewal runs in the background
        await asyncio.sleep(0)
        assert await token_of(loaded) == "second"

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "current-context is not set"),
        ("- s3cret", "expected a mapping"),
        ("a: 1\ntoken: s3cret: x", "config:2: not valid YAML"),
        ("token: s3cret\ntoken: s3cret2", "config:2: the key 'token' appears twice"),
        ('{"token": "s3cret" x}', "config:1: not valid JSON"),
        ("a: 1\n---\nb: 2", "holds several documents"),
        ("current-context: prod", "contexts has no entry named 'prod'"),
        ("users: s3cret", "users: Input should be a valid list"),
        pytest.param("[" * 600, "nested more than", id="deep"),
    ],
)
def test_a_bad_file_gets_one_line(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    assert message in failure(tmp_path / "config")


@pytest.mark.parametrize(
    ("user", "cluster", "message"),
    [
        ({}, {"server": None}, "cluster.server: Field required"),
        ({}, {"server": "ftp://127.0.0.1"}, "server is not an http"),
        ({}, {"proxy-url": "socks5://me:s3cret@127.0.0.1"}, "proxy-url is not an http"),
        ({}, {"certificate-authority": "gone"}, "gone: No such file"),
        ({}, {"certificate-authority-data": "YWJj"}, "not valid PEM"),
        ({"client-key-data": "s3cret"}, {}, "user.client-key-data: Base64"),
        ({"client-key-data": "YWJj"}, {}, "not a matching"),
        ({"client-key-data": "YWJj" * 100_000}, {}, "cannot load the client certificate"),
        ({"token": "s3cret\nx"}, {}, "line break"),
        ({"as": "somebody"}, {}, "not supported"),
        (plugin("echo no >&2; echo s3cret; exit 3"), {}, "exited with status 3"),
        (plugin("echo s3cret"), {}, "did not print JSON"),
        (plugin("", interactiveMode="Always"), {}, "needs a terminal"),
        (plugin("echo {}"), {}, "status: Field required"),
        (plugin("""echo '{"status": {}}'"""), {}, "neither a token"),
        (plugin("", command="./gone", installHint="Install\nit"), {}, "Install it"),
    ],
)
def test_a_bad_entry_gets_one_line(tmp_path, user, cluster, message):
    assert message in failure(write_kubeconfig(tmp_path / "config", user, cluster))


def test_a_plugin_that_hangs_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(exec_plugin, "PLUGIN_TIMEOUT", 0.05)
    assert "no answer" in failure(write_kubeconfig(tmp_path / "config", plugin("exec sleep 60")))


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_a_plugin_runs_once_for_all_callers_until_expiry(tmp_path, monkeypatch, version):
    runs, reply = tmp_path / "runs", tmp_path / "reply"
    api_version = f"client.authentication.k8s.io/{version}"
    user = plugin(
        f'echo "$KUBERNETES_EXEC_INFO" >> "$RUNS"; cat {reply}',
        apiVersion=api_version,
        env=[{"name": "RUNS", "value": str(runs)}],
        provideClusterInfo=True,
    )

    def issue(token):
        expiry = datetime.fromtimestamp(time.time() + 200, UTC)
        reply.write_bytes(orjson.dumps({"status": {"token": token, "expirationTimestamp": expiry}}))

    async def scenario():
        issue("first")
        loaded = await load_credentials(find_context(write_kubeconfig(tmp_path / "config", user)))
        assert await token_of(loaded) == "first"
        later = time.time() + 201
        monkeypatch.setattr(time, "time", lambda: later)
        issue("second")
        assert await asyncio.gather(*(token_of(loaded) for _ in range(9))) == ["second"] * 9

    asyncio.run(scenario())
    told = [orjson.loads(line) for line in runs.read_text().splitlines()]
    assert [info["apiVersion"] for info in told] == [api_version] * 2
    assert told[0]["spec"]["cluster"]["server"] == "https://127.0.0.1:1"
