"""Asks the API server whether an account has the rights that it needs."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from extender.engine.policy import build_policy
from extender.engine.registry import Registry
from extender.engine.spec import PolicySpec
from extender.feed.kinds import GANG_KINDS, Kind, kinds_for
from extender.install.doctor.result import Result, Status, finding, note, ok, skipped
from extender.kube.client import KubeClient
from extender.kube.errors import ApiError
from extender.kube.resources import Json

REVIEWS = "/apis/authorization.k8s.io/v1"


class Account(NamedTuple):
    namespace: str
    name: str


class Right(NamedTuple):
    verb: str
    resource: str
    group: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        kind = ".".join(filter(None, (self.resource, self.group)))
        text = f"{self.verb} {'/'.join(filter(None, (kind, self.subresource or self.name)))}"
        return f"{text} in {self.namespace}" if self.namespace else text


TO_PLACE = (
    Right("get", "pods"),
    Right("create", "pods", subresource="binding"),
    Right("patch", "pods", subresource="status"),
)
TO_EVICT = (Right("delete", "pods"), Right("create", "events"))


def needed_rights(*, evicts: bool) -> list[Right]:
    """With the default rules."""
    reads = _to_watch(kinds_for(build_policy(PolicySpec(), Registry())))
    return [*reads, *TO_PLACE, *(TO_EVICT if evicts else ())]


def _to_watch(kinds: Iterable[Kind]) -> list[Right]:
    watched = [kind.resource for kind in kinds]
    return [Right(verb, each.plural, each.group) for each in watched for verb in ("list", "watch")]


async def check_extender_access(
    client: KubeClient, account: Account | None, *, evicts: bool
) -> list[Result]:
    """It runs without the rights on PodGroups, which only gangs need."""
    for_gangs = _to_watch(GANG_KINDS.values())
    needed = [right for right in needed_rights(evicts=evicts) if right not in for_gangs]
    results = [await check_access(client, account, "the extender", needed)]
    if results[0].status is not Status.SKIPPED:
        gangs = await check_access(client, account, "the extender", for_gangs)
        if gangs.status is Status.FINDING:
            results.append(note(f"{gangs.text}. Only gangs that have such a PodGroup need this"))
    return results


async def check_access(
    client: KubeClient, account: Account | None, program: str, rights: list[Right]
) -> Result:
    """Of that account, or else of the client's own credentials."""
    who = f"service account {'/'.join(account)}" if account else "the current user"
    try:
        # One first, so that a refusal to answer comes once.
        allowed = [await _is_allowed(client, account, rights[0])]
        allowed += await asyncio.gather(*(_is_allowed(client, account, r) for r in rights[1:]))
    except ApiError as error:
        if error.status != 403:
            raise
        return skipped(f"the rights of {who} were not checked: {error}")
    if missing := [str(right) for right, has in zip(rights, allowed, strict=True) if not has]:
        return finding(
            f"{who} may not: {', '.join(missing)}",
            f"{program} needs these: bind its user to the roles in manifests/base/rbac.yaml",
        )
    return ok(f"{who} has the rights that {program} needs")


async def _is_allowed(client: KubeClient, account: Account | None, right: Right) -> bool:
    spec: Json = {"resourceAttributes": right._asdict()}
    if account:
        everyone = "system:serviceaccounts"
        spec["user"] = f"system:serviceaccount:{account.namespace}:{account.name}"
        spec["groups"] = ["system:authenticated", everyone, f"{everyone}:{account.namespace}"]
    path = f"{REVIEWS}/{'' if account else 'self'}subjectaccessreviews"
    review = await client.request("POST", path, body={"spec": spec})
    return bool(review["status"]["allowed"])
