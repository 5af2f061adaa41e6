"""Node affinity, pod affinity and topology spread constraints."""

from collections.abc import Mapping
from typing import NamedTuple

from extender.model.fields import FieldError, Json, each, integer, nested, text, texts
from extender.model.selector import (
    NOTHING,
    NodeTerm,
    Selector,
    equal_to,
    label_selector,
    matches,
    node_terms,
    parse_node_term,
)

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class PodTerm(NamedTuple):
    """Some pods, and the node label whose value says what counts as near them."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector
    topology_key: str

    def selects(
        self, namespace: str, namespace_labels: Mapping[str, str], labels: Mapping[str, str]
    ) -> bool:
        return (
            namespace in self.namespaces or matches(self.namespace_selector, namespace_labels)
        ) and matches(self.selector, labels)


class Affinity(NamedTuple):
    required_nodes: tuple[NodeTerm, ...] | None = None
    preferred_nodes: tuple[tuple[int, NodeTerm], ...] = ()
    required_pods: tuple[PodTerm, ...] = ()
    forbidden_pods: tuple[PodTerm, ...] = ()
    preferred_pods: tuple[tuple[int, PodTerm], ...] = ()
    """Weights are negative for anti-affinity."""


NO_AFFINITY = Affinity()


class Spread(NamedTuple):
    topology_key: str
    max_skew: int
    selector: Selector
    hard: bool = False
    min_domains: int = 1
    honours_affinity: bool = True
    honours_taints: bool = False


def parse_affinity(raw: Json, namespace: str) -> Affinity:
    if not raw:
        return NO_AFFINITY
    required, liked = nested(raw, "podAffinity", _pod_terms, namespace, 1)
    forbidden, disliked = nested(raw, "podAntiAffinity", _pod_terms, namespace, -1)
    return Affinity(
        required_nodes=nested(raw, "nodeAffinity", node_terms, REQUIRED),
        preferred_nodes=nested(raw, "nodeAffinity", each, PREFERRED, _preferred_node_term),
        required_pods=required,
        forbidden_pods=forbidden,
        preferred_pods=liked + disliked,
    )


def added_node_affinity(raw: Json | None) -> Affinity:
    """The node affinity that a scheduler's profile adds to every pod's."""
    return parse_affinity({"nodeAffinity": raw}, namespace="")


def _weight(raw: Json) -> int:
    weight = integer(raw, "weight")
    if not 0 <= weight <= 100:
        raise FieldError("must be from 1 to 100", "weight")
    return weight


def _preferred_node_term(raw: Json) -> tuple[int, NodeTerm]:
    return _weight(raw), nested(raw, "preference", parse_node_term)


def _pod_terms(
    raw: Json, namespace: str, sign: int
) -> tuple[tuple[PodTerm, ...], tuple[tuple[int, PodTerm], ...]]:
    def weighted(item: Json) -> tuple[int, PodTerm]:
        return sign * _weight(item), nested(item, "podAffinityTerm", _pod_term, namespace)

    return each(raw, REQUIRED, _pod_term, namespace), each(raw, PREFERRED, weighted)


def _pod_term(raw: Json, own_namespace: str) -> PodTerm:
    # matchLabelKeys needs no handling: the API server has merged it into the selector.
    namespaces = frozenset(texts(raw, "namespaces"))
    namespace_selector = label_selector(raw, "namespaceSelector")
    if not namespaces and namespace_selector == NOTHING:
        namespaces = frozenset([own_namespace])
    selector = label_selector(raw, "labelSelector")
    return PodTerm(selector, namespaces, namespace_selector, text(raw, "topologyKey"))


def parse_spread(raw: Json, labels: Mapping[str, str]) -> Spread:
    own_values = {key: labels[key] for key in texts(raw, "matchLabelKeys") if key in labels}
    max_skew = integer(raw, "maxSkew")
    if not 0 < max_skew < 2**31:
        raise FieldError("must be a positive 32-bit integer", "maxSkew")
    return Spread(
        topology_key=text(raw, "topologyKey"),
        max_skew=max_skew,
        selector=label_selector(raw, "labelSelector") + equal_to(own_values),
        hard=text(raw, "whenUnsatisfiable") != "ScheduleAnyway",
        min_domains=integer(raw, "minDomains") or 1,
        honours_affinity=text(raw, "nodeAffinityPolicy") != "Ignore",
        honours_taints=text(raw, "nodeTaintsPolicy") == "Honor",
    )
