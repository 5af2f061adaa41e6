"""extender simulate"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from extender.cli import options, question

if TYPE_CHECKING:
    from extender.whatif.simulation import Progress

MAX_ADDED_NODES = 20_000
PODS_A_REDRAW = 200


def simulate(
    more_files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="More manifests, as with -f.")
    ] = None,
    files: question.Files = None,
    namespace: question.Namespace = None,
    drain: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help="Cordon a node, and place its pods elsewhere."),
    ] = None,
    add_node: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE[=COUNT]", help="Add copies of a node, with its DaemonSet pods."),
    ] = None,
    headroom: Annotated[
        bool, typer.Option("--headroom", help="Count how many more replicas of each would fit.")
    ] = False,
    pending: Annotated[
        bool, typer.Option("--pending", help="Place the cluster's own pending pods too.")
    ] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.ContextName = None,
    snapshot: options.Snapshot = None,
    policy_file: options.PolicyFile = None,
    plugins: options.Plugins = None,
    provider: options.Provider = options.DEFAULT_PROVIDER,
    output: question.Output = "text",
) -> None:
    """Say whether workloads would fit, and where. Changes nothing.

    The exit status is 0 if all fit, 1 if a pod stays pending, and 2 for bad input or no cluster.
    """
    from extender.cli.simulate_text import outcome_lines
    from extender.documents.errors import InputError
    from extender.engine.policy import unknown
    from extender.whatif import simulation

    files = [*(files or ()), *(more_files or ())]  # The shell makes these of `-f *.yaml`.
    with question.answering():
        if not (files or drain or pending):
            raise InputError("nothing to place: give manifests with -f, or --drain, or --pending")
        copies = _copies(add_node or [])
        policy = options.chosen_policy(policy_file, plugins, provider)
        source = options.chosen_source(kubeconfig, context, snapshot)
        namespace = namespace or question.default_namespace(source)
        (ledger, gaps), applied = question.load(source, policy, files, namespace)
        if not (applied.workloads or drain or pending):
            raise InputError("the manifests hold no pod and no workload")
        nodes = ledger.cluster.nodes
        for name in (*(drain or ()), *copies):
            if not nodes.get(name):
                raise InputError(unknown("node", name, nodes.names(nodes.present)))
        waiting = [pod for pod in ledger.pending.values() if pending and not pod.terminating]
        scenario = simulation.Scenario(applied.workloads, waiting, drain or (), copies, headroom)
        with _progress_bar() as progress:
            outcome = simulation.simulate(ledger.cluster, policy, scenario, progress)
    outcome.notes += applied.notes
    outcome.cannot_tell += gaps
    question.answer(outcome, outcome_lines(outcome), output)


def _copies(arguments: list[str]) -> dict[str, int]:
    from extender.documents.errors import InputError

    copies: dict[str, int] = {}
    for argument in arguments:
        if not (match := re.fullmatch(r"([^=]+)(?:=([0-9]{1,9}))?", argument)):
            raise InputError(f"--add-node takes NODE or NODE=COUNT, not {argument!r}")
        copies[match[1]] = copies.get(match[1], 0) + int(match[2] or 1)
    if sum(copies.values()) > MAX_ADDED_NODES:
        raise InputError(f"--add-node adds at most {MAX_ADDED_NODES:,} nodes")
    return copies


@contextmanager
def _progress_bar() -> Iterator["Progress"]:
    """On a terminal only, and gone once the run ends. A short run never shows it."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    from extender.model.text import printable

    label = progress.TextColumn("{task.description}", markup=False)
    columns = (label, progress.BarColumn(), progress.MofNCompleteColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", visible=False)

        def update(doing: str, done: int, total: int | None) -> None:
            if done and not done % PODS_A_REDRAW:
                bar.tasks[0].total = total  # `update` takes None to mean: as it was.
                bar.update(task, description=printable(doing), completed=done, visible=True)

        yield update
