"""extender snapshot"""

import typer

from extender.cli import options
from extender.cli.failure import one_line_errors


def snapshot(kubeconfig: options.Kubeconfig = None) -> None:
    """Print what scheduling reads of a cluster, for --snapshot.

    It is a List in JSON, without environment values, commands or last-applied annotations.
    """
    import asyncio

    from extender.service.survey import take_snapshot

    with one_line_errors():
        typer.echo(asyncio.run(take_snapshot(kubeconfig)), nl=False)
