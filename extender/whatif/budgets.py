"""Disruption budgets as the eviction API applies them, which is not how preemption does."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from extender.cache.selector_index import SelectorIndex
from extender.model.fields import Json, integer, nested, section, text
from extender.model.meta import parse_identity
from extender.model.pod import Pod
from extender.model.selector import NOTHING, Selector, label_selector, matches
from extender.whatif.workload import Share


class EvictionBudget(NamedTuple):
    namespace: str
    name: str
    selector: Selector
    min_available: Share | None
    max_unavailable: Share
    always_allows_unready: bool
    reported_spare: int | None
    """Healthy pods above those that it wants, by its status. None if that is absent or stale."""

    @property
    def title(self) -> str:
        return f"PodDisruptionBudget {self.namespace}/{self.name}"

    def wants(self, expected: int) -> int:
        if self.min_available is not None:
            return self.min_available.rounded_up(expected)
        return max(0, expected - self.max_unavailable.rounded_up(expected))


def parse_eviction_budget(raw: Json) -> EvictionBudget:
    name, namespace, _ = parse_identity(raw)
    spec = section(raw, "spec")
    selector = nested(raw, "spec", label_selector, "selector")
    if not selector and text(raw, "apiVersion") == "policy/v1beta1":
        selector = NOTHING  # Only since policy/v1 does an empty selector select every pod.
    has_minimum = spec.get("minAvailable") is not None
    return EvictionBudget(
        namespace,
        name,
        selector,
        nested(raw, "spec", Share.read, "minAvailable", 0) if has_minimum else None,
        nested(raw, "spec", Share.read, "maxUnavailable", 0),
        nested(raw, "spec", text, "unhealthyPodEvictionPolicy") == "AlwaysAllow",
        nested(raw, "status", _reported_spare, nested(raw, "metadata", integer, "generation")),
    )


def _reported_spare(status: Json, generation: int) -> int | None:
    if "disruptionsAllowed" not in status or integer(status, "observedGeneration") < generation:
        return None
    short = integer(status, "currentHealthy") - integer(status, "desiredHealthy")
    return integer(status, "disruptionsAllowed") or min(0, short)


class Budgets:
    """Starts from each budget's status, and follows it as the disruption controller would."""

    def __init__(self, budgets: Iterable[EvictionBudget], pods: Iterable[tuple[Pod, bool]]) -> None:
        """`pods` are all that there were when the statuses were read, and whether each is ready."""
        self._index: SelectorIndex[EvictionBudget] = SelectorIndex()
        budgets = list(budgets)
        for budget in budgets:
            self._index.add(budget, frozenset([budget.namespace]), budget.selector)
        self.recount(pods)
        self._corrections = {
            budget: budget.reported_spare - self._counted_spare(budget)
            for budget in budgets
            if budget.reported_spare is not None
        }

    def recount(self, pods: Iterable[tuple[Pod, bool]]) -> None:
        self._expected: Counter[EvictionBudget] = Counter()
        self._healthy: Counter[EvictionBudget] = Counter()
        for pod, is_ready in pods:
            for budget in () if pod.terminating else self.selecting(pod):
                self._expected[budget] += 1
                self._healthy[budget] += is_ready

    def selecting(self, pod: Pod) -> list[EvictionBudget]:
        candidates = self._index.candidates(pod.namespace, pod.labels)
        found = [budget for budget in candidates if matches(budget.selector, pod.labels)]
        return sorted(found, key=lambda budget: budget.name)

    def refusal(self, pod: Pod, *, is_ready: bool) -> str | None:
        """Why the API server would not evict this running pod now."""
        match self.selecting(pod):
            case []:
                return None
            case [budget]:
                spare = self._counted_spare(budget) + self._corrections.get(budget, 0)
                is_met = spare == 0 and budget.wants(self._expected[budget]) > 0
                if spare > 0 or (not is_ready and (is_met or budget.always_allows_unready)):
                    return None
                return f"{budget.title} allows no disruption."
            case several:
                names = ", ".join(budget.name for budget in several)
                return f"It is under more than one PodDisruptionBudget ({names})."

    def count_ready(self, pod: Pod, change: int) -> None:
        for budget in self.selecting(pod):
            self._healthy[budget] += change

    def _counted_spare(self, budget: EvictionBudget) -> int:
        return self._healthy[budget] - budget.wants(self._expected[budget])
