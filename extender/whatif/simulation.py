"""Plays a change through in a cluster that is the caller's to spoil."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from extender.engine.pipeline import Engine
from extender.engine.policy import Policy
from extender.ledger.ledger import Ledger
from extender.model.gang import gang_of
from extender.model.pod import Pod
from extender.whatif import new_nodes
from extender.whatif.answer import Answer, Caveat
from extender.whatif.applying import daemon_templates
from extender.whatif.budgets import Budgets
from extender.whatif.draining import Drain, cordon
from extender.whatif.inventory import Inventory
from extender.whatif.placing import Placer, Progress
from extender.whatif.provisioning import Provisioner
from extender.whatif.quotas import Quotas
from extender.whatif.rollouts import Controller, controller_for, converge, nodes_wanting
from extender.whatif.trials import trial
from extender.whatif.usage import Usage, utilisation
from extender.whatif.workload import (
    MAX_PODS,
    Replica,
    Workload,
    caveats,
    is_static,
    owner_title,
    scheduler_caveats,
)


@dataclass(frozen=True)
class Scenario:
    workloads: Sequence[Workload] = ()
    with_pending: bool = False
    """Whether the cluster's own pending pods compete."""
    new_nodes: Sequence[str] = ()
    """Nodes that manifests have made, and that lack their DaemonSet pods."""
    drain: Sequence[str] = ()
    obeys_budgets: bool = True
    copies: Mapping[str, int] = field(default_factory=dict)
    """How many copies of which nodes to add."""
    headroom: bool = False
    profiles: Sequence[str] = ()
    """The names of the schedulers that run these rules, if they are known."""


@dataclass(frozen=True)
class Headroom:
    more: int
    limit: str
    """Why the next replica would not fit."""


@dataclass(frozen=True)
class Preempted:
    pod: str
    priority: int
    node: str
    by: str
    to: str | None
    """Where its successor goes. None if that stays pending, or if there is none."""


@dataclass
class Forecast(Answer):
    """Its fields are the keys of `extender simulate -o json`."""

    placed: dict[str, str] = field(default_factory=dict)
    pending: dict[str, str] = field(default_factory=dict)
    unchanged: list[str] = field(default_factory=list)
    """Those of the placed pods that were on their nodes already."""
    workloads: dict[str, list[str]] = field(default_factory=dict)
    stuck: dict[str, str] = field(default_factory=dict)
    """By workload, why its rollout would not finish."""
    blocked: dict[str, str] = field(default_factory=dict)
    """By pod, why the drain could not evict it."""
    evicted: list[Preempted] = field(default_factory=list)
    before: dict[str, Usage] = field(default_factory=dict)
    after: dict[str, Usage] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)
    headroom: dict[str, Headroom] = field(default_factory=dict)

    @property
    def is_yes(self) -> bool:
        return not (self.pending or self.stuck or self.blocked)


