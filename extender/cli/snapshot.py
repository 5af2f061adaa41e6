"""extender snapshot"""

import typer

from extender.cli import options
from extender.cli.failure import one_line_errors


def snapshot(kubeconfig: options.Kubeconfig = None, context: options.ContextName = None) -> None:
    """Print what scheduling reads of a cluster.

    Save it for --snapshot. It holds no environment values, commands or last-applied annotations.
    """
    import asyncio

    from extender.kube.kubeconfig import find_context
    from extender.whatif.survey import take_snapshot

    with one_line_errors():
        typer.echo(asyncio.run(take_snapshot(find_context(kubeconfig, context))), nl=False)
