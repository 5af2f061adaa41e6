"""How to reach the API server, and an identity to show it that is kept fresh."""

import asyncio
import math
import os
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import httpx
import structlog

from extender.kube.errors import CredentialsError
from extender.kube.exec_plugin import run_plugin
from extender.kube.kubeconfig import Cluster, Context, User, read_file
from extender.kube.proxies import proxy_from_environment

REREAD_SECONDS = 60.0  # token and certificate files are rotated in place
RENEW_EARLY_SECONDS = 60.0
RETRY_SECONDS = 1.0  # so that a failing plugin is not run for every request

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Identity:
    """What one request presents. `tls` stays the same object until a certificate changes."""

    token: str | None = field(repr=False)
    tls: ssl.SSLContext
    renew_at: float  # time.time(), since expiry dates pass while a laptop sleeps
    expires_at: float


class Credentials:
    def __init__(self, cluster: Cluster, user: User) -> None:
        address = cluster.server if "://" in cluster.server else f"https://{cluster.server}"
        self.url = _parse_url(address, "the cluster's server").copy_with(userinfo=b"")
        self.server = str(self.url).rstrip("/")
        self.tls_server_name = cluster.tls_server_name
        self.proxy = _proxy_for(self.url, cluster)
        self._cluster = cluster
        self._user = user
        self._identity: Identity | None = None
        self._tls: tuple[object, ssl.SSLContext] | None = None
        self._renewal: asyncio.Task[Identity | CredentialsError] | None = None
        self._retry_at = 0.0

    async def identity(self) -> Identity:
        """A valid identity. Renewal starts ahead of expiry, so that no bind waits for a plugin."""
        identity, now = self._identity, time.time()
        if identity and now < identity.renew_at:
            return identity
        if not self._renewal or (self._renewal.done() and time.monotonic() >= self._retry_at):
            self._renewal = asyncio.create_task(self._renew())
        if identity and now < identity.expires_at:
            return identity
        outcome = await asyncio.shield(self._renewal)  # shared: one caller's timeout can't end it
        if isinstance(outcome, CredentialsError):
            raise outcome.with_traceback(None)
        return outcome

    def refused(self, identity: Identity) -> None:
        """The server answered 401: do not present this identity again without renewing it."""
        if identity is self._identity:
            self._identity = replace(identity, renew_at=0, expires_at=0)

    async def _renew(self) -> Identity | CredentialsError:
        try:
            self._identity = await self._load()
        except CredentialsError as error:
            if self._identity:
                log.warning("cannot renew credentials", error=str(error))
            self._retry_at = time.monotonic() + RETRY_SECONDS
            return error
        return self._identity

    async def _load(self) -> Identity:
        user = self._user
        token = user.token
        if user.token_file:
            token = (read_file(user.token_file) or b"").decode("utf-8-sig", errors="replace")
        certificate = user.client_certificate_data or read_file(user.client_certificate)
        key = user.client_key_data or read_file(user.client_key)
        renew_at, expires_at = time.time() + REREAD_SECONDS, math.inf
        if user.exec and not (token or certificate):  # as in kubectl, those take precedence
            issued = await run_plugin(user.exec, self._cluster)
            token, certificate, key = issued.token, issued.certificate, issued.key
            expires_at = issued.expires.timestamp() if issued.expires else math.inf
            renew_at = expires_at - min(RENEW_EARLY_SECONDS, (expires_at - time.time()) / 2)
        token = token and token.strip()
        if token and not re.fullmatch(r"[ -~]+", token):
            raise CredentialsError("the token holds a line break or a character that is not ASCII")
        material = (self._cluster.authority(), certificate, key)
        if not self._tls or self._tls[0] != material:
            verify = not self._cluster.insecure_skip_tls_verify
            self._tls = material, _tls_context(*material, verify=verify)
        return Identity(token, self._tls[1], renew_at, expires_at)


async def load_credentials(context: Context) -> Credentials:
    """Logs in now, where no request's timeout hurries a person who has a code to type."""
    credentials = Credentials(context.cluster, context.user)
    await credentials.identity()
    return credentials


def _proxy_for(url: httpx.URL, cluster: Cluster) -> httpx.Proxy | None:
    if cluster.proxy_url:
        return httpx.Proxy(_parse_url(cluster.proxy_url, "the cluster's proxy-url"))
    if address := proxy_from_environment(url):
        return httpx.Proxy(_parse_url(address, f"{url.scheme.upper()}_PROXY"))
    return None


def _parse_url(text: str, setting: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 1 << 16:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise CredentialsError(f"{setting} is not an http:// or https:// address")


def _tls_context(
    authority: bytes | None, certificate: bytes | None, key: bytes | None, *, verify: bool
) -> ssl.SSLContext:
    try:
        cadata = authority.decode("ascii", errors="ignore") if authority else None
        context = ssl.create_default_context(cadata=cadata)
    except (ssl.SSLError, ValueError):
        raise CredentialsError("the cluster's certificate-authority is not valid PEM") from None
    # Python 3.13 turns this on, and it rejects older clusters' authorities that kubectl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate or key:
        try:
            pair = b"%b\n%b" % (certificate or b"", key or b"")  # either may hold both
            with _as_file(pair) as certificate_file, _as_file(pair) as key_file:
                context.load_cert_chain(certificate_file, key_file, password="")
        except ssl.SSLError:
            raise CredentialsError(
                "the client certificate and key are not a matching, unencrypted PEM pair"
            ) from None
        except OSError as error:
            raise CredentialsError(f"cannot load the client certificate: {error}") from None
    return context


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """ssl reads keys only from files. A pipe needs no writable folder, and keeps them off disk."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        with os.fdopen(writing, "wb") as pipe:
            os.set_blocking(writing, False)  # more than a pipe holds must fail, and not hang
            pipe.write(content)
        yield f"/dev/fd/{reading}"
