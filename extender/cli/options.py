"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from extender.engine.policy import Policy
    from extender.kube.kubeconfig import Context

Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        envvar="EXTENDER_KUBECONFIG",
        help="The cluster. By default kubectl's configuration, else the pod's service account.",
    ),
]
ContextName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        envvar="EXTENDER_CONTEXT",
        help="The kubeconfig's context. By default its current one.",
    ),
]
Snapshot = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        envvar="EXTENDER_SNAPSHOT",
        help="Use saved `kubectl get -o json|yaml` output in place of a cluster.",
    ),
]
PolicyFile = Annotated[
    Path | None,
    typer.Option(
        "--policy",
        metavar="FILE",
        envvar="EXTENDER_POLICY",
        help="A KubeSchedulerConfiguration or a Policy. By default, kube-scheduler's own rules.",
    ),
]
SchedulerName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        envvar="EXTENDER_SCHEDULER_NAME",
        help="Use this profile of --policy for all pods. By default, each pod's own.",
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="RULE.ARGUMENT=VALUE",
        envvar="EXTENDER_SET",
        help="Change one argument, or RULE.weight, and leave the rest. May be given several times.",
    ),
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin",
        metavar="FILE.py",
        envvar="EXTENDER_PLUGIN",
        help="A Python file with your own rules. May be given several times.",
    ),
]
Provider = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        envvar="EXTENDER_PROVIDER",
        help="The default rules. DefaultProvider spreads; ClusterAutoscalerProvider packs.",
    ),
]
DEFAULT_PROVIDER = "DefaultProvider"


def chosen_source(
    kubeconfig: Path | None, context: str | None, snapshot: Path | None
) -> "Context | Path":
    """The cluster that these options ask for, or the snapshot that stands for one."""
    from extender.documents.errors import InputError
    from extender.kube.kubeconfig import find_context

    if snapshot and (kubeconfig or context):
        given = "--kubeconfig" if kubeconfig else "--context"
        raise InputError(f"give {given} or --snapshot, not both")
    return snapshot or find_context(kubeconfig, context)


def chosen_policy(
    policy_file: Path | None,
    plugins: list[Path] | None,
    provider: str,
    scheduler_name: str | None = None,
    settings: list[str] | None = None,
) -> "Policy":
    """The rules that these options ask for, read afresh from their files. Raises InputError."""
    from extender.policy.source import PolicySource

    return PolicySource(policy_file, plugins or (), provider, scheduler_name, settings or ()).load()
