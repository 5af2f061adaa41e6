"""What explain and simulate share: options, loading, and the way that they answer."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

from extender.cli.failure import one_line_errors

if TYPE_CHECKING:
    from extender.engine.policy import Policy
    from extender.ledger.ledger import Ledger
    from extender.whatif.manifests import Applied

DOES_NOT_FIT = 1

Files = Annotated[
    list[Path] | None,
    typer.Option(
        "-f", "--filename", metavar="FILE", help="Manifests: a file, a folder, or - for a pipe."
    ),
]
Namespace = Annotated[
    str, typer.Option("-n", "--namespace", metavar="NS", help="For whatever names none.")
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


def load(
    kubeconfig: Path | None,
    snapshot: Path | None,
    policy: "Policy",
    files: Sequence[Path],
    namespace: str,
) -> tuple["Ledger", "Applied"]:
    """The cluster with all but the workloads in the files applied to it, and those workloads."""
    import asyncio

    from extender.documents.reading import collector_paused
    from extender.whatif.admission import Admission
    from extender.whatif.manifests import apply_manifests, read_manifests
    from extender.whatif.survey import survey

    objects = read_manifests(files, namespace)  # First: a typo should not wait for a big cluster.
    admission = Admission()
    with collector_paused() if snapshot else nullcontext():  # HTTP replies do leave cycles.
        ledger = asyncio.run(survey(kubeconfig, snapshot, policy, admission if files else None))
        gc.freeze()  # Or the next collection would walk the whole cache.
    return ledger, apply_manifests(objects, ledger.cluster, admission)


def answer(result: object, lines: Iterable[str], output: str, *, fits: bool) -> NoReturn:
    from extender.documents.output import dump

    typer.echo(dump(result, "json").rstrip("\n") if output == "json" else "\n".join(lines))
    raise typer.Exit(0 if fits else DOES_NOT_FIT)
