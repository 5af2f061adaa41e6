"""Which pending pods have room held for them, and whose departure they wait for.

The scheduler retries a preemptor before our watch shows what became of its victims. So a
preemption is recorded when it is chosen, and the record outranks the watch while it lasts.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf
from typing import NamedTuple

from extender.cache.cluster import Cluster
from extender.engine.decision import Plan
from extender.model.gang import gang_of
from extender.model.pod import Pod

ANNOTATION = "kube-extender.io/nomination"
# Seconds that victims get to start leaving, and that the preemptor then gets to come back.
PATIENCE = 30.0


class Phase(Enum):
    CHOSEN = auto()
    """We chose the victims, from a view that may be behind. Nobody is evicted yet."""
    EVICTING = auto()
    WAITING = auto()
    """For the victims to leave, and then for the scheduler to bring the pod."""
    PROPOSED = auto()
    """Advise mode: the scheduler has our choice of nodes, and evicts on one of them."""
    OBSERVED = auto()
    """Read from the pod: a scheduler made it, or we did before a restart."""
    TURN = auto()
    """A gang that was overtaken has first call on this room. Nobody is evicted."""


NEXT_PHASES = {Phase.CHOSEN: {Phase.EVICTING}, Phase.EVICTING: {Phase.WAITING}}


@dataclass(slots=True, eq=False)
class Nomination:
    """For one pod, or for a gang's members together. Only Nominations changes it."""

    phase: Phase
    nominees: dict[str, Pod]
    """By UID, each as it would be on its node. That node is empty until the scheduler chooses."""
    victims: dict[str, str]
    """Their nodes, by UID."""
    deadline: float | None = None
    """None until time is next looked at."""
    options: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """When proposed: the victims' UIDs on each node that the scheduler may choose."""

    @property
    def evicts(self) -> bool:
        """Whether we have set out to evict its victims ourselves."""
        return self.phase in (Phase.EVICTING, Phase.WAITING)

    @property
    def should_show(self) -> bool:
        """Whether its pods' status should name their nodes."""
        return self.phase not in (Phase.CHOSEN, Phase.TURN)


class Ended(NamedTuple):
    """A nomination that is over, though the pod may go on showing it."""

    node: str
    ours: bool
    forget_at: float


