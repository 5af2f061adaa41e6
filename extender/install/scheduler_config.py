"""The configuration that makes a kube-scheduler call this extender."""

import re
from typing import Any, Literal
from urllib.parse import urlsplit

from extender.documents.errors import InputError
from extender.install import scheduler_plugins
from extender.model.meta import DNS_LABEL

Json = dict[str, Any]
Mode = Literal["advise", "decide"]

DEFAULT_SCHEDULER = "default-scheduler"
TLS_FOLDER = "/etc/kube-extender/tls"

# Releases are known by their minor number: 34 is Kubernetes 1.34.
_DEFAULT_RELEASE = 34
_OLDEST_RELEASE = 9
_LAST_WITH_POLICY = 22
_FIRST_WITH_CONFIG = 19
_API_VERSION_SINCE = {25: "v1", 23: "v1beta3", 22: "v1beta2", _FIRST_WITH_CONFIG: "v1beta1"}

_VERSION = re.compile(r"v?1\.([0-9]{1,3})(?:\.[0-9]+)?(?:[-+][\w.+-]*)?")
_SCHEDULER_NAME = re.compile(rf"(?=.{{1,253}}$){DNS_LABEL}(?:\.{DNS_LABEL})*")


def scheduler_config(
    *,
    url: str,
    mode: Mode = "advise",
    format: Literal["config", "policy"] = "config",
    kube_version: str | None = None,
    scheduler_name: str = DEFAULT_SCHEDULER,
    kubeconfig: str | None = None,
    ca_file: str | None = None,
    cert_file: str | None = None,
    key_file: str | None = None,
) -> Json:
    """A KubeSchedulerConfiguration or a Policy. Paths are as the scheduler will see them.

    A Policy has no place for `scheduler_name` or `kubeconfig`, which are then flags.
    """
    release = None if kube_version is None else _release(kube_version)
    if not _SCHEDULER_NAME.fullmatch(scheduler_name):
        raise InputError(
            f"{scheduler_name!r} cannot name a scheduler: use lower-case letters, digits, - and ."
        )
    extender = _extender(_root(url), mode)
    if tls := _tls_config(extender["urlPrefix"], ca_file, cert_file, key_file):
        extender["enableHttps" if format == "policy" else "enableHTTPS"] = True
        extender["tlsConfig"] = tls
    if format == "policy":
        return _policy(extender, mode, release)
    return _configuration(extender, mode, release or _DEFAULT_RELEASE, scheduler_name, kubeconfig)


def _release(version: str) -> int:
    match = _VERSION.fullmatch(version.strip())
    if not match:
        raise InputError(f"{version!r} is not a Kubernetes version such as 1.34 or v1.22.4")
    if int(match[1]) < _OLDEST_RELEASE:
        raise InputError(f"Kubernetes {version} is too old: the oldest is 1.{_OLDEST_RELEASE}")
    return int(match[1])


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
    if parts.path.rstrip("/").endswith("/decide"):
        raise InputError("give the server's root as the URL: --mode decide adds /decide")
    return root


def _extender(root: str, mode: Mode) -> Json:
    if mode == "decide":
        # One node survives our filter and DefaultPreemption is off: no other verb can be called.
        verbs: Json = {"urlPrefix": f"{root}/decide", "filterVerb": "filter"}
    else:
        verbs = {
            "urlPrefix": root,
            "filterVerb": "filter",
            "prioritizeVerb": "prioritize",
            "weight": 1,
            "preemptVerb": "preempt",
        }
    # An ignorable extender's refusal to bind is ignored too, and the pod is bound anyway.
    return verbs | {"bindVerb": "bind", "nodeCacheCapable": True, "ignorable": False}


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


def _policy(extender: Json, mode: Mode, release: int | None) -> Json:
    if mode == "decide":
        raise InputError("decide mode needs a KubeSchedulerConfiguration: use --format config")
    if release and release > _LAST_WITH_POLICY:
        raise InputError(f"Kubernetes 1.{release} reads no Policy: use --format config")
    rules = scheduler_plugins.policy_rules(release)
    return {"apiVersion": "v1", "kind": "Policy", **rules, "extenders": [extender]}


def _configuration(
    extender: Json, mode: Mode, release: int, scheduler_name: str, kubeconfig: str | None
) -> Json:
    if release < _FIRST_WITH_CONFIG:
        raise InputError(
            f"a KubeSchedulerConfiguration needs Kubernetes 1.{_FIRST_WITH_CONFIG} or later: "
            f"for 1.{release} use --format policy, in advise mode"
        )
    api_version = next(name for since, name in _API_VERSION_SINCE.items() if release >= since)
    config: Json = {
        "apiVersion": f"kubescheduler.config.k8s.io/{api_version}",
        "kind": "KubeSchedulerConfiguration",
    }
    if kubeconfig:
        config["clientConnection"] = {"kubeconfig": kubeconfig}
    if scheduler_name != DEFAULT_SCHEDULER:
        # On the default Lease, only one of this and the cluster's own scheduler would ever run.
        config["leaderElection"] = {"resourceName": scheduler_name}
    config["percentageOfNodesToScore"] = 100  # sampling can hide the only node that we accept
    profile: Json = {"schedulerName": scheduler_name}
    if mode == "decide":
        profile["plugins"] = scheduler_plugins.decide_plugins(release)
        if release >= 20:  # the first with this field
            config["parallelism"] = 1  # little is left to run, and names come in a stable order
    return config | {"profiles": [profile], "extenders": [extender]}
