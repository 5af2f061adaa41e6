import asyncio
import time
from datetime import UTC, datetime

import orjson
import pytest
import trustme

from extender.kube import credentials, exec_plugin
from extender.kube.credentials import load_credentials
from extender.kube.errors import CredentialsError
from tests.kube.kubeconfigs import plugin, write_kubeconfig


@pytest.fixture(autouse=True)
def nothing_to_discover(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


async def token_of(loaded):
    return (await loaded.identity()).token


def load(path):
    async def server_and_token():
        loaded = await load_credentials(path)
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


def test_a_service_account_comes_first_and_its_token_is_read_again(tmp_path, monkeypatch):
    write_kubeconfig(tmp_path / ".kube/config", {"token": "home"})
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.crt")
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")

    async def scenario():
        (tmp_path / "token").write_text("first")
        loaded = await load_credentials(None)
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
        ("a: 1\ntoken: s3cret: x", "not valid YAML at line 2"),
        ("token: s3cret\ntoken: s3cret2", "a key is repeated at line 2"),
        ("current-context: prod", "contexts has no entry named 'prod'"),
        ("users: s3cret", "users: Input should be a valid list"),
        pytest.param("[" * 600, "not valid YAML", id="deep"),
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
        ({"token": "s3cret\nx"}, {}, "line break"),
        ({"as": "somebody"}, {}, "not supported"),
        (plugin("echo no >&2; echo s3cret; exit 3"), {}, "exited with status 3: no"),
        (plugin("echo s3cret"), {}, "did not print JSON"),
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
        loaded = await load_credentials(write_kubeconfig(tmp_path / "config", user))
        assert await token_of(loaded) == "first"
        later = time.time() + 201
        monkeypatch.setattr(time, "time", lambda: later)
        issue("second")
        assert await asyncio.gather(*(token_of(loaded) for _ in range(9))) == ["second"] * 9

    asyncio.run(scenario())
    told = [orjson.loads(line) for line in runs.read_text().splitlines()]
    assert [info["apiVersion"] for info in told] == [api_version] * 2
    assert told[0]["spec"]["cluster"]["server"] == "https://127.0.0.1:1"
