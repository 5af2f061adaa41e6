"""Check your rules in pytest with no cluster. They run in the real engine, as they would live."""

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any

from extender.engine.builtin import DEFAULT_PREDICATES
from extender.engine.decision import Placement
from extender.engine.gangs import plan_gang
from extender.engine.pipeline import Engine
from extender.engine.policy import Policy, build_policy, unknown
from extender.engine.preemption import best_candidate
from extender.engine.registry import Registry
from extender.engine.spec import PolicySpec, RuleChoice
from extender.ledger.ledger import Ledger
from extender.model.fields import Json
from extender.model.frozen import FrozenMap
from extender.model.gang import MIN_MEMBERS, WITHIN, gang_of
from extender.model.groups import CONTROLLER_KINDS, Group
from extender.model.meta import parse_identity
from extender.model.node import Node, parse_node
from extender.model.pod import Pod, parse_pod
from extender.model.selector import NOTHING
from extender.model.storage import parse_claim, parse_volume
from extender.policy.plugins import register
from extender.rules.contract import RuleError
from extender.rules.user.declarations import Declaration, rules_among
from extender.rules.user.pod_view import PodView, view_of_pod
from extender.rules.user.supervisor import Supervisor
from extender.rules.user.views import Owner
from extender.rules.user.watched import parse_watched, watch

__all__ = ["Cluster", "RuleError", "gang", "node", "owner", "pod"]

Quantities = Mapping[str, str | float]
Texts = Mapping[str, str]

ROOMY = {"cpu": "64", "memory": "256Gi", "pods": "110"}
_NAME_LABEL = "kubernetes.io/metadata.name"
_numbers = count(1)


def node(
    name: str,
    *,
    labels: Texts | None = None,
    annotations: Texts | None = None,
    allocatable: Quantities | None = None,
    capacity: Quantities | None = None,
    taints: Iterable[Texts] = (),
    conditions: Texts | None = None,
    images: Mapping[str, int] | None = None,
) -> Node:
    """A ready node with 64 CPUs, 256Gi and 110 pod slots, unless the arguments say otherwise."""
    metadata = {"name": name, "labels": dict(labels or {}), "annotations": dict(annotations or {})}
    states = {"Ready": "True", **(conditions or {})}
    status = {
        "allocatable": {**ROOMY, **(allocatable or {})},
        "capacity": {**ROOMY, **(allocatable or {}), **(capacity or {})},
        "conditions": [{"type": kind, "status": state} for kind, state in states.items()],
        "images": [{"names": [image], "sizeBytes": size} for image, size in (images or {}).items()],
    }
    spec = {"taints": list(map(dict, taints))}
    return parse_node({"metadata": metadata, "spec": spec, "status": status})


def owner(kind: str, name: str, *, replicas: int = 1) -> Owner:
    """A top controller. As in a cluster, one of a custom kind has no `replicas`."""
    return Owner(kind, name, f"{kind}/{name}", replicas if kind in CONTROLLER_KINDS else None)


class _NewPod(PodView):
    """Carries what a cluster keeps in other objects, until a Cluster has stored that."""

    owner: Owner | None = None
    namespace_labels: Texts = FrozenMap()


def pod(
    name: str = "",
    *,
    namespace: str = "default",
    labels: Texts | None = None,
    annotations: Texts | None = None,
    requests: Quantities | None = None,
    priority: int = 0,
    on: str = "",
    owner: Owner | None = None,
    namespace_labels: Texts | None = None,
    images: Iterable[str] = ("app",),
    service_account: str = "default",
    tolerations: Iterable[Texts] = (),
    node_selector: Texts | None = None,
    claims: Iterable[str] = (),
) -> PodView:
    """A pending pod, or one that runs `on` a node. Values are written as in a manifest.

    It has a container for each image, and the first makes the requests.
    """
    controller = {"kind": owner.kind, "name": owner.name, "uid": owner.uid} if owner else {}
    metadata = {
        "name": name or f"pod-{next(_numbers)}",
        "namespace": namespace,
        "labels": dict(labels or {}),
        "annotations": dict(annotations or {}),
        "ownerReferences": [controller | {"controller": True}] if owner else [],
    }
    containers: list[Json] = [{"name": f"c{n}", "image": image} for n, image in enumerate(images)]
    containers[0]["resources"] = {"requests": dict(requests or {})}
    spec = {
        "containers": containers,
        "priority": priority,
        "nodeName": on,
        "serviceAccountName": service_account,
        "tolerations": list(map(dict, tolerations)),
        "nodeSelector": dict(node_selector or {}),
        "volumes": [{"name": c, "persistentVolumeClaim": {"claimName": c}} for c in claims],
    }
    made = _NewPod(*parse_pod({"metadata": metadata, "spec": spec}))
    made.owner, made.namespace_labels = owner, FrozenMap(namespace_labels or {})
    return made


