"""The server's sockets, and who may reach them."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import structlog

from extender.documents.errors import InputError
from extender.web.server import is_loopback, listen

Address = tuple[str, int]

log = structlog.get_logger()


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
    return _RenewingContext(ssl.PROTOCOL_TLS_SERVER).following(cert, key, ca)


class _RenewingContext(ssl.SSLContext):
    """Gives each connection the files as they are then, or the last ones that could be used.

    A renewal makes a whole new context, so no session outlives the removal of its CA.
    """

    def following(self, cert: Path, key: Path, ca: Path) -> Self:
        self._files = (cert, key, ca)
        self._seen = _contents(self._files)
        self._current = _context(*self._files)
        return self

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        """The event loop calls this for each connection that it accepts."""
        if (contents := _contents(self._files)) != self._seen:
            self._seen = contents
            try:
                self._current = _context(*self._files)
                log.info("using the renewed certificates")
            except InputError as error:  # A renewal may be half written.
                log.warning("keeping the old certificates", error=str(error))
        return self._current.wrap_bio(*args, **kwargs)


def _contents(files: tuple[Path, ...]) -> list[bytes] | None:
    try:
        return [file.read_bytes() for file in files]
    except OSError:
        return None


def _context(cert: Path, key: Path, ca: Path) -> ssl.SSLContext:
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
