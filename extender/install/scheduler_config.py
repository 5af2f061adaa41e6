"""The configuration that makes a kube-scheduler call this extender."""

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal

from extender.documents.errors import InputError
from extender.install import handover, neighbours, scheduler_plugins
from extender.install.entry import Address, Mode, address_of
from extender.model.fields import FieldError, Json
from extender.model.meta import DNS_LABEL
from extender.model.releases import DEFAULT_RELEASE, Release, parse_release
from extender.policy.configuration import DEFAULT_SCHEDULER, GROUP, KIND, Configuration, Profile
from extender.policy.extenders import AHEAD, DECIDE, Extender
from extender.policy.in_tree import running
from extender.policy.profiles import plugin_args, read_profiles
from extender.policy.reading import SchedulerFile
from extender.policy.schema import PolicyFile

_OLDEST_RELEASE = 9
_LAST_WITH_POLICY = 22
_FIRST_WITH_CONFIG = 19
_FIRST_WITH_PARALLELISM = 20
_API_VERSION_SINCE = {25: "v1", 23: "v1beta3", 22: "v1beta2", _FIRST_WITH_CONFIG: "v1beta1"}

# The scheduler reports each refused pod from inside its loop, and every other pod waits meanwhile.
# Its default of 50 requests a second would cap both.
_RATE_LIMIT = {"qps": 500, "burst": 1000}

_SCHEDULER_NAME = re.compile(rf"(?=.{{1,253}}$){DNS_LABEL}(?:\.{DNS_LABEL})*")


@dataclass(frozen=True)
class _Request:
    address: Address
    mode: Mode
    place_ahead: bool
    release: Release | None
    scheduler_name: str | None
    kubeconfig: str | None
    note: Callable[[str], object]


def scheduler_config(
    *,
    url: str,
    original: SchedulerFile | None = None,
    mode: Mode = "advise",
    place_ahead: bool = True,
    format: Literal["config", "policy"] | None = None,
    kube_version: str | None = None,
    scheduler_name: str | None = None,
    kubeconfig: str | None = None,
    ca_file: str | None = None,
    cert_file: str | None = None,
    key_file: str | None = None,
    note: Callable[[str], object] = str,
) -> Json:
    """A KubeSchedulerConfiguration or a Policy: the original with us added, or a new one.

    A Policy has no place for `scheduler_name` or `kubeconfig`, which are then flags.
    `note` is told what the user should know about the result.
    """
    release = None if kube_version is None else _release(kube_version)
    if scheduler_name is not None and not _SCHEDULER_NAME.fullmatch(scheduler_name):
        raise InputError(
            f"{scheduler_name!r} cannot name a scheduler: use lower-case letters, digits, - and ."
        )
    address = address_of(url, ca_file, cert_file, key_file)
    request = _Request(address, mode, place_ahead, release, scheduler_name, kubeconfig, note)
    content = original.content if original else _blank(format, release)
    if format and (format == "policy") != isinstance(content, PolicyFile):
        raise InputError(f"--from keeps the file a {content.kind}: leave out --format")
    with original.blamed() if original else nullcontext():
        if isinstance(content, PolicyFile):
            document = _policy(content, request)
        else:
            document = _configuration(content, request)
    if original:
        note("give this file to `extender serve --policy` too, so that both follow its rules.")
    return document


def _release(version: str) -> Release:
    try:
        release = parse_release(version)
    except FieldError as error:
        raise InputError(error.problem) from None
    if release.minor < _OLDEST_RELEASE:
        raise InputError(f"Kubernetes {version} is too old: the oldest is 1.{_OLDEST_RELEASE}")
    return release


def _blank(format: str | None, release: Release | None) -> PolicyFile | Configuration:
    if format == "policy":
        return PolicyFile.read(scheduler_plugins.policy_rules(release))
    minor = (release or DEFAULT_RELEASE).minor
    if minor < _FIRST_WITH_CONFIG:
        raise InputError(
            f"a KubeSchedulerConfiguration needs Kubernetes 1.{_FIRST_WITH_CONFIG} or later: "
            f"for {release} use --format policy, in advise mode"
        )
    version = next(name for since, name in _API_VERSION_SINCE.items() if minor >= since)
    return Configuration.read({"apiVersion": f"{GROUP}/{version}", "kind": KIND})


def _policy(policy: PolicyFile, request: _Request) -> Json:
    if request.mode == "decide":
        raise InputError("decide mode needs a KubeSchedulerConfiguration: use --format config")
    if request.release and request.release.minor > _LAST_WITH_POLICY:
        raise InputError(f"Kubernetes {request.release} reads no Policy: use --format config")
    others = [other.as_written() for other in _others(policy.extenders, request.address)]
    ours = Extender.read(request.address.entry("")).as_written()
    header = {"apiVersion": policy.api_version, "kind": policy.kind}
    return header | policy.as_written() | {"extenders": [*others, ours]}