def gang(
    name: str, size: int, *, minimum: int | None = None, within: str = "", **fields: Any
) -> list[PodView]:
    """The pending pods NAME-0, NAME-1, ... of a Job that is a gang. `fields` are as for `pod`."""
    marks = {MIN_MEMBERS: str(size if minimum is None else minimum)}
    marks |= {WITHIN: within} if within else {}
    fields["annotations"] = {**fields.get("annotations", {}), **marks}
    fields.setdefault("owner", owner("Job", name, replicas=size))
    return [pod(f"{name}-{number}", **fields) for number in range(size)]


class Cluster:
    """The default predicates and these rules, shadow rules enforced too. Only these rules score.

    `arguments` holds, by rule name, what `--set` would give. `objects` are manifests, for rules
    that `watch` their kind. A failing rule raises RuleError.
    """

    def __init__(
        self,
        rules: Iterable[Callable[..., Any]],
        nodes: Iterable[Node],
        pods: Iterable[Pod] = (),
        arguments: Mapping[str, Mapping[str, Any]] | None = None,
        objects: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        self._ledger = Ledger()
        self._nodes = self._ledger.cluster.nodes
        self._engine = Engine(self._ledger.cluster, _policy_of(rules, arguments or {}))
        for each in nodes:
            self._ledger.observe_node(each.name, each)
        for placed in pods:
            if not self._nodes.get(placed.node_name):
                raise ValueError(f"pod {placed.name} needs on= to name one of the nodes")
            self._ledger.observe_pod(self._admit(placed))
        for obj in objects:
            self.apply(obj)

    def reasons(self, pod: Pod) -> dict[str, str | None]:
        """For each node, why the pod may not go there, or None."""
        found: dict[str, str | None] = dict.fromkeys(self._nodes.names(self._nodes.present))
        verdict = self._engine.filter(self._admit(pod), self._nodes.present)
        for message, nodes in verdict.by_message().items():
            found |= dict.fromkeys(self._nodes.names(nodes), message)
        return found

    def scores(self, pod: Pod) -> dict[str, int]:
        """For each node that fits, the sum of the rules' scores times their weights."""
        feasible = self._engine.filter(self._admit(pod), self._nodes.present).feasible
        totals = self._engine.totals(pod, feasible)
        return {state.name: totals.at(state.index) for state in self._nodes.states(feasible)}

    def place(self, pod: Pod) -> PodView | None:
        """Put the pod on the best node. The result has `node_name` and the rules' annotations."""
        self._refuse_namesakes([pod])
        if gang_of(pod):  # Alone, it can only complete a gang that is running.
            placed = self.place_gang([pod])
            return None if isinstance(placed, str) else placed[0]
        decision = self._engine.decide(self._admit(pod), self._nodes.present)
        return self._commit(decision) if isinstance(decision, Placement) else None

    def place_gang(self, members: Iterable[Pod]) -> list[PodView] | str:
        """Place a gang's waiting members together. Gives them as placed, or why it cannot start."""
        plan = plan_gang(self._engine, self._admit_gang(members))
        return plan if isinstance(plan, str) else list(map(self._commit, plan.placements))

    def gang_victims(self, members: Iterable[Pod]) -> list[str]:
        """The names of the pods that preemption would evict for the gang to start."""
        plan = plan_gang(self._engine, self._admit_gang(members), preempt=True)
        return [] if isinstance(plan, str) else sorted(victim.name for victim in plan.victims)

    def victims(self, pod: Pod) -> list[str]:
        """The names of the pods that preemption would evict for this one."""
        if gang_of(pod):
            return self.gang_victims([pod])
        if self._engine.fits(self._admit(pod), self._nodes.present):
            return []
        candidate = best_candidate(self._engine, pod, self._nodes.present)
        return sorted(victim.name for victim in candidate.victims) if candidate else []

    def remove(self, pod: Pod) -> None:
        self._ledger.remove_pod(pod.uid)

    def apply(self, obj: Mapping[str, Any]) -> None:
        """Create or replace an object of a watched kind."""
        name, namespace, _ = parse_identity(dict(obj))
        table = watch(obj["apiVersion"], obj["kind"]).name
        self._ledger.observe_record(table, (namespace, name), parse_watched(dict(obj)))

    def _commit(self, placement: Placement) -> PodView:
        self._ledger.observe_pod(placement.placed)
        self._engine.committed(placement.placed)
        return view_of_pod(placement.placed)

    def _refuse_namesakes(self, pods: Iterable[Pod]) -> None:
        for each in pods:
            if each.uid in self._ledger.cluster.pods:
                raise ValueError(f"there is already a pod named {each.full_name}")

    def _admit_gang(self, members: Iterable[Pod]) -> list[Pod]:
        admitted = list(map(self._admit, members))
        self._refuse_namesakes(admitted)
        gangs = set(map(gang_of, admitted))
        if len(gangs) != 1 or None in gangs:
            raise ValueError("expected the members of one gang; make them with gang()")
        return admitted

    def _admit(self, pod: Pod) -> Pod:
        """Create what the pod refers to: its namespace, its owner, and bound claims."""
        store, namespace = self._ledger.observe_record, pod.namespace
        given = vars(pod) if isinstance(pod, _NewPod) else {}
        known: Texts = self._ledger.cluster.namespaces.get(namespace) or {}
        labels = {**known, **given.get("namespace_labels", {}), _NAME_LABEL: namespace}
        store("Namespace", ("", namespace), FrozenMap(labels))
        if (top := given.get("owner")) and top.kind in CONTROLLER_KINDS:
            record = Group(namespace, top.name, NOTHING, top.uid, replicas=top.replicas)
            store(top.kind, (namespace, top.name), record)
        for claim in pod.volumes.claims:
            metadata = {"name": claim.name, "namespace": namespace}
            raw = {"metadata": metadata, "spec": {"volumeName": claim.name}}
            store("PersistentVolume", ("", claim.name), parse_volume({"metadata": metadata}))
            bound = parse_claim(raw)._replace(bound=True)
            store("PersistentVolumeClaim", (namespace, claim.name), bound)
        return pod


class _Strict(Supervisor):
    def failed(self, rule: Declaration, pod: Pod, error: RuleError) -> None:
        raise error


def _policy_of(
    rules: Iterable[Callable[..., Any]], arguments: Mapping[str, Mapping[str, Any]]
) -> Policy:
    declared = []
    for rule in rules:
        if not (found := rules_among([rule])):
            raise TypeError(f"{rule!r} is not marked with @predicate or @priority")
        declared += found
    names = [rule.name for rule in declared]
    for name in arguments.keys() - names:
        raise ValueError(unknown("rule", name, names))
    registry = Registry()
    register(declared, registry)
    chosen = {"predicate": list(map(RuleChoice, DEFAULT_PREDICATES)), "priority": []}
    for each in declared:
        chosen[each.kind].append(RuleChoice(each.name, arguments.get(each.name, {}), each.weight))
    spec = PolicySpec(tuple(chosen["predicate"]), tuple(chosen["priority"]))
    policy = build_policy(spec, registry).with_shadows_enforced()
    for user_rule in policy.user_rules:
        user_rule.supervisor = _Strict()
    return policy
