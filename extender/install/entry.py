"""Our entry among a scheduler's `extenders`."""

import re
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from extender.documents.errors import InputError
from extender.model.fields import Json
from extender.policy.extenders import AHEAD, DECIDE, Extender

Mode = Literal["advise", "decide"]

TLS_FOLDER = "/etc/kube-extender/tls"


class Address(NamedTuple):
    """How the scheduler reaches us. Paths are as it will see them."""

    root: str
    tls: Json

    def is_at(self, extender: Extender) -> bool:
        return extender.decides or extender.url_prefix.rstrip("/") == self.root

    def entry(self, prefix: str) -> Json:
        """For advise mode, the prefix is empty."""
        # In decide mode one node survives our filter and DefaultPreemption is off, so no other
        # verb can be called.
        entry: Json = {"urlPrefix": self.root + prefix, "filterVerb": "filter", "bindVerb": "bind"}
        if not prefix:
            entry |= {"prioritizeVerb": "prioritize", "weight": 1, "preemptVerb": "preempt"}
        if self.tls:
            entry |= {"enableHTTPS": True, "tlsConfig": self.tls}
        # An ignorable extender's refusal to bind is ignored too, and the pod is bound anyway.
        return entry | {"nodeCacheCapable": True, "ignorable": False}


def address_of(url: str, ca: str | None, cert: str | None, key: str | None) -> Address:
    root = _root(url)
    return Address(root, _tls_config(root, ca, cert, key))


def _root(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if "@" in url:  # not echoed: it may hold a password
        raise InputError("the URL must not hold a user name or password")
    if not valid or re.search(r"[\s?#]", url) or not url.isprintable():
        raise InputError(f"{url!r} is not a server's URL such as http://127.0.0.1:8888")
    root = parts.geturl().rstrip("/")
    if parts.path.rstrip("/").endswith((AHEAD, DECIDE)):
        raise InputError("give the server's root as the URL: --mode decide adds the rest")
    return root


def _tls_config(url: str, ca: str | None, cert: str | None, key: str | None) -> Json:
    if not url.startswith("https:"):
        if ca or cert or key:
            raise InputError("certificates need an https:// URL")
        return {}
    if bool(cert) != bool(key):
        raise InputError("give the client certificate and its key together")
    return {
        # Never left out: with no CA, kube-scheduler accepts any server's certificate.
        "caFile": ca or f"{TLS_FOLDER}/ca.crt",
        "certFile": cert or f"{TLS_FOLDER}/tls.crt",
        "keyFile": key or f"{TLS_FOLDER}/tls.key",
    }
