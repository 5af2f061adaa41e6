"""Shows how far a long run has come."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from extender.model.text import printable
from extender.whatif.placing import Progress

SECONDS_A_REDRAW = 0.1


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """On a terminal only, and gone once the run ends."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    label = progress.TextColumn("{task.description}", markup=False)
    columns = (label, progress.BarColumn(), progress.MofNCompleteColumn())
    console = Console(stderr=True)
    # With no thread of its own to draw it, since trials fork this process.
    with progress.Progress(*columns, console=console, transient=True, auto_refresh=False) as bar:
        task, drawn = bar.add_task("", visible=False), 0.0

        def update(doing: str, done: int, total: int | None) -> None:
            nonlocal drawn
            if time.monotonic() > drawn + SECONDS_A_REDRAW:
                drawn = time.monotonic()
                bar.tasks[0].total = total  # `update` takes None to mean: as it was.
                bar.update(task, description=printable(doing), completed=done, visible=True)
                bar.refresh()

        yield update
