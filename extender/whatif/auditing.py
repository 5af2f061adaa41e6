"""Finds the running pods that break a set of rules, in a cluster that is the caller's to spoil."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, union
from extender.engine import gangs
from extender.engine.pipeline import Engine
from extender.engine.policy import Policy
from extender.engine.verdict import Rejection
from extender.model.gang import Terms, gang_of
from extender.model.pod import Pod
from extender.model.taints import Toleration
from extender.rules.claims import STORAGE_KINDS, claims_of
from extender.rules.reasons import Cause
from extender.rules.user.owners import AWAITING
from extender.rules.user.runner import UserRule
from extender.whatif.answer import Answer, Caveat, Undermines
from extender.whatif.new_nodes import is_passing
from extender.whatif.placing import Progress
from extender.whatif.wording import some
from extender.whatif.workload import comes_with_node, is_static

# These close a node to new pods for a while. A pod that is there already breaks nothing.
_ABOUT_ARRIVALS = frozenset(
    """CheckNodeReadable CheckNodeCondition CheckNodeUnschedulable CheckNodeMemoryPressure
    CheckNodeDiskPressure CheckNodePIDPressure""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Violation:
    pod: str
    node: str
    rule: str
    reason: str
    to: str | None
    """Where it would go. Its own node if the moves before it are enough. None if no node fits."""


@dataclass
class Audit(Answer):
    """Its fields are the keys of `extender audit -o json`."""

    pods: int = 0
    """How many were judged."""
    violations: list[Violation] = field(default_factory=list)
    """In the order of the moves. A pod has an entry for each reason."""

    @property
    def is_yes(self) -> bool:
        return not self.violations


def audit(cluster: Cluster, policy: Policy, namespace: str | None, progress: Progress) -> Audit:
    """Each pod is judged as if it came to its node after all the others. May raise RuleError."""
    cluster.nominees.clear()
    pods = [
        pod
        for pod in cluster.pods.values()
        if namespace in (None, pod.namespace) and not (pod.terminating or is_static(pod))
    ]
    judge = _Judge(cluster, policy)
    guilty = []
    for done, pod in enumerate(pods):
        progress("Judging pods", done, len(pods))
        if broken := judge.broken_by(pod):
            guilty.append((pod, broken))
    # Those that matter least move first, since the others may then stay.
    guilty.sort(key=lambda each: (comes_with_node(each[0]), each[0].priority, -each[0].created))
    found, engine = Audit(pods=len(pods)), Engine(cluster, policy)
    for done, (pod, broken) in enumerate(guilty):
        progress("Finding other nodes", done, len(guilty))
        to = _move(pod, engine, judge) if judge.broken_by(pod) else pod.node_name
        found.violations += (
            Violation(pod.full_name, pod.node_name, rule, str(reason), to)
            for rule, reason, _ in broken
        )
    found.qualify(judge.caveats())
    return found


def _move(pod: Pod, engine: Engine, judge: "_Judge") -> str | None:
    engine.cluster.set_pod(pod.uid, None)
    if comes_with_node(pod):
        return None
    verdict = engine.filter(pod.on(""), judge.gangs_domain(pod)[0])
    if not verdict.feasible:
        return None
    decision = engine.choose(pod.on(""), verdict)
    engine.cluster.set_pod(pod.uid, decision.placed)
    engine.committed(decision.placed)
    return decision.node


class _Judge:
    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self._cluster = cluster
        self._policy = replace(
            policy,
            predicates=tuple(p for p in policy.predicates if p.name not in _ABOUT_ARRIVALS),
            always_check_all=True,
        )
        self._about_volumes = {
            name for name, rule in policy.predicates if rule.kinds & STORAGE_KINDS
        }
        self._reading_more = {
            n for n, r in policy.predicates if isinstance(r, UserRule) and r.kinds
        }
        self._engines: dict[frozenset[str], Engine] = {}
        self._unjudged: dict[str, dict[str, None]] = {}
        """By the reason, the pods that some rule could not judge."""

    def broken_by(self, placed: Pod) -> Sequence[Rejection]:
        cluster = self._cluster
        home = cluster.nodes.bit(placed.node_name) & cluster.nodes.present
        if not home or placed.unreadable:
            self._note_unjudged(placed, "The pod cannot be read" if home else "The node is missing")
            return ()
        pod = placed.on("")
        if passing := list(filter(is_passing, cluster.nodes.slot(placed.node_name).node.taints)):
            excuses = (Toleration(taint.key, "Exists", "", "") for taint in passing)
            tolerations = (*pod.spec.tolerations, *excuses)
            pod = pod._replace(spec=pod.spec._replace(tolerations=tolerations))
        with cluster.supposing(removed=[placed]):
            broken = self._rejections(pod, home)
        domain, label = self.gangs_domain(placed)
        if not domain & home:
            broken.append(Rejection(gangs.RULE, gangs.why_outside(label), home))
        return broken

    def gangs_domain(self, pod: Pod) -> tuple[NodeSet, str]:
        """The nodes that the pod's gang keeps to, and the label that they share."""
        gang = gang_of(pod)
        terms = gang and self._cluster.gangs.terms(pod, gang)
        if not gang or not isinstance(terms, Terms) or not terms.within:
            return self._cluster.nodes.present, ""
        return union(gangs.domains_for(self._cluster, gang, terms.within)), terms.within

    def caveats(self) -> Iterator[Caveat]:
        for reason, names in self._unjudged.items():
            yield Caveat(f"Not fully judged: {some([*names])}. {reason}.", Undermines.A_YES)

    def _rejections(self, pod: Pod, home: NodeSet) -> list[Rejection]:
        """A rule that refuses the whole pod hides the others, so those are asked again."""
        left_out: frozenset[str] = frozenset()
        broken = []
        while (verdict := self._engine_without(left_out).filter(pod, home)).refusal:
            refusal = verdict.rejections[0]
            left_out |= {refusal.rule}
            if refusal.rule == AWAITING:
                self._note_unjudged(pod, "A namespace or an owner is missing")
                left_out |= self._reading_more
            elif refusal.rule not in self._about_volumes:
                broken.append(refusal)
            elif not any(claim.terminating for claim in claims_of(pod, self._cluster)):
                # A pod that runs has its volumes, so they were left out of the snapshot.
                self._note_unjudged(pod, "A claim or a volume is missing")
        for rejection in verdict.rejections:
            if rejection.cause is Cause.RULE_FAILED:
                self._note_unjudged(pod, f"The {rejection.reason}")
            else:
                broken.append(rejection)
        return broken

    def _engine_without(self, names: frozenset[str]) -> Engine:
        if names not in self._engines:
            kept = tuple(p for p in self._policy.predicates if p.name not in names)
            self._engines[names] = Engine(self._cluster, replace(self._policy, predicates=kept))
        return self._engines[names]

    def _note_unjudged(self, pod: Pod, reason: str) -> None:
        self._unjudged.setdefault(reason, {})[pod.full_name] = None
