"""Places workloads in a cluster that is the caller's to spoil, one real decision at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.cache.nodeset import union, without
from extender.engine.pipeline import Engine
from extender.engine.policy import Policy
from extender.engine.preemption import best_candidate
from extender.engine.verdict import Verdict
from extender.model.pod import Pod
from extender.model.selector import NodeTerm, Requirement
from extender.rules.placement import BLOCKING_EFFECTS, selected_nodes, untolerated
from extender.whatif import node_changes, provisioning
from extender.whatif.answer import Answer
from extender.whatif.usage import Usage, utilisation
from extender.whatif.workload import (
    MAX_PODS,
    Replica,
    Workload,
    caveats,
    doubts,
    owner_title,
    policy_for,
)

GATED = "Scheduling is blocked due to non-empty scheduling gates"

Progress = Callable[[str, int, int | None], None]
"""Told what is being done, how many pods are through, and how many there are if that is known."""


@dataclass(frozen=True)
class Scenario:
    workloads: Sequence[Workload] = ()
    pending: Sequence[Pod] = ()
    """Those of the cluster's own pending pods that are to compete."""
    drain: Sequence[str] = ()
    copies: Mapping[str, int] = field(default_factory=dict)
    """How many copies of which nodes to add."""
    headroom: bool = False


@dataclass(frozen=True)
class Headroom:
    more: int
    limit: str
    """Why the next replica would not fit."""


@dataclass
class Outcome(Answer):
    """Its fields are the keys of `extender simulate -o json`."""

    placed: dict[str, str] = field(default_factory=dict)
    pending: dict[str, str] = field(default_factory=dict)
    workloads: dict[str, list[str]] = field(default_factory=dict)
    before: dict[str, Usage] = field(default_factory=dict)
    after: dict[str, Usage] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)
    headroom: dict[str, Headroom] = field(default_factory=dict)

    @property
    def is_yes(self) -> bool:
        return not self.pending


class _Queued(NamedTuple):
    pod: Pod
    title: str
    after: Pod | None = None


def simulate(
    cluster: Cluster, policy: Policy, scenario: Scenario, progress: Progress = lambda *_: None
) -> Outcome:
    """The scenario's nodes must exist. May raise RuleError."""
    return _Simulation(Engine(cluster, policy), progress).run(scenario)


