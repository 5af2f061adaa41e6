"""What keeps a pod off every node, however much room there is, and what to do about it."""

from collections.abc import Iterator
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.engine.gangs import why_incomplete
from extender.engine.pipeline import Engine
from extender.model.gang import GROUP_KINDS, MIN_MEMBERS, Gang, Terms, gang_of
from extender.model.pod import Pod
from extender.model.storage import Claim

GATED = "Scheduling is blocked due to non-empty scheduling gates"


class Diagnosis(NamedTuple):
    cause: str
    """The words never vary between attempts, so pods can be grouped by them."""
    advice: list[str]


def diagnose(engine: Engine, pod: Pod, *, with_gang: bool = True) -> Diagnosis | None:
    """Quick, as it looks at no node. May raise RuleError.

    Of several faults, the cause is the first that the scheduler meets. The advice covers them all.
    """
    found = []
    if pod.spec.gated:
        advice = [
            f'remove "{gate}" from its spec.schedulingGates, or see why its controller has not'
            for gate in pod.spec.gates
        ]
        found.append(Diagnosis(GATED, advice))
    elif with_gang and (gang := gang_of(pod)):
        found += _of_gang(engine.cluster, pod, gang)
    if refusal := engine.filter(pod, 0).refusal:
        found.append(Diagnosis(str(refusal), list(claim_advice(pod, engine.cluster))))
    if not found:
        return None
    return Diagnosis(found[0].cause, [advice for each in found for advice in each.advice])


def waiting_members(cluster: Cluster, pod: Pod, gang: Gang) -> list[Pod]:
    """The members that would be placed together with the pod, itself first."""
    others = (
        member
        for member in cluster.gangs.pending.of(gang).values()
        if member.uid != pod.uid
        and member.uid not in cluster.pods
        and member.spec.scheduler_name == pod.spec.scheduler_name
    )
    return [pod, *others]


def claim_advice(pod: Pod, cluster: Cluster) -> Iterator[str]:
    """A step for each of the pod's claims that no node could serve as it is."""
    for use in dict.fromkeys(pod.volumes.claims):
        claim, subject = cluster.claims.get(use.name, pod.namespace), f'the claim "{use.name}"'
        if not claim and use.ephemeral:
            yield f"see the pod's events for why {subject} has not been created"
        elif not claim:
            yield f"create {subject} in namespace {pod.namespace}"
        elif claim.terminating:
            yield f"create {subject} again once it is gone"
        elif use.ephemeral and claim.controller_uid != pod.uid:
            yield f"delete {subject}, which is not this pod's own, or rename the volume"
        elif advice := _volume_advice(claim, subject, cluster):
            yield advice


def _volume_advice(claim: Claim, subject: str, cluster: Cluster) -> str | None:
    if claim.lost or (claim.volume_name and not cluster.volumes.get(claim.volume_name)):
        return f'create the volume "{claim.volume_name}", which {subject} names'
    if claim.bound:
        return None
    class_name = claim.offering.storage_class
    storage_class = cluster.storage_classes.get(class_name)
    if claim.volume_name:
        return f'see the events of {subject} for why it is not bound to "{claim.volume_name}"'
    if not storage_class and class_name:
        return f'create the StorageClass "{class_name}", or a volume for {subject}'
    if storage_class and storage_class.waits_for_consumer:
        return None
    if storage_class and storage_class.provisions:
        return f"see the events of {subject} for why {storage_class.provisioner} has made no volume"
    return f"create a volume for {subject}"


def _of_gang(cluster: Cluster, pod: Pod, gang: Gang) -> Iterator[Diagnosis]:
    waiting = len(waiting_members(cluster, pod, gang))
    if not (cause := why_incomplete(cluster, pod, gang, waiting)):
        return
    terms = cluster.gangs.terms(pod, gang)
    if isinstance(terms, Terms):
        ready = waiting + cluster.gangs.started(pod, gang)
        advice = (
            f'add members to gang "{gang.name}", or lower its minimum:'
            f" it has {ready:,} of {terms.minimum:,} without a scheduling gate"
        )
    elif gang.kind in GROUP_KINDS and MIN_MEMBERS not in pod.annotations:
        advice = f'create the {gang.kind} "{gang.name}" in namespace {gang.namespace}'
    else:
        advice = f"correct or remove the annotation {MIN_MEMBERS}"
    yield Diagnosis(cause, [advice])
