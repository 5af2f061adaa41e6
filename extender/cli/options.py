"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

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
Provider = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        envvar="EXTENDER_PROVIDER",
        help="The default rules. DefaultProvider spreads; ClusterAutoscalerProvider packs.",
    ),
]
DEFAULT_PROVIDER = "DefaultProvider"