def _others(extenders: Sequence[Extender], address: Address) -> list[Extender]:
    """All but an earlier entry of ours."""
    for index, extender in enumerate(extenders):
        if extender.bind_verb and not address.is_at(extender):
            problem = (
                f"the extender at {extender.url_prefix} binds, and only one may. "
                "If that is this extender, give its address with --url"
            )
            raise FieldError(problem, "extenders", index, "bindVerb")
    return [extender for extender in extenders if not address.is_at(extender)]


def _configuration(config: Configuration, request: _Request) -> Json:
    read_profiles(config, None)  # Refuses what the extender could not follow.
    others = _others(config.extenders, request.address)
    ours = request.address.entry(_prefix(config, others, request))
    chosen = _chosen_profile(config, request.scheduler_name)
    name = request.scheduler_name or chosen.scheduler_name
    release = request.release or DEFAULT_RELEASE

    document: Json = config.as_written() | {
        "apiVersion": config.api_version,
        "percentageOfNodesToScore": 100,  # Sampling can hide the only node that we accept.
        "profiles": [
            _profile(profile, config, request, name if profile == chosen else None)
            for profile in config.by_name.values()
        ],
        # Last, so that the others have filtered before we choose.
        "extenders": [*(other.as_written() for other in others), ours],
    }
    if {config.percentage_of_nodes_to_score, chosen.percentage_of_nodes_to_score} - {None, 100}:
        request.note("percentageOfNodesToScore is now 100: a sample can miss the node that fits.")
    if request.mode == "decide" and not config.client_connection.qps:
        document["clientConnection"] = _RATE_LIMIT | document.get("clientConnection", {})
    if request.kubeconfig:
        document.setdefault("clientConnection", {})["kubeconfig"] = request.kubeconfig
    if name != chosen.scheduler_name:
        # On one Lease, only one of this and the original scheduler would ever run.
        document.setdefault("leaderElection", {})["resourceName"] = name
        if config.profiles:
            request.note(f"the profile {chosen.scheduler_name} and its Lease are now named {name}.")
    has_only_us = request.mode == "decide" and len(config.by_name) == 1
    if has_only_us and release.minor >= _FIRST_WITH_PARALLELISM:
        # Little is left to run, and names come in a stable order.
        document.setdefault("parallelism", 1)
    return Configuration.read(document).as_written()


def _prefix(config: Configuration, others: list[Extender], request: _Request) -> str:
    if request.mode == "advise":
        return ""
    for loss in neighbours.lost_in_decide_mode(config, others):
        raise FieldError(f"{loss.problem}: use --mode advise", *loss.path)
    if request.place_ahead and (bypassed := neighbours.bypassed(config, others)):
        request.note(f"pods are not placed ahead, which would bypass {' and '.join(bypassed)}.")
        return DECIDE
    return AHEAD if request.place_ahead else DECIDE


def _chosen_profile(config: Configuration, name: str | None) -> Profile:
    profiles = config.by_name
    if len(profiles) == 1:
        return next(iter(profiles.values()))
    if (name or DEFAULT_SCHEDULER) not in profiles:
        raise FieldError(f"choose one with --scheduler-name: {', '.join(profiles)}", "profiles")
    return profiles[name or DEFAULT_SCHEDULER]


def _profile(profile: Profile, config: Configuration, request: _Request, name: str | None) -> Json:
    """Only the chosen profile gets a `name`. The others keep their plugins in the scheduler."""
    written: Json = profile.as_written() | {"schedulerName": name or profile.scheduler_name}
    if name:
        written.pop("percentageOfNodesToScore", None)
    checked = plugin_args(profile)
    for entry in written.get("pluginConfig", ()):
        if entry["name"] in checked:
            entry["args"] = checked[entry["name"]]
    wanted = running(profile.plugins, decides=config.decides)
    if name and request.mode == "decide":
        release = request.release or DEFAULT_RELEASE
        if neighbours.loses_nominations(profile.plugins, release):
            problem = f"on {release}, decide mode cannot preempt with DynamicResources disabled"
            raise FieldError(problem, "profiles", config.profiles.index(profile), "plugins")
        plugins = handover.handed_over(profile.plugins, wanted, release)
    else:
        decides = request.mode == "decide"
        plugins = handover.left_with_the_scheduler(profile.plugins, wanted, decides=decides)
    return written | {"plugins": plugins or None}
