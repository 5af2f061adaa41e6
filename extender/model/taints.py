"""Taints and tolerations."""

from collections.abc import Iterable
from typing import NamedTuple

from extender.model.fields import Json, text


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str
    effect: str


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        key in ("", taint.key)
        and effect in ("", taint.effect)
        and (operator == "Exists" or (operator in ("", "Equal") and value == taint.value))
        for key, operator, value, effect in tolerations
    )


def parse_taint(raw: Json) -> Taint:
    return Taint(text(raw, "key"), text(raw, "value"), text(raw, "effect"))


def parse_toleration(raw: Json) -> Toleration:
    return Toleration(
        text(raw, "key"), text(raw, "operator"), text(raw, "value"), text(raw, "effect")
    )
