"""The server's sockets, and who may reach them."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from extender.documents.errors import InputError
from extender.web.server import is_loopback, listen

Address = tuple[str, int]


class Listeners(NamedTuple):
    verbs: socket.socket
    on_loopback: bool
    tls: ssl.SSLContext | None
    metrics: socket.socket | None


@contextmanager
def open_listeners(
    *,
    verbs: Address,
    metrics: Address | None,
    tls_files: tuple[Path | None, Path | None, Path | None],
    controls_a_cluster: bool,
) -> Iterator[Listeners]:
    tls = _mutual_tls(*tls_files)
    with ExitStack() as stack:
        with _naming(f"cannot listen on {verbs[0]}:{verbs[1]}"):
            on_loopback = is_loopback(verbs[0])
            if controls_a_cluster and not on_loopback and not tls:
                raise InputError(
                    f"will not listen on {verbs[0]!r} without mutual TLS, since any caller could"
                    " place and evict pods: use 127.0.0.1, or the three --tls options"
                )
            verbs_socket = stack.enter_context(listen(*verbs))
        metrics_socket = None
        if metrics:
            with _naming(f"cannot listen on {metrics[0]}:{metrics[1]}"):
                metrics_socket = stack.enter_context(listen(*metrics))
        yield Listeners(verbs_socket, on_loopback, tls, metrics_socket)


def _mutual_tls(cert: Path | None, key: Path | None, ca: Path | None) -> ssl.SSLContext | None:
    if not (cert or key or ca):
        return None
    if not (cert and key and ca):
        raise InputError("give --tls-cert-file, --tls-key-file and --tls-client-ca-file together")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)  # Trusts no CA but the one given.
    context.verify_mode = ssl.CERT_REQUIRED
    with _naming(f"cannot use the certificate {cert} with the key {key}"):
        context.load_cert_chain(cert, key, password="")  # Never prompt for one.
    with _naming(f"cannot use the client CA {ca}"):
        context.load_verify_locations(ca)
    return context


@contextmanager
def _naming(problem: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise InputError(f"{problem}: {error}") from None