class Nominations:
    def __init__(self, cluster: Cluster, pending: Mapping[str, Pod]) -> None:
        self._cluster = cluster
        self._pending = pending
        self._by_nominee: dict[str, Nomination] = {}
        self._by_victim: dict[str, set[Nomination]] = {}
        self._unproven: set[str] = set()
        self.ended: dict[str, Ended] = {}
        self.begun = 0
        self.freed = 0
        """How often held room was given up."""

    def __iter__(self) -> Iterator[Nomination]:
        return iter(dict.fromkeys(self._by_nominee.values()))

    def of(self, uid: str) -> Nomination | None:
        return self._by_nominee.get(uid)

    def node_of(self, uid: str) -> str:
        nominee = self._cluster.nominees.get(uid)
        return nominee.node_name if nominee else ""

    def annotation(self, uid: str) -> str:
        """The form that survives a restart. The UID keeps a copied manifest from inheriting it."""
        node = self.node_of(uid)
        victims = [p.uid for p in self.staying(self._by_nominee[uid]) if p.node_name == node]
        return " ".join([uid, node, *sorted(victims)])

    def is_current(self, nomination: Nomination) -> bool:
        return any(self.of(uid) is nomination for uid in nomination.nominees)

    def is_victim(self, uid: str) -> bool:
        """Whether we have set out to evict this pod."""
        return any(nomination.evicts for nomination in self._by_victim.get(uid, ()))

    def staying(self, nomination: Nomination) -> list[Pod]:
        """The victims that are still on their nodes."""
        placed = filter(None, map(self._cluster.pods.get, nomination.victims))
        staying = {p.uid: p for p in placed if p.node_name == nomination.victims[p.uid]}
        if nomination.phase is Phase.OBSERVED:
            for nominee in nomination.nominees.values():
                staying |= {p.uid: p for p in self._leaving_for(nominee)}
        return list(staying.values())

    def is_waiting(self, uid: str) -> bool:
        """Whether victims are still to leave for this pod, so that it must not get new ones."""
        nomination = self.of(uid)
        if not nomination or nomination.phase is Phase.TURN:
            return False
        if nomination.phase in NEXT_PHASES:
            return True
        staying = {victim.uid for victim in self.staying(nomination)}
        return bool(staying) and all(staying & uids for uids in nomination.options.values())

    def record(self, plan: Plan, phase: Phase, deadline: float = inf) -> Nomination:
        """Hold the plan's room, in place of any that its pods held."""
        nominees = {p.pod.uid: p.pod.on(p.node) for p in plan.placements}
        victims = {victim.uid: victim.node_name for victim in plan.victims}
        return self._add(Nomination(phase, nominees, victims, deadline))

    def propose(self, pod: Pod, options: Mapping[str, frozenset[str]], now: float) -> None:
        node = next(iter(options)) if len(options) == 1 else ""
        victims = {uid: on for on, uids in options.items() for uid in uids}
        nominees = {pod.uid: pod.on(node)}
        self._add(Nomination(Phase.PROPOSED, nominees, victims, now + PATIENCE, options))

    def advance(self, nomination: Nomination, phase: Phase) -> None:
        if phase not in NEXT_PHASES.get(nomination.phase, ()):
            raise ValueError(f"a nomination cannot go from {nomination.phase} to {phase}")
        nomination.phase = phase
        if phase is Phase.WAITING:
            nomination.deadline = None

    def spare(self, nomination: Nomination, uids: Sequence[str]) -> None:
        """These victims stay after all, so they are not waited for."""
        for uid in uids:
            if nomination.victims.pop(uid, None) is not None:
                self._unfile_victim(uid, nomination)
        self.freed += 1

    def end(self, nomination: Nomination, now: float) -> None:
        """Give up the held room, whatever its pods go on showing."""
        ours = nomination.evicts
        for uid, nominee in list(nomination.nominees.items()):
            if self.of(uid) is nomination:
                self._remove(uid)
                shown = shown_node(self._pending.get(uid, nominee))
                self.ended[uid] = Ended(nominee.node_name if ours else shown, ours, now + PATIENCE)
        self.freed += 1

    def forget(self, uid: str) -> None:
        """The pod is no longer pending."""
        self._remove(uid)
        self._unproven.discard(uid)
        self.ended.pop(uid, None)

    def notice(self, pod: Pod) -> None:
        """Learn from what a pending pod shows, in a watch event or a request."""
        nomination = self.of(pod.uid)
        if not nomination or nomination.phase is Phase.OBSERVED:
            self._follow(pod, nomination)
            return
        node = nomination.nominees[pod.uid].node_name
        if not node and pod.nominated_node in nomination.options:
            node = pod.nominated_node
            nomination.options = {node: nomination.options[node]}
            self.spare(nomination, [uid for uid, on in nomination.victims.items() if on != node])
        self._hold(nomination, pod.on(node))

    def notice_departure(self) -> None:
        """A pod has begun to terminate. It may be the victim that some annotation names."""
        for uid in self._unproven & self._pending.keys():
            self.notice(self._pending[uid])

    def expire(self, now: float) -> None:
        for nomination in self:
            staying = self.staying(nomination) if nomination.phase is not Phase.TURN else []
            are_leaving = bool(staying) and all(victim.terminating for victim in staying)
            is_wanted = any(uid in self._pending for uid in nomination.nominees)
            if nomination.deadline is None or (are_leaving and is_wanted):
                nomination.deadline = max(nomination.deadline or 0, now + PATIENCE)
            elif now >= nomination.deadline:
                self.end(nomination, now)
        for uid, ended in list(self.ended.items()):
            if now >= ended.forget_at and not self.still_shows(uid):
                del self.ended[uid]

    def still_shows(self, uid: str) -> bool:
        """Whether the pod shows the nomination that has ended."""
        pod, ended = self._pending.get(uid), self.ended.get(uid)
        return bool(pod and ended and ended.node and shown_node(pod) == ended.node)

    def _follow(self, pod: Pod, known: Nomination | None) -> None:
        """Make an observed nomination agree with what the pod shows."""
        node, ended = shown_node(pod), self.ended.get(pod.uid)
        self._unproven.discard(pod.uid)
        if known and known.nominees[pod.uid].node_name == node and not pod.terminating:
            self._hold(known, pod.on(node))
            return
        if known:
            self._remove(pod.uid)
            self.freed += 1
        if not node or pod.terminating or (ended and ended.node == node):
            return
        nominee = pod.on(node)
        # Anyone may write an annotation, so it counts only while a victim that it names is leaving.
        if pod.nominated_node != node and (pod.spec.gated or not self._named_victims(nominee)):
            self._unproven.add(pod.uid)
            return
        nomination = self._of_a_sibling(pod) or Nomination(Phase.OBSERVED, {}, {})
        self._by_nominee[pod.uid] = nomination
        self._hold(nomination, nominee)

    def _of_a_sibling(self, pod: Pod) -> Nomination | None:
        gang = gang_of(pod)
        found = map(self.of, self._cluster.gangs.pending.of(gang) if gang else ())
        return next((each for each in found if each and each.phase is Phase.OBSERVED), None)

    def _leaving_for(self, nominee: Pod) -> list[Pod]:
        node = self._cluster.nodes.get(nominee.node_name)
        neighbours = node.pods.values() if node else ()
        preempted = [p for p in neighbours if p.preempted and p.terminating]
        return [p for p in preempted if p.priority < nominee.priority] + self._named_victims(
            nominee
        )

    def _named_victims(self, nominee: Pod) -> list[Pod]:
        named = filter(None, map(self._cluster.pods.get, _annotation_words(nominee)[2:]))
        here = (pod for pod in named if pod.node_name == nominee.node_name)
        return [pod for pod in here if pod.terminating and pod.priority < nominee.priority]

    def _add(self, nomination: Nomination) -> Nomination:
        for uid, nominee in nomination.nominees.items():
            if self.of(uid):
                self.freed += 1
            self.forget(uid)
            self._by_nominee[uid] = nomination
            self._hold(nomination, nominee)
        for uid in nomination.victims:
            self._by_victim.setdefault(uid, set()).add(nomination)
        return nomination

    def _hold(self, nomination: Nomination, nominee: Pod) -> None:
        nomination.nominees[nominee.uid] = nominee
        if nominee.node_name and not nominee.terminating:
            if nominee.uid not in self._cluster.nominees:
                self.begun += 1
            self._cluster.nominees[nominee.uid] = nominee
        elif self._cluster.nominees.pop(nominee.uid, None):
            self.freed += 1

    def _remove(self, uid: str) -> None:
        if nomination := self._by_nominee.pop(uid, None):
            del nomination.nominees[uid]
            self._cluster.nominees.pop(uid, None)
            for victim in () if nomination.nominees else nomination.victims:
                self._unfile_victim(victim, nomination)

    def _unfile_victim(self, uid: str, nomination: Nomination) -> None:
        self._by_victim[uid].discard(nomination)
        if not self._by_victim[uid]:
            del self._by_victim[uid]


def shown_node(pod: Pod) -> str:
    """The annotation comes first: any failed filter call makes the scheduler wipe the status."""
    words = _annotation_words(pod)
    return words[1] if words else pod.nominated_node


def _annotation_words(pod: Pod) -> list[str]:
    words = pod.annotations.get(ANNOTATION, "").split()
    return words if len(words) > 1 and words[0] == pod.uid else []
