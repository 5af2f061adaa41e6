"""Check your rules in pytest with no cluster. They run in the real engine, as they would live."""

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any

from extender.engine.builtin import DEFAULT_PREDICATES
from extender.engine.decision import Placement
from extender.engine.pipeline import Engine
from extender.engine.policy import build_policy, unknown
from extender.engine.preemption import best_candidate
from extender.engine.registry import Registry
from extender.engine.spec import PolicySpec, RuleChoice
from extender.ledger.ledger import Ledger
from extender.model.node import Node, parse_node
from extender.model.pod import Pod, parse_pod
from extender.policy.plugins import register, rules_among
from extender.rules.contract import RuleError

__all__ = ["Cluster", "RuleError", "node", "pod"]

Quantities = Mapping[str, str | float]

ROOMY = {"cpu": "64", "memory": "256Gi", "pods": "110"}
_numbers = count(1)


def node(
    name: str,
    *,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    allocatable: Quantities | None = None,
) -> Node:
    """A node with 64 CPUs, 256Gi and 110 pod slots, unless `allocatable` says otherwise."""
    metadata = {"name": name, "labels": dict(labels or {}), "annotations": dict(annotations or {})}
    status = {"allocatable": {**ROOMY, **(allocatable or {})}}
    return parse_node({"metadata": metadata, "status": status})


def pod(
    name: str = "",
    *,
    namespace: str = "default",
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    requests: Quantities | None = None,
    priority: int = 0,
    on: str = "",
) -> Pod:
    """A pending pod, or one that runs `on` a node. Quantities are written as in a manifest."""
    metadata = {
        "name": name or f"pod-{next(_numbers)}",
        "namespace": namespace,
        "labels": dict(labels or {}),
        "annotations": dict(annotations or {}),
    }
    container = {"name": "main", "resources": {"requests": dict(requests or {})}}
    spec = {"containers": [container], "priority": priority, "nodeName": on}
    return parse_pod({"metadata": metadata, "spec": spec})


class Cluster:
    """The default predicates and these rules. Only these rules score.

    `arguments` holds, by rule name, what a Policy would give. A failing rule raises RuleError.
    """

    def __init__(
        self,
        rules: Iterable[Callable[..., Any]],
        nodes: Iterable[Node],
        pods: Iterable[Pod] = (),
        arguments: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        self._ledger = Ledger()
        self._nodes = self._ledger.cluster.nodes
        self._engine = Engine(self._ledger.cluster, build_policy(*_choose(rules, arguments or {})))
        for each in nodes:
            self._ledger.observe_node(each.name, each)
        for placed in pods:
            if not self._nodes.get(placed.node_name):
                raise ValueError(f"pod {placed.name} needs on= to name one of the nodes")
            self._ledger.observe_pod(placed)

    def reasons(self, pod: Pod) -> dict[str, str | None]:
        """For each node, why the pod may not go there, or None."""
        found: dict[str, str | None] = dict.fromkeys(self._nodes.names(self._nodes.present))
        for message, nodes in self._engine.filter(pod, self._nodes.present).by_message().items():
            found |= dict.fromkeys(self._nodes.names(nodes), message)
        return found

    def scores(self, pod: Pod) -> dict[str, int]:
        """For each node that fits, the sum of the rules' scores times their weights."""
        feasible = self._engine.filter(pod, self._nodes.present).feasible
        totals = self._engine.totals(pod, feasible)
        return {state.name: totals.at(state.index) for state in self._nodes.states(feasible)}

    def place(self, pod: Pod) -> Pod | None:
        """Put the pod on the best node. The result has `node_name` and the rules' annotations."""
        if pod.uid in self._ledger.cluster.pods:
            raise ValueError(f"there is already a pod named {pod.full_name}")
        decision = self._engine.decide(pod, self._nodes.present)
        if not isinstance(decision, Placement):
            return None
        self._ledger.observe_pod(decision.placed)
        self._engine.committed(decision.placed)
        return decision.placed

    def victims(self, pod: Pod) -> list[str]:
        """The names of the pods that preemption would evict for this one."""
        if self._engine.fits(pod, self._nodes.present):
            return []
        candidate = best_candidate(self._engine, pod, self._nodes.present)
        return sorted(victim.name for victim in candidate.victims) if candidate else []

    def remove(self, pod: Pod) -> None:
        self._ledger.remove_pod(pod.uid)


def _choose(
    rules: Iterable[Callable[..., Any]], arguments: Mapping[str, Mapping[str, Any]]
) -> tuple[PolicySpec, Registry]:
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
    return PolicySpec(tuple(chosen["predicate"]), tuple(chosen["priority"])), registry
