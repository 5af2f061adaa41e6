"""Mutual TLS, stale caches and shutdown, against the real control plane."""

import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
import trustme

from tests import builders as b
from tests.live.extender import COMMAND, Extender, node_of, printed_config
from tests.live.process import Process, free_port, wait_for

SAMPLE_CLUSTER = Path(__file__).parents[2] / "extender/cli/sample-cluster.yaml"


def write_identity(ca, name, folder):
    identity = ca.issue_cert(name)
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    identity.cert_chain_pems[0].write_to_path(cert)
    identity.private_key_pem.write_to_path(key)
    return cert, key


def test_under_mutual_tls_the_scheduler_gets_in_and_strangers_do_not(plane, tmp_path):
    ca, ca_file = trustme.CA(), tmp_path / "ca.crt"
    ca.cert_pem.write_to_path(ca_file)
    cert, key = write_identity(ca, "127.0.0.1", tmp_path)
    port, metrics_port = free_port(), free_port()
    url = f"https://127.0.0.1:{port}"
    command = [*COMMAND, "serve", "--kubeconfig", plane.kubeconfig, "--port", port]
    command += ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-client-ca-file", ca_file]
    plane.create(b.node("n"))
    with Process([*command, "--metrics-port", metrics_port], tmp_path / "log"):
        wait_for(lambda: '"ready"' in (tmp_path / "log").read_text())
        cert, key = write_identity(ca, "scheduler", tmp_path)
        files = ["--ca-file", ca_file, "--cert-file", cert, "--key-file", key]
        with plane.scheduler(config=printed_config(url, "--mode", "decide", *files)):
            plane.create(b.pod("web"))
            assert node_of(plane, "web") == "n"

        for identity in (None, write_identity(trustme.CA(), "stranger", tmp_path)):
            tls = ssl.create_default_context(cafile=ca_file)
            if identity:
                tls.load_cert_chain(*identity)
            with pytest.raises(httpx.TransportError):
                httpx.get(f"{url}/healthz", verify=tls, trust_env=False)

        metrics = httpx.get(f"http://127.0.0.1:{metrics_port}/metrics", trust_env=False).text
        assert 'extender_watch_age_seconds{kind="Pod"}' in metrics
        assert 'extender_requests_total{mode="decide",outcome="ok",verb="bind"} 1.0' in metrics


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_renewed_certificates_are_used_without_a_restart(tmp_path, version):
    old, new, ca_file = trustme.CA(), trustme.CA(), tmp_path / "ca.crt"
    old.cert_pem.write_to_path(ca_file)
    cert, key = write_identity(old, "127.0.0.1", tmp_path)
    port = free_port()
    command = [*COMMAND, "serve", "--snapshot", SAMPLE_CLUSTER, "--port", port]
    command += ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-client-ca-file", ca_file]

    def client(issuer, trusted):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.maximum_version = version
        trusted.configure_trust(tls)
        issuer.issue_cert("scheduler").configure_cert(tls)
        return tls

    def session_of(tls, resuming=None):
        """None if the handshake or the request fails."""
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", port), 30) as plain,
            tls.wrap_socket(plain, server_hostname="127.0.0.1", session=resuming) as secure,
        ):
            secure.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            return secure.session if b"200 OK" in secure.recv(100) else None
        return None

    with Process(command, tmp_path / "log") as server:
        veteran = client(old, trusted=old)
        session = server.wait_until(lambda: session_of(veteran))

        key.unlink()
        assert session_of(veteran)
        new.issue_cert("127.0.0.1").private_key_pem.write_to_path(key)  # not the certificate's
        assert session_of(veteran)
        assert "keeping the old certificates" in server.log()

        write_identity(new, "127.0.0.1", tmp_path)
        assert session_of(client(old, trusted=new))
        assert not session_of(client(old, trusted=old))

        new.cert_pem.write_to_path(ca_file)
        assert session_of(client(new, trusted=new))
        new.configure_trust(veteran)
        assert not session_of(veteran)
        assert not session_of(veteran, resuming=session)


def test_only_the_kinds_that_the_rules_read_are_watched(plane, proxy, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("kind: Policy\napiVersion: v1\npredicates: []\npriorities: []\n")
    with Extender(tmp_path, "--kubeconfig", proxy.kubeconfig, "--policy", policy):
        listed = {r.line.partition("?")[0].rpartition("/")[2] for r in proxy.seen("limit=")}
    to_place_ahead = {"deviceclasses", "persistentvolumeclaims"}
    assert listed == {"nodes", "pods", "poddisruptionbudgets", "podgroups", *to_place_ahead}


def test_out_of_touch_we_answer_with_an_error_and_then_recover(plane, proxy, tmp_path):
    plane.create_all([b.node("stays"), b.node("goes")])
    pod = plane.create(b.pod("web"))
    proxy.answer("GET /api/v1/pods", 500)
    arguments = ["--kubeconfig", proxy.kubeconfig, "--max-watch-age", 20]
    with Extender(tmp_path, *arguments, wait=False) as extender:
        assert extender.status("/readyz") == 503
        assert "is not synced" in extender.filter(pod, ["stays"])["Error"]
        proxy.clear()
        wait_for(extender.is_ready)

        proxy.answer("GET ", 500)
        proxy.cut_watches()
        plane.delete("Node", "goes")
        wait_for(lambda: extender.status("/readyz") == 503, interval=0.2)
        assert "has gone stale" in extender.filter(pod, ["stays"], "/decide")["Error"]
        assert "has gone stale" in extender.bind(pod, "stays")

        # The deletion's event is now beyond reach: only a new list can show it.
        proxy.clear()
        proxy.answer("GET /api/v1/nodes.*watch=", 410, times=1)
        wait_for(extender.is_ready, interval=0.2)
        assert extender.bind(pod, "goes") == "node goes is not known to the extender"
        assert extender.bind(pod, "stays") == ""
        assert plane.token not in extender.log()


def test_sigterm_finishes_the_binds_in_flight(plane, proxy, tmp_path):
    plane.create(b.node("n"))
    pod = plane.create(b.pod("web"))
    proxy.delay_request("POST .*/binding", 1.5)
    with (
        Extender(tmp_path, "--kubeconfig", proxy.kubeconfig) as extender,
        ThreadPoolExecutor() as pool,
    ):
        error = pool.submit(extender.bind, pod, "n")
        wait_for(lambda: proxy.seen("POST .*/binding"))
        assert extender.stop(signal.SIGTERM) == 0
        assert error.result() == ""
    assert plane.get("Pod", "web")["spec"]["nodeName"] == "n"
