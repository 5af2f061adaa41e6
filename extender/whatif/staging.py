"""Puts into a cluster the pods that explain needs of some manifests."""

from collections.abc import Sequence

from extender.ledger.ledger import Ledger
from extender.model.gang import gang_of
from extender.model.pod import Pod
from extender.whatif.answer import Caveat
from extender.whatif.provisioning import create_claims
from extender.whatif.workload import Workload


def stage(
    chosen: Workload, workloads: Sequence[Workload], ledger: Ledger
) -> tuple[Pod, list[Caveat]]:
    """A pod of the chosen workload to explain. The rest of its gang, if any, is left pending."""
    pod, claims = chosen.replica(0)
    if gang := gang_of(pod):
        for workload in workloads:
            if gang_of(workload.replica(0).pod) == gang:
                _stage_members(workload, ledger)
        if chosen.current:
            return min(chosen.current, key=lambda member: bool(member.node_name)), []
    create_claims(ledger.cluster, claims)
    for other in (*ledger.cluster.pods.values(), *ledger.pending.values()):
        if (other.name, other.namespace) == (pod.name, pod.namespace) and other.uid != pod.uid:
            ledger.remove_pod(other.uid)
            return pod, [Caveat("A pod of this name exists. It is judged as its replacement.")]
    return pod, []


def _stage_members(workload: Workload, ledger: Ledger) -> None:
    for pod in workload.outdated:
        ledger.remove_pod(pod.uid)
    existing = len(workload.current)
    wanted = workload.replicas
    if workload.ordered:  # Its controller makes no pod while an earlier one is pending.
        all_run = all(pod.node_name for pod in workload.current)
        wanted = min(wanted, existing + 1 if all_run else existing)
    for number in range(existing, wanted):
        pod, claims = workload.replica(number)
        create_claims(ledger.cluster, claims)
        ledger.observe_pod(pod)
