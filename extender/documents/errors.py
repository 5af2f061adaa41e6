"""The one error for input that a user can put right."""

from extender.model.fields import dotted
from extender.model.text import printable

FieldPath = tuple[str | int, ...]


class InputError(Exception):
    """Prints as one line, `FILE:LINE: field.path: problem`, less the parts that are unknown."""

    def __init__(
        self, problem: str, file: str = "", line: int | None = None, path: FieldPath = ()
    ) -> None:
        super().__init__(problem)
        self.problem = problem
        self.file = file
        self.line = line
        self.path = path

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        text = ": ".join(filter(None, (place, dotted(self.path), self.problem)))
        return printable(text)
