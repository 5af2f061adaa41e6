"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from extender.engine.policy import Policy

Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        envvar="EXTENDER_KUBECONFIG",
        help="The cluster. By default the pod's service account, else kubectl's configuration.",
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
        help="A scheduler Policy that chooses the rules. By default, kube-scheduler 1.34's.",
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


def chosen_policy(policy_file: Path | None, plugins: list[Path] | None, provider: str) -> "Policy":
    """The rules that these options ask for. Raises InputError."""
    from extender.policy.file import load_policy
    from extender.policy.plugins import load_plugins

    return load_policy(policy_file, load_plugins(plugins or ()), provider)
