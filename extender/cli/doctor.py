"""extender doctor"""

from pathlib import Path
from typing import Annotated

import typer

from extender.cli import options
from extender.cli.failure import one_line_errors

FINDINGS = 1
INTERRUPTED = 130


def doctor(
    kubeconfig: options.Kubeconfig = None,
    context: options.ContextName = None,
    scheduler_name: Annotated[
        str, typer.Option(metavar="NAME", help="The scheduler that should call the extender.")
    ] = "default-scheduler",
    scheduler_config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Its configuration or Policy. By default, the ConfigMap that its pod mounts.",
        ),
    ] = None,
    namespace: Annotated[
        str, typer.Option("-n", "--namespace", metavar="NS", help="Where the probe pod goes.")
    ] = "default",
    timeout: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, help="How long the scheduler may take.")
    ] = 30,
) -> None:
    """Check an installation, and prove that the scheduler calls the extender.

    Creates a probe pod that can never run, and removes it. The exit status is 0 if all is well,
    1 if there are findings, and 2 if there is no cluster.
    """
    import asyncio
    import signal

    from extender.install.doctor.examination import examine
    from extender.install.doctor.result import Status
    from extender.install.doctor.setup import Setup
    from extender.kube.client import KubeClient
    from extender.kube.credentials import load_credentials
    from extender.kube.kubeconfig import find_context
    from extender.policy.reading import read_scheduler_file

    async def count_findings() -> int:
        task = asyncio.current_task()
        assert task
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Only once: a second Ctrl-C must not cut the probe's removal short.
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: task.cancelling() or task.cancel()
            )
        setup = Setup(read_scheduler_file(scheduler_config)) if scheduler_config else None
        findings = 0
        async with KubeClient(await load_credentials(find_context(kubeconfig, context))) as client:
            async for result in examine(client, scheduler_name, setup, namespace, timeout):
                typer.echo(result)
                findings += result.status is Status.FINDING
        return findings

    with one_line_errors():
        try:
            findings = asyncio.run(count_findings())
        except asyncio.CancelledError:
            raise typer.Exit(INTERRUPTED) from None
    typer.echo(f"{findings or 'No'} finding{'' if findings == 1 else 's'}.")
    raise typer.Exit(FINDINGS if findings else 0)