class _Simulation:
    def __init__(self, engine: Engine, progress: Progress) -> None:
        self._engine = engine
        self._cluster = engine.cluster
        self._progress = progress
        self._outcome = Outcome(before=utilisation(engine.cluster))

    def run(self, scenario: Scenario) -> Outcome:
        cluster, outcome = self._cluster, self._outcome
        titles = {workload.title for workload in scenario.workloads}
        self._take_off_earlier_versions(titles)
        pending = [pod for pod in scenario.pending if owner_title(pod) not in titles]
        for uid in cluster.nominees.keys() - {pod.uid for pod in pending}:
            del cluster.nominees[uid]
        for name, copies in scenario.copies.items():
            outcome.added += node_changes.add_copies(cluster, cluster.nodes.slot(name), copies)
        evicted = [pod for name in scenario.drain for pod in self._drain(name)]
        queue = [_Queued(pod, owner_title(pod)) for pod in (*pending, *evicted)]
        for workload in scenario.workloads:
            outcome.workloads[workload.title] = []
            queue += self._expand(workload)
        for pod, title, _ in queue:
            outcome.workloads.setdefault(title, []).append(pod.full_name)
        for title, pod in {title: pod for pod, title, _ in queue}.items():
            outcome.notes += [f"{title}: {caveat}" for caveat in caveats(pod)]
        self._place_all(sorted(queue, key=lambda queued: -queued.pod.priority))
        outcome.after = utilisation(cluster)
        for workload in scenario.workloads if scenario.headroom else ():
            if workload.kind != "DaemonSet":
                outcome.headroom[workload.title] = self._count_more(workload)
        outcome.doubt_a_yes(
            {f"{title}: {doubt}": 0 for pod, title, _ in queue for doubt in doubts(pod)}
        )
        outcome.notes = list(dict.fromkeys(outcome.notes))
        return outcome

    def _take_off_earlier_versions(self, titles: set[str]) -> None:
        for pod in list(self._cluster.pods.values()):
            for title in titles.intersection([owner_title(pod), f"Pod {pod.full_name}"]):
                self._cluster.set_pod(pod.uid, None)
                self._outcome.notes.append(f"{title}: It exists; these pods replace its own.")

    def _drain(self, name: str) -> list[Pod]:
        evicted = node_changes.drain(self._cluster, self._cluster.nodes.slot(name))
        for pod in evicted:
            if not pod.controller:
                note = f"{owner_title(pod)}: No controller would recreate it after the drain."
                self._outcome.notes.append(note)
            self._outcome.notes += [
                f"PodDisruptionBudget {budget.namespace}/{budget.name}: It allows no disruption"
                " now, and would hold up the drain."
                for budget in self._cluster.budgets.selecting(pod)
                if budget.disruptions_allowed < 1
            ]
        return evicted

    def _expand(self, workload: Workload) -> Iterator[_Queued]:
        replicas = map(workload.replica, range(workload.replicas))
        previous = None
        for pod, claims in self._daemons(workload) if workload.kind == "DaemonSet" else replicas:
            provisioning.create_claims(self._cluster, claims)
            yield _Queued(pod, workload.title, previous)
            previous = pod if workload.ordered else None

    def _daemons(self, workload: Workload) -> Iterator[Replica]:
        """As the controller makes them: one for each node that wants one, pinned to that node."""
        cluster, template = self._cluster, workload.replica(0).pod
        repelling = union(untolerated(template, BLOCKING_EFFECTS, cluster))
        nodes = without(selected_nodes(template, cluster), repelling)
        if template.node_name:
            nodes &= cluster.nodes.bit(template.node_name)
        for number, name in enumerate(cluster.nodes.names(nodes)):
            pod, claims = workload.replica(number)
            here = NodeTerm((), (Requirement("metadata.name", "In", frozenset([name])),))
            affinity = pod.spec.affinity._replace(required_nodes=(here,))
            spec = pod.spec._replace(affinity=affinity)
            yield Replica(pod._replace(name=f"{workload.name}-{name}", spec=spec), claims)

    def _place_all(self, queue: list[_Queued]) -> None:
        # A pod may need one that comes after it, so go round until a round places nothing.
        outcome, total, placed = self._outcome, len(queue), -1
        while placed < len(outcome.placed):
            placed, outcome.pending = len(outcome.placed), {}
            for pod, _, after in queue:
                if message := self._place(pod, after):
                    outcome.pending[pod.full_name] = message
                else:
                    outcome.placed[pod.full_name] = self._cluster.pods[pod.uid].node_name
                self._progress("Placing pods", len(outcome.placed) + len(outcome.pending), total)
            queue = [queued for queued in queue if queued.pod.uid not in self._cluster.pods]
        for title, pod in {title: pod for pod, title, _ in reversed(queue)}.items():
            self._note_preemption(title, pod)

    def _place(self, pod: Pod, after: Pod | None = None) -> str | None:
        """Put the pod on its best node, or say why not."""
        cluster, engine = self._cluster, self._engine
        if pod.spec.gated:
            return GATED
        verdict = self._filter(pod)
        if not verdict.feasible:
            return verdict.message(cluster.nodes.present.bit_count())
        if after and after.uid not in cluster.pods:
            return "Not created until the replicas before it run (podManagementPolicy OrderedReady)"
        placed = engine.choose(pod, verdict).placed
        cluster.set_pod(pod.uid, placed)
        engine.committed(placed)
        if pod.volumes.claims:
            provisioning.consume_volumes(cluster, pod, cluster.nodes.slot(placed.node_name))
        return None

    def _filter(self, pod: Pod) -> Verdict:
        engine = Engine(self._cluster, policy_for(pod, self._engine.policy))
        return engine.filter(pod, self._cluster.nodes.present)

    def _note_preemption(self, title: str, pod: Pod) -> None:
        if pod.node_name or pod.spec.gated or self._filter(pod).feasible:
            return
        if found := best_candidate(self._engine, pod, self._cluster.nodes.present):
            victims = ", ".join(victim.full_name for victim in found.victims)
            self._outcome.notes.append(
                f"{title}: Preemption is not simulated. It would make room for {pod.name}"
                f" on {found.node} by evicting {victims}."
            )

    def _count_more(self, workload: Workload) -> Headroom:
        """Each workload is counted alone: its extra replicas are taken off again."""
        extra: list[str] = []
        message = None
        with provisioning.storage_restored(self._cluster):
            while not message and len(extra) < MAX_PODS:
                pod, claims = workload.replica(workload.replicas + len(extra))
                provisioning.create_claims(self._cluster, claims)
                if not (message := self._place(pod)):
                    extra.append(pod.uid)
                self._progress(f"Counting {workload.title}", len(extra), None)
            for uid in extra:
                self._cluster.set_pod(uid, None)
        return Headroom(len(extra), message or "Counting stops here.")
