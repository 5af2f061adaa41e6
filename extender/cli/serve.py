"""extender serve"""

from typing import Annotated

import typer

from extender.cli import options
from extender.cli.failure import one_line_errors


def serve(
    kubeconfig: options.Kubeconfig = None,
    snapshot: options.Snapshot = None,
    policy_file: options.PolicyFile = None,
    plugins: options.Plugins = None,
    provider: options.Provider = options.DEFAULT_PROVIDER,
    host: Annotated[str, typer.Option(envvar="EXTENDER_HOST")] = "127.0.0.1",
    port: Annotated[int, typer.Option(envvar="EXTENDER_PORT", min=0, max=65535)] = 8888,
) -> None:
    """Answer kube-scheduler's calls."""
    import uvloop

    from extender.cli.logs import configure_logs
    from extender.cli.serving import serve_until_stopped

    configure_logs()
    with one_line_errors():
        policy = options.chosen_policy(policy_file, plugins, provider)
        uvloop.run(serve_until_stopped(kubeconfig, snapshot, policy, host, port))
