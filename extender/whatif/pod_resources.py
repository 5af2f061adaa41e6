"""The API server's defaults and checks for a pod's requests and limits."""

from collections.abc import Iterable, Sequence

from extender.model.fields import FieldError, Json, each, nested, section
from extender.model.pod import parse_pod
from extender.model.quantity import NANO, amounts
from extender.whatif.limit_ranges import Limits
from extender.whatif.quotas import Quota

CONTAINER_LISTS = ("initContainers", "containers")


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def containers_of(spec: Json) -> list[Json]:
    return [container for key in CONTAINER_LISTS for container in spec.get(key) or ()]


def admit_resources(spec: Json, ranges: Sequence[Limits], quotas: Iterable[Quota]) -> None:
    """Fill in a spec whose fields are of the right types. Raises FieldError if it is refused."""
    for container in containers_of(spec):
        resources = container["resources"] = dict(section(container, "resources"))
        resources["limits"] = dict(section(resources, "limits"))
        resources["requests"] = resources["limits"] | section(resources, "requests")
    _default_pod_level_requests(spec)
    for key in CONTAINER_LISTS:
        each(spec, key, nested, "resources", _admit_container, ranges)
    if section(spec, "resources"):
        nested(spec, "resources", _check_pod_level, _totals(spec, "requests"), spec)
    else:
        for quota in quotas:
            for key in CONTAINER_LISTS:
                each(spec, key, nested, "resources", _check_stated, quota)
    for bounds in ranges:
        if bounds.applies_to == "Pod":
            nested(spec, "resources", _check_whole_pod, spec, bounds)


def _default_pod_level_requests(spec: Json) -> None:
    # Where containers request cpu or memory the default is their sum, which counts in any case.
    resources = section(spec, "resources")
    for name, limit in section(resources, "limits").items():
        is_requested = any(name in one["resources"]["requests"] for one in containers_of(spec))
        if name.startswith("hugepages-") or not is_requested:
            resources["requests"] = {name: limit} | section(resources, "requests")


def _admit_container(resources: Json, ranges: Sequence[Limits]) -> None:
    ranges = [one for one in ranges if one.applies_to == "Container"]
    for one in ranges:
        one.fill_in(resources)
    _check_requests_against_limits(resources)
    for one in ranges:
        one.check(dict(amounts(resources, "requests")), dict(amounts(resources, "limits")))


def _check_requests_against_limits(resources: Json) -> None:
    limits = dict(amounts(resources, "limits"))
    for name, request in amounts(resources, "requests"):
        if request > limits.get(name, request):
            raise FieldError(f"is above the limit of {resources['limits'][name]}", "requests", name)
        if (is_extended(name) or name.startswith("hugepages-")) and limits.get(name) != request:
            raise FieldError(
                "cannot be overcommitted, so it needs an equal limit", "requests", name
            )
        if is_extended(name) and request % NANO:
            raise FieldError("must be a whole number", "requests", name)


def _check_pod_level(resources: Json, containers_request: dict[str, int], spec: Json) -> None:
    _check_requests_against_limits(resources)
    for side in ("requests", "limits"):
        for name, own in amounts(resources, side):
            if own < containers_request.get(name, 0):
                raise FieldError("is below what the containers request together", side, name)
    for name, own in amounts(resources, "limits"):
        limits = (dict(amounts(one["resources"], "limits")) for one in spec["containers"])
        if any(limit.get(name, 0) > own for limit in limits):
            raise FieldError("is below a container's limit", "limits", name)


def _check_whole_pod(pod_level: Json, spec: Json, bounds: Limits) -> None:
    sides = ("requests", "limits")
    bounds.check(*(_totals(spec, side) | dict(amounts(pod_level, side)) for side in sides))


def _check_stated(resources: Json, quota: Quota) -> None:
    for entry in () if quota.scoped else quota.hard:
        side, _, name = entry.partition(".")
        if name in ("cpu", "memory") and side in resources and name not in resources[side]:
            raise FieldError(f"ResourceQuota {quota.name} needs it to be set", side, name)


def _totals(spec: Json, side: str) -> dict[str, int]:
    """What the containers come to, in billionths."""
    containers = {key: spec[key] for key in CONTAINER_LISTS if key in spec}
    demand = parse_pod({"metadata": {"name": "-"}, "spec": containers}).spec.demand
    totals = demand.requests if side == "requests" else demand.limits
    return {name: n * (NANO // 1000 if name == "cpu" else NANO) for name, n in totals.items()}
