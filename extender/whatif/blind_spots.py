"""What manifests can bring about, or rules need, that we cannot see or do not evaluate."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from extender.cache.cluster import Cluster
from extender.documents.reading import Located, is_built_in
from extender.engine.policy import Policy
from extender.model.pod import Pod
from extender.model.taints import Taint, tolerates
from extender.rules.user.owners import AWAITING
from extender.rules.user.runner import UserRule
from extender.whatif.admission import EXTENDED_TOLERATION, NODE_SELECTOR, Admission
from extender.whatif.answer import Caveat, Undermines
from extender.whatif.pod_resources import is_extended
from extender.whatif.workload import Workload

# Custom kinds that charts often hold, and that only configure something.
_PODLESS_KINDS = frozenset(
    """ServiceMonitor PodMonitor PrometheusRule Probe AlertmanagerConfig Certificate Issuer
    ClusterIssuer ExternalSecret SecretStore ClusterSecretStore SealedSecret SecretProviderClass
    VirtualService DestinationRule ServiceEntry AuthorizationPolicy PeerAuthentication Route
    IngressRoute Middleware CiliumNetworkPolicy BackendConfig FrontendConfig ManagedCertificate
    SecurityContextConstraints PodGroup""".split()  # noqa: SIM905
)
# These clouds' API servers run ExtendedResourceToleration, and their nodes have such a label.
_CLOUD_LABELS = (
    "cloud.google.com/gke-nodepool",
    "cloud.google.com/gke-accelerator",
    "eks.amazonaws.com/nodegroup",
    "eks.amazonaws.com/compute-type",
    "kubernetes.azure.com/cluster",
)


def without_blind_rules(policy: Policy, gaps: Sequence[str]) -> tuple[Policy, list[Caveat]]:
    """Given gaps in a snapshot, rules that read more than pods and nodes might fail or mislead."""
    if not gaps:
        return policy, []
    blind = dict.fromkeys(
        each.name
        for each in policy.rules
        if isinstance(rule := each.rule, UserRule)
        and (rule.kinds or rule.watches or rule.outside_data)
    )
    rest = replace(
        policy,
        predicates=tuple(p for p in policy.predicates if p.name not in (*blind, AWAITING)),
        priorities=tuple(p for p in policy.priorities if p.name not in blind),
    )
    texts = [*gaps, f"Rules that were not run: {', '.join(blind)}."]
    return rest, [Caveat(text, Undermines.EITHER) for text in texts]


def infer_plugins(admission: Admission, cluster: Cluster) -> None:
    """The API server does not publish its admission plugins, but a cluster may show them."""
    if EXTENDED_TOLERATION in admission.plugins:
        return
    if any(cluster.nodes.topology(label).nodes for label in _CLOUD_LABELS):
        admission.plugins[EXTENDED_TOLERATION] = True
    elif any(_untolerated_resources(pod) for pod in cluster.pods.values()):
        admission.plugins[EXTENDED_TOLERATION] = False


def of_kinds(objects: Iterable[Located], podless: Collection[str]) -> Iterator[Caveat]:
    custom = {
        located.data["kind"]
        for located in objects
        if not is_built_in(located.data) or located.data["kind"] == "VerticalPodAutoscaler"
    }
    for kind in sorted(custom - _PODLESS_KINDS - set(podless)):
        yield Caveat(
            f"The {kind} may make or change pods. If it does not, add --skip-kind {kind}.",
            Undermines.A_YES,
        )


def of_workload(
    workload: Workload, is_live_known: bool, admission: Admission, cluster: Cluster
) -> Iterator[Caveat]:
    if workload.kind in ("Pod", "Job") and workload.outdated:
        yield Caveat("It exists and cannot be changed, so it counts as deleted and made again.")
    elif workload.current and not is_live_known and workload.kind not in ("Pod", "CronJob"):
        yield Caveat(
            "Only its pods are known. They ask for what the manifest does, so they count as"
            " unchanged. A new `extender snapshot` would tell whether a rollout starts."
        )
    if workload.namespace in admission.node_selectors and NODE_SELECTOR not in admission.plugins:
        yield Caveat(
            "It gets its namespace's node selector. If the API server does not apply that,"
            f" add --admission {NODE_SELECTOR}=off."
        )
    if EXTENDED_TOLERATION not in admission.plugins:
        tainted = {taint.key for taint in cluster.nodes.by_taint if taint.effect == "NoSchedule"}
        pod = workload.replica(0).pod
        for resource in sorted(tainted.intersection(_untolerated_resources(pod))):
            yield Caveat(
                f"Some API servers would let it tolerate the taint {resource}, as it requests that."
                f" Say whether yours does: --admission {EXTENDED_TOLERATION}=on, or =off.",
                Undermines.A_NO,
            )


def _untolerated_resources(pod: Pod) -> list[str]:
    """Its extended resources for which it lacks the toleration that the plugin would add."""
    return [
        name
        for name in filter(is_extended, pod.requests)
        if not tolerates(pod.spec.tolerations, Taint(name, "any value", "NoSchedule"))
    ]
