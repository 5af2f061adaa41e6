"""Asks the API server whether the extender has the rights that it needs."""

import asyncio
from typing import NamedTuple

from extender.engine.policy import build_policy
from extender.engine.registry import Registry
from extender.engine.spec import PolicySpec
from extender.feed.kinds import kinds_for
from extender.install.doctor.result import Result, finding, ok, skipped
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

    def __str__(self) -> str:
        name = ".".join(filter(None, (self.resource, self.group)))
        return f"{self.verb} {'/'.join(filter(None, (name, self.subresource)))}"


TO_PLACE = (
    Right("get", "pods"),
    Right("create", "pods", subresource="binding"),
    Right("patch", "pods", subresource="status"),
)
TO_EVICT = (Right("delete", "pods"), Right("create", "events"))


def needed_rights(*, evicts: bool) -> list[Right]:
    """With the default rules."""
    watched = [kind.resource for kind in kinds_for(build_policy(PolicySpec(), Registry()))]
    reads = [Right(verb, each.plural, each.group) for each in watched for verb in ("list", "watch")]
    return [*reads, *TO_PLACE, *(TO_EVICT if evicts else ())]


async def check_access(client: KubeClient, account: Account | None, *, evicts: bool) -> Result:
    """Of that account, or else of the client's own credentials."""
    who = f"service account {'/'.join(account)}" if account else "the current user"
    rights = needed_rights(evicts=evicts)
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
            "bind the extender's user to the ClusterRole kube-extender in manifests/base/rbac.yaml",
        )
    return ok(f"{who} has the rights that the extender needs")


async def _is_allowed(client: KubeClient, account: Account | None, right: Right) -> bool:
    spec: Json = {"resourceAttributes": right._asdict()}
    if account:
        everyone = "system:serviceaccounts"
        spec["user"] = f"system:serviceaccount:{account.namespace}:{account.name}"
        spec["groups"] = ["system:authenticated", everyone, f"{everyone}:{account.namespace}"]
    path = f"{REVIEWS}/{'' if account else 'self'}subjectaccessreviews"
    review = await client.request("POST", path, body={"spec": spec})
    return bool(review["status"]["allowed"])
