"""Taints and tolerations."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from extender.model.fields import Json, text

_PLAIN_DECIMAL = re.compile(r"0|-?[1-9][0-9]{0,18}")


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
        and _accepts(operator, value, taint.value)
        for key, operator, value, effect in tolerations
    )


def _accepts(operator: str, value: str, tainted: str) -> bool:
    if operator in ("Gt", "Lt"):
        if not (_is_int64(value) and _is_int64(tainted)):
            return False
        return int(tainted) > int(value) if operator == "Gt" else int(tainted) < int(value)
    return operator == "Exists" or (operator in ("", "Equal") and value == tainted)


def _is_int64(value: str) -> bool:
    return bool(_PLAIN_DECIMAL.fullmatch(value)) and -(2**63) <= int(value) < 2**63


def parse_taint(raw: Json) -> Taint:
    return Taint(text(raw, "key"), text(raw, "value"), text(raw, "effect"))


def parse_toleration(raw: Json) -> Toleration:
    return Toleration(
        text(raw, "key"), text(raw, "operator"), text(raw, "value"), text(raw, "effect")
    )
