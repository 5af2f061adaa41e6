"""Chooses the proxy for an address from the environment, by kubectl's rules.

The standard library's rules differ: it knows no address ranges, which most clusters' NO_PROXY has.
"""

import os
import re
from ipaddress import ip_address, ip_network

import httpx

_NEVER_PROXIED = "127.0.0.0/8,::1"
_WITH_PORT = re.compile(r"(\[.*\]|[^:]*):([0-9]{1,5})")


def proxy_from_environment(url: httpx.URL) -> str | None:
    exceptions = f"{_NEVER_PROXIED},{_variable('NO_PROXY')}".lower().split(",")
    if url.host == "localhost" or any(_covers(each.strip(), url) for each in exceptions):
        return None
    proxy = _variable(f"{url.scheme.upper()}_PROXY")
    if not proxy:
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def port_of(url: httpx.URL) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _covers(exception: str, url: httpx.URL) -> bool:
    if exception == "*":
        return True
    if match := _WITH_PORT.fullmatch(exception):
        if int(match[2]) != port_of(url):
            return False
        exception = match[1].strip("[]")
    try:
        return ip_address(url.host) in ip_network(exception, strict=False)
    except ValueError:  # one of them is a name
        pass
    if exception.startswith((".", "*.")):  # the names under that domain, but not the domain
        return url.host.endswith(exception.removeprefix("*"))
    return bool(exception) and f".{url.host}".endswith(f".{exception}")
