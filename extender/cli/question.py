"""What explain and simulate share: options, loading, and the way that they answer."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

from extender.cli.failure import one_line_errors
from extender.cli.text import cannot_tell_lines, section

if TYPE_CHECKING:
    from extender.engine.policy import Policy
    from extender.kube.kubeconfig import Context
    from extender.whatif.answer import Answer
    from extender.whatif.manifests import Applied
    from extender.whatif.survey import Survey

YES, NO, CANNOT_TELL = 0, 1, 3

Files = Annotated[
    list[Path] | None,
    typer.Option(
        "-f", "--filename", metavar="FILE", help="Manifests: a file, a folder, or - for a pipe."
    ),
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "-n", "--namespace", metavar="NS", help="For whatever names none. By default the context's."
    ),
]
Output = Annotated[Literal["text", "json"], typer.Option("-o", "--output")]


@contextmanager
def answering() -> Iterator[None]:
    """A failure must not end with status 1, which means that something does not fit."""
    from extender.cli.logs import configure_logs
    from extender.documents.errors import InputError
    from extender.rules.contract import RuleError

    configure_logs("warning")
    with one_line_errors():
        try:
            yield
        except RuleError as error:
            raise InputError(str(error)) from None


def default_namespace(source: "Context | Path") -> str:
    return "default" if isinstance(source, Path) else source.namespace


def load(
    source: "Context | Path",
    policy: "Policy",
    files: Sequence[Path],
    namespace: str,
) -> tuple["Survey", "Applied"]:
    """The cluster with all but the workloads in the files applied to it, and those workloads."""
    import asyncio

    from extender.documents.reading import collector_paused
    from extender.whatif.admission import Admission
    from extender.whatif.manifests import apply_manifests, read_manifests
    from extender.whatif.survey import survey

    objects = read_manifests(files, namespace)  # First: a typo should not wait for a big cluster.
    admission = Admission()
    # HTTP replies do leave cycles.
    with collector_paused() if isinstance(source, Path) else nullcontext():
        seen = asyncio.run(survey(source, policy, admission if files else None))
        gc.freeze()  # Or the next collection would walk the whole cache.
    return seen, apply_manifests(objects, seen.ledger.cluster, admission)


def answer(found: "Answer", lines: Iterable[str], output: str) -> NoReturn:
    from extender.documents.output import dump

    if output == "json":
        typer.echo(dump(found, "json"), nl=False)
    else:
        notes = section("Notes", ([note] for note in found.notes))
        typer.echo("\n".join([*cannot_tell_lines(found.cannot_tell), *lines, *notes]))
    raise typer.Exit(CANNOT_TELL if found.cannot_tell else YES if found.is_yes else NO)
