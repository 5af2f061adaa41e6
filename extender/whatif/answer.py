"""What the answers of explain, simulate and audit share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(kw_only=True)
class Answer(ABC):
    """A subclass's fields are the keys of its command's JSON."""

    cannot_tell: list[str] = field(default_factory=list)
    """What the answer rests on, and was not evaluated. If any, it is neither a yes nor a no."""
    notes: list[str] = field(default_factory=list)

    @property
    @abstractmethod
    def is_yes(self) -> bool:
        """As far as was evaluated."""

    def doubt_a_yes(self, doubts: Iterable[str]) -> None:
        """For what could only stand in the way, and so leaves a no as it is. Call it last."""
        (self.cannot_tell if self.is_yes else self.notes).extend(doubts)
