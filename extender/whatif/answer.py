"""What the answers of explain, simulate and audit share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple


class Undermines(Enum):
    NOTHING = auto()
    A_YES = auto()
    """It could only stand in the way."""
    A_NO = auto()
    """It could only help."""
    EITHER = auto()


class Caveat(NamedTuple):
    """Something that was assumed or not evaluated, in a sentence."""

    text: str
    undermines: Undermines = Undermines.NOTHING

    def about(self, subject: str) -> "Caveat":
        return self._replace(text=f"{subject}: {self.text}")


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

    def qualify(self, caveats: Iterable[Caveat]) -> None:
        """For a finished answer. A caveat that could not overturn it is only a note."""
        decisive = (Undermines.EITHER, Undermines.A_YES if self.is_yes else Undermines.A_NO)
        for text, undermines in dict.fromkeys(caveats):
            (self.cannot_tell if undermines in decisive else self.notes).append(text)
