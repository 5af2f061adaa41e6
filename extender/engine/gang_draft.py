"""One attempt to seat a gang's members, each as if the earlier ones were placed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice

from extender.cache.nodeset import NodeSet
from extender.engine.decision import Placement, Plan, Preemption
from extender.engine.gang_room import shape_of
from extender.engine.nominees import nominations_lifted
from extender.engine.pipeline import Engine
from extender.engine.preemption import search
from extender.engine.verdict import Verdict
from extender.model.pod import Pod

# Each member searches for its own victims, so each search weighs few nodes.
NODES_A_SEARCH = 16


class Draft:
    """`members` choose in order. With `victims`, those go in any case, and more may be added."""

    def __init__(
        self,
        engine: Engine,
        members: Sequence[Pod],
        needed: int,
        nodes_for: Callable[[Pod], NodeSet],
        victims: Sequence[Pod] | None = None,
    ) -> None:
        self._engine = engine
        self._cluster = engine.cluster
        self._members = members
        self._needed = needed
        self._nodes_for = nodes_for
        self._may_evict = victims is not None
        self._victims = list(victims or ())
        self._placements: list[Placement] = []
        self._violations = 0
        self._is_finished = False
        self._decisions = self._decide_in_rounds()

    def advance(self, at_most: int | None = None) -> bool:
        """Seat up to that many more members, and restore the cluster. Whether there may be more."""
        cluster, before = self._cluster, len(self._placements)
        placed = [placement.placed for placement in self._placements]
        with ExitStack() as supposed:
            # Room that is held for one member must not keep out another.
            supposed.enter_context(nominations_lifted(cluster, self._members))
            supposed.enter_context(cluster.supposing(removed=self._victims, added=placed))
            for member, decision in islice(self._decisions, at_most):
                if isinstance(decision, Preemption):
                    self._victims += decision.victims
                    self._violations += decision.budget_violations
                    supposed.enter_context(cluster.supposing(removed=decision.victims))
                    freed = cluster.nodes.bit(decision.node)
                    decision = self._engine.choose(member, Verdict(freed, []))
                self._placements.append(decision)
                supposed.enter_context(cluster.supposing(added=[decision.placed]))
        self._is_finished = len(self._placements) - before != at_most
        return not self._is_finished

    def plan(self) -> Plan | None:
        """Finishes the attempt."""
        if not self._is_finished:
            self.advance()
        is_enough = len(self._placements) >= self._needed
        return Plan(self._placements, self._victims, self._violations) if is_enough else None

    def _decide_in_rounds(self) -> Iterator[tuple[Pod, Placement | Preemption]]:
        """One member may need another beside it, so go round until a round seats nobody."""
        left = self._members
        while left:
            stuck_shapes, unseated = set(), []
            for member in left:
                nodes = self._nodes_for(member)
                shape = (shape_of(member), nodes)
                if shape not in stuck_shapes and (decision := self._decide(member, nodes)):
                    yield member, decision
                else:
                    stuck_shapes.add(shape)
                    unseated.append(member)
            left = unseated if len(unseated) < len(left) else []

    def _decide(self, member: Pod, nodes: NodeSet) -> Placement | Preemption | None:
        decision = self._engine.decide(member, nodes)
        if isinstance(decision, Placement):
            return decision
        if not self._may_evict or len(self._placements) >= self._needed:
            return None
        # At the gang's lowest priority, so that no member evicts another.
        modest = member._replace(spec=member.spec._replace(priority=self._members[-1].priority))
        return [None, *search(self._engine, modest, nodes, NODES_A_SEARCH, enough=1)][-1]
