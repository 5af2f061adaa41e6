"""Turns what a user can put right into one line and exit status 2."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

BAD_INPUT = 2


@contextmanager
def one_line_errors() -> Iterator[None]:
    from extender.documents.errors import InputError
    from extender.kube.errors import KubeError

    try:
        yield
    except (InputError, KubeError) as error:
        typer.echo(f"extender: {error}", err=True)
        raise typer.Exit(BAD_INPUT) from None