class Simulation:
    """Runs once. The scenario's nodes must exist. May raise RuleError."""

    def __init__(
        self, ledger: Ledger, policy: Policy, inventory: Inventory, scenario: Scenario
    ) -> None:
        self._cluster = cluster = ledger.cluster
        self._pending = [pod for pod in ledger.pending.values() if not pod.terminating]
        self._policy = policy
        self._inventory = inventory
        self._scenario = scenario
        self._quotas = Quotas(inventory.admission.quotas, [*cluster.pods.values(), *self._pending])
        self._provisioner = Provisioner(cluster, inventory.free_storage)
        self._placer = Placer(
            Engine(cluster, policy), self._quotas, self._provisioner, inventory.unready
        )
        self._forecast = Forecast(before=utilisation(cluster))
        self._new_daemons: set[str] = set()

    def run(self, progress: Progress = lambda *_: None) -> Forecast:
        """Nodes come and are cordoned first, then manifests are applied, and then pods evicted."""
        scenario, placer, forecast = self._scenario, self._placer, self._forecast
        placer.progress = progress
        budgets = self._budgets()
        self._forget_nominations()
        for name, copies in scenario.copies.items():
            original = self._cluster.nodes.slot(name)
            names = new_nodes.add_copies(self._provisioner, original, copies)
            forecast.added += names
            self._start_daemons(names, new_nodes.daemons_of(original, self._pending))
        if scenario.new_nodes:
            self._start_daemons(scenario.new_nodes, [])
        for name in scenario.drain:
            cordon(self._cluster, name)
        controllers = self._start_controllers()
        converge(controllers, placer)
        if scenario.drain:
            budgets.recount(self._pods_and_readiness())
            drain = Drain(placer, budgets, self._inventory.unstarted)
            drain.run(scenario.drain)
            converge(controllers, placer)
            self._report_refusals(drain, budgets)
        self._report(controllers)
        counted = [w for w in scenario.workloads if scenario.headroom and w.kind != "DaemonSet"]
        for done, workload in enumerate(counted):
            progress("Counting headroom", done, len(counted))
            forecast.headroom[workload.title] = trial(partial(self._count_more, workload))
        return forecast

    def shortfall(self) -> int:
        """After `run`, how many pods want room. New nodes' own DaemonSet pods do not count."""
        hopeless = sum(uid not in self._cluster.pods for uid in self._new_daemons)
        return len(self._forecast.pending) - hopeless

    def _budgets(self) -> Budgets:
        if not (self._scenario.drain and self._scenario.obeys_budgets):
            return Budgets((), ())
        return Budgets(self._inventory.budgets.values(), self._pods_and_readiness())

    def _pods_and_readiness(self) -> Iterator[tuple[Pod, bool]]:
        answered_for = {w.title for w in self._scenario.workloads} if self._placer.pods else ()
        pending = {p.uid: p for p in self._pending if owner_title(p) not in answered_for}
        for pod in (pending | self._placer.pods | self._cluster.pods).values():
            yield pod, self._placer.is_ready(pod)

    def _forget_nominations(self) -> None:
        """Room is held only for the pending pods that take part."""
        if not self._scenario.with_pending:
            own = {pod.uid for w in self._scenario.workloads for pod in (*w.current, *w.outdated)}
            for uid in self._cluster.nominees.keys() - own:
                del self._cluster.nominees[uid]

    def _start_daemons(self, names: Sequence[str], seen: Sequence[Pod]) -> None:
        """`seen` are the DaemonSet and static pods of a node like these."""
        cluster, placer = self._cluster, self._placer
        # A pod shows what webhooks add to it. A template shows which nodes a DaemonSet wants.
        templates = daemon_templates(self._inventory)
        unseen = templates.keys() - set(map(owner_title, seen))
        applied = {workload.title for workload in self._scenario.workloads}
        for daemon in (*seen, *(templates[title] for title in sorted(unseen))):
            title = owner_title(daemon)
            wanting = nodes_wanting(templates[title], cluster) if title in templates else -1
            for name in names if title not in applied else ():
                copy = new_nodes.daemon_for(daemon, name)
                if is_static(copy):
                    cluster.set_pod(copy.uid, copy.on(name))
                elif wanting & nodes_wanting(copy, cluster):
                    placer.create(Replica(copy), title)
                    self._new_daemons.add(copy.uid)
        placer.run()

    def _start_controllers(self) -> list[Controller]:
        scenario, placer = self._scenario, self._placer
        own = {pod.uid for w in scenario.workloads for pod in (*w.current, *w.outdated)}
        # A gang starts with the members that are pending already, or not at all.
        gangs = {gang_of(workload.replica(0).pod) for workload in scenario.workloads} - {None}
        for pod in self._pending:
            if pod.uid not in own and (scenario.with_pending or gang_of(pod) in gangs):
                placer.adopt(pod, owner_title(pod))
        controllers = [controller_for(workload, placer) for workload in scenario.workloads]
        if scenario.copies or scenario.new_nodes:  # A new node's DaemonSet pods come first.
            converge([c for c in controllers if c.workload.kind == "DaemonSet"], placer)
        return controllers

    def _report_refusals(self, drain: Drain, budgets: Budgets) -> None:
        self._forecast.blocked = {pod.full_name: why for pod, why in drain.refused.items()}
        advice = (
            "It would hold up the drain. For an outage, which asks no budget, add --ignore-budgets."
        )
        for pod in drain.refused:
            self._placer.caveats += (Caveat(advice).about(b.title) for b in budgets.selecting(pod))

    def _report(self, controllers: Sequence[Controller]) -> None:
        forecast, placer, placed = self._forecast, self._placer, self._cluster.pods
        forecast.workloads = {workload.title: [] for workload in self._scenario.workloads}
        outdated = {pod.uid for controller in controllers for pod in controller.outdated}
        samples: dict[str, Pod] = {}
        for uid, pod in placer.pods.items():
            title = placer.titles[uid]
            if uid in placed and (uid in self._new_daemons or uid in outdated):
                continue
            forecast.workloads.setdefault(title, []).append(pod.full_name)
            if uid in placer.untouched:
                forecast.unchanged.append(pod.full_name)
            else:
                samples[title] = pod
            if uid not in placed:
                forecast.pending[pod.full_name] = placer.waiting[title][uid]
        forecast.placed = {
            pod.full_name: pod.node_name
            for uid, pod in placed.items()
            if uid in placer.pods and uid not in self._new_daemons and uid not in outdated
        }
        for controller in controllers:
            self._report_hindrances(controller)
        forecast.evicted = [
            Preempted(
                victim.full_name,
                victim.priority,
                victim.node_name,
                preemptor.full_name,
                placed[victim.uid].node_name if victim.uid in placed else None,
            )
            for victim, preemptor in placer.evictions
        ]
        forecast.after = utilisation(self._cluster)
        for title, pod in samples.items():
            found = [
                *caveats(pod, self._cluster, self._policy),
                *scheduler_caveats(pod, self._scenario.profiles),
            ]
            forecast.qualify(caveat.about(title) for caveat in found)
        forecast.qualify(placer.caveats)
        forecast.qualify(self._quotas.caveats(self._cluster.claims.records.values()))

    def _report_hindrances(self, controller: Controller) -> None:
        forecast, title = self._forecast, controller.workload.title
        for pod, reason in controller.uncreated():
            forecast.workloads[title].append(pod.full_name)
            forecast.pending[pod.full_name] = reason
        if left := len(controller.outdated):
            forecast.stuck[title] = f"Old pods left: {left:,}. {controller.hindrance()}"

    def _count_more(self, workload: Workload) -> Headroom:
        placer = self._placer
        placer.progress = lambda *_: None
        for more in range(MAX_PODS):
            replica = workload.replica(workload.replicas + more)
            placer.create(replica, workload.title)
            if not placer.run(may_preempt=False):
                return Headroom(more, placer.waiting[workload.title][replica.pod.uid])
        return Headroom(MAX_PODS, "Counting stops here.")
