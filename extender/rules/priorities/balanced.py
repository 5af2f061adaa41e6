"""BalancedResourceAllocation: prefers nodes whose resources would be equally full."""

from collections.abc import Callable, Iterable
from functools import partial
from math import floor, sqrt

from extender.cache.cluster import Cluster
from extender.cache.nodes import NodeState
from extender.cache.nodeset import NodeSet
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import MAX_SCORE, Priority
from extender.rules.priorities.brackets import Bracket, bracket
from extender.rules.priorities.utilisation import (
    CPU_AND_MEMORY,
    Amounts,
    Resources,
    scored_amounts,
    weights_of,
)

_NO_CHANGE = MAX_SCORE // 2

_Balance = Callable[[list[NodeState]], list[int]]


class Balanced(Priority):
    def __init__(self, resources: Resources = ()) -> None:
        self._resources = list(weights_of(resources))

    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        amounts = scored_amounts(self._resources, pod.requests)
        if not any(amount for _, amount in amounts):
            return ZERO
        return _scores(amounts, amounts, partial(_balance, amounts), nodes, cluster)

    def ceiling(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers | None:
        amounts = scored_amounts(self._resources, pod.requests)
        if dict(amounts).keys() != CPU_AND_MEMORY.keys():
            return None
        cpu, memory = (bracket(name, pod.requests.get(name, 0)) for name in ("cpu", "memory"))
        return _scores((cpu, memory), amounts, partial(_best_balance, cpu, memory), nodes, cluster)


def _scores(
    key: object, amounts: Amounts, balance: _Balance, nodes: NodeSet, cluster: Cluster
) -> NodeNumbers:
    if not cluster.release.scores_change_in_balance:
        return cluster.equivalence.numbers((Balanced, key), nodes, balance)

    def change(states: list[NodeState]) -> list[int]:
        before = _balance(tuple((name, 0) for name, _ in amounts), states)
        return [
            _NO_CHANGE + (_NO_CHANGE + with_pod - without_pod) // 2
            for with_pod, without_pod in zip(balance(states), before, strict=True)
        ]

    return cluster.equivalence.numbers((Balanced, key, "change"), nodes, change)


# Floats, in kube-scheduler's order of operations, so that the rounding is the same.


def _balance(amounts: Amounts, states: list[NodeState]) -> list[int]:
    """From 50 to 100 for each node with these amounts added: 100 if all are equally full."""
    by_name = dict(amounts)
    if by_name.keys() == CPU_AND_MEMORY.keys():
        return _rate(_gaps(by_name["cpu"], by_name["memory"], states))
    return [floor((1.0 - _deviation(amounts, state)) * 100.0) for state in states]


def _best_balance(cpu: Bracket, memory: Bracket, states: list[NodeState]) -> list[int]:
    lows, highs = _gaps(cpu.least, memory.most, states), _gaps(cpu.most, memory.least, states)
    return _rate(
        low if low > 0.0 else high if high < 0.0 else 0.0
        for low, high in zip(lows, highs, strict=True)
    )


def _deviation(amounts: Amounts, state: NodeState) -> float:
    """The standard deviation of how full the resources that the node has would be."""
    shares = [
        min((state.requested.get(name, 0) + amount) / total, 1.0)
        for name, amount in amounts
        if (total := state.allocatable.get(name))
    ]
    if len(shares) <= 2:
        return abs(shares[0] - shares[-1]) / 2.0 if shares else 0.0
    mean = _added_in_order(shares) / len(shares)
    return sqrt(_added_in_order((s - mean) * (s - mean) for s in shares) / len(shares))


def _added_in_order(numbers: Iterable[float]) -> float:
    """From Python 3.12, sum() corrects its rounding. Go's additions do not."""
    total = 0.0
    for number in numbers:
        total += number
    return total


def _gaps(cpu: int, memory: int, states: list[NodeState]) -> list[float]:
    """How much fuller each node's cpu would be than its memory."""
    gaps = []
    for state in states:
        cpu_total, cpu_used, _ = state.cpu
        memory_total, memory_used, _ = state.memory
        if not (cpu_total and memory_total):
            gaps.append(0.0)
            continue
        cpu_share = used / cpu_total if (used := cpu_used + cpu) < cpu_total else 1.0
        memory_share = used / memory_total if (used := memory_used + memory) < memory_total else 1.0
        gaps.append(cpu_share - memory_share)
    return gaps


def _rate(gaps: Iterable[float]) -> list[int]:
    return [floor((1.0 - abs(gap) / 2.0) * 100.0) for gap in gaps]
