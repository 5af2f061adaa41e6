"""What a Policy asks for, before its names are looked up in the registry."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class RuleChoice:
    name: str
    argument: Mapping[str, Any] = field(default_factory=dict)
    weight: int = 1


@dataclass(frozen=True)
class PolicySpec:
    """None means the provider's defaults. Entries keep the file's order and positions."""

    predicates: tuple[RuleChoice, ...] | None = None
    priorities: tuple[RuleChoice, ...] | None = None
    hard_pod_affinity_weight: int = 1
    always_check_all: bool = False
