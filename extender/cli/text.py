"""Lines for a terminal. Names and reasons come from a cluster, so they are shown, never obeyed."""

from collections.abc import Iterable, Iterator, Sequence

import typer

from extender.model.text import printable


def headline(text: str, *, good: bool) -> str:
    return typer.style(printable(text), fg="green" if good else "red", bold=True)


def cannot_tell_lines(reasons: Sequence[str]) -> Iterator[str]:
    if reasons:
        yield typer.style("Cannot tell.", fg="yellow", bold=True)
        yield from (f"  {printable(reason)}" for reason in reasons)
        yield "\nLeaving that aside:"


def section(title: str, rows: Iterable[Sequence[object]], *, right: str = "") -> Iterator[str]:
    """A titled table, or nothing without rows. `right` has a > for each column that aligns so."""
    table = [[printable(str(cell)) for cell in row] for row in rows]
    if not table:
        return
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield ""
    yield typer.style(title, bold=True)
    for row in table:
        cells = zip(row, right.ljust(len(row), "<"), widths, strict=False)
        yield "".join(f"  {cell:{align}{width}}" for cell, align, width in cells).rstrip()
