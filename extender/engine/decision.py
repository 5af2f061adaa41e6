"""What the engine answers about a pod. Each is a value: making one changes nothing."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from extender.engine.verdict import Verdict
from extender.model.frozen import EMPTY, FrozenMap
from extender.model.pod import Pod


class RunnerUp(NamedTuple):
    node: str
    total: int


class Placement(NamedTuple):
    pod: Pod
    node: str
    annotations: FrozenMap[str] = EMPTY
    verdict: Verdict = Verdict(0, [])
    scores: Mapping[str, int] = EMPTY
    """The node's, by rule, with weights. Empty if it was the only choice."""
    runner_up: RunnerUp | None = None
    rules: str = ""
    """The digest of the rules that gave those scores. Others may be in force by its bind."""

    @property
    def placed(self) -> Pod:
        """The pod as it will be once it is bound."""
        return self.pod.on(self.node, self.annotations)


class Preemption(NamedTuple):
    """The pod fits on the node once the victims have gone."""

    pod: Pod
    node: str
    victims: tuple[Pod, ...]
    """The most important first."""
    budget_violations: int = 0


class Plan(NamedTuple):
    """Placements, each made as if the earlier ones held and the victims had gone."""

    placements: Sequence[Placement]
    victims: Sequence[Pod] = ()
    budget_violations: int = 0

    @staticmethod
    def of(preemption: Preemption) -> "Plan":
        placement = Placement(preemption.pod, preemption.node)
        return Plan([placement], preemption.victims, preemption.budget_violations)


class Refusal(NamedTuple):
    pod: Pod
    verdict: Verdict
