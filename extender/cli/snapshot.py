"""extender snapshot"""

import typer

from extender.cli import options, question


def snapshot(
    kubeconfig: options.Kubeconfig = None,
    context: options.ContextName = None,
    policy_file: options.PolicyFile = None,
    plugins: options.Plugins = None,
    settings: options.Settings = None,
) -> None:
    """Print what scheduling reads of a cluster.

    Save it for --snapshot. It holds no environment values, commands or last-applied annotations.
    With --plugin, it also holds the objects that those rules watch, whole, and their outside data.
    """
    import asyncio

    from extender.kube.kubeconfig import find_context
    from extender.whatif.survey import take_snapshot

    with question.answering():
        policy = options.chosen_policy(
            policy_file, plugins, options.DEFAULT_PROVIDER, None, settings
        )
        typer.echo(asyncio.run(take_snapshot(find_context(kubeconfig, context), policy)), nl=False)
