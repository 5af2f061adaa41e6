"""extender scheduler-config"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from extender.cli.failure import one_line_errors

TlsFile = Annotated[
    str | None, typer.Option(metavar="PATH", help="For an https URL, as the scheduler sees it.")
]


def scheduler_config(
    original: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="FILE", help="Your scheduler's configuration or Policy, to add to."
        ),
    ] = None,
    url: Annotated[str, typer.Option(help="The extender's root.")] = "http://127.0.0.1:8888",
    mode: Annotated[
        Literal["advise", "decide"],
        typer.Option(help="advise: add to the scheduler's rules. decide: replace them."),
    ] = "advise",
    place_ahead: Annotated[
        bool,
        typer.Option(help="In decide mode, bind the scheduler's other pending pods during a call."),
    ] = True,
    format: Annotated[
        Literal["config", "policy"] | None,
        typer.Option(help="A KubeSchedulerConfiguration, or a Policy for Kubernetes up to 1.22."),
    ] = None,
    kube_version: Annotated[
        str | None, typer.Option(metavar="1.34", help="The scheduler's version.")
    ] = None,
    scheduler_name: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The schedulerName that pods ask for. By default the file's or default-scheduler.",
        ),
    ] = None,
    scheduler_kubeconfig: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The scheduler's kubeconfig, if it is not in a pod."),
    ] = None,
    ca_file: TlsFile = None,
    cert_file: TlsFile = None,
    key_file: TlsFile = None,
    output: Annotated[
        Literal["yaml", "json"] | None,
        typer.Option("-o", "--output", help="By default YAML for a config, JSON for a Policy."),
    ] = None,
) -> None:
    """Print the configuration that makes kube-scheduler call the extender."""
    from extender.documents.output import dump
    from extender.install.scheduler_config import scheduler_config as build
    from extender.model.text import printable
    from extender.policy.reading import read_scheduler_file

    with one_line_errors():
        document = build(
            original=read_scheduler_file(original) if original else None,
            note=lambda text: typer.echo(printable(f"Note: {text}"), err=True),
            url=url,
            mode=mode,
            place_ahead=place_ahead,
            format=format,
            kube_version=kube_version,
            scheduler_name=scheduler_name,
            kubeconfig=scheduler_kubeconfig,
            ca_file=ca_file,
            cert_file=cert_file,
            key_file=key_file,
        )
    output = output or ("json" if document["kind"] == "Policy" else "yaml")
    typer.echo(dump(document, output).rstrip("\n"))
