"""extender simulate"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from extender.cli import options, question

if TYPE_CHECKING:
    from extender.cache.nodes import Nodes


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
    drain_selector: Annotated[
        list[str] | None,
        typer.Option(metavar="LABELS", help="Drain the nodes that match, as for `kubectl -l`."),
    ] = None,
    ignore_budgets: Annotated[
        bool, typer.Option("--ignore-budgets", help="Lose the drained nodes, as in an outage.")
    ] = False,
    add_node: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NODE[=COUNT|auto]", help="Add new nodes like this one. auto finds the fewest."
        ),
    ] = None,
    headroom: Annotated[
        bool, typer.Option("--headroom", help="Count how many more replicas of each would fit.")
    ] = False,
    pending: Annotated[
        bool, typer.Option("--pending", help="Place the cluster's own pending pods too.")
    ] = False,
    admission: question.AdmissionPlugins = None,
    skip_kind: question.SkippedKinds = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.ContextName = None,
    snapshot: options.Snapshot = None,
    policy_file: options.PolicyFile = None,
    plugins: options.Plugins = None,
    provider: options.Provider = options.DEFAULT_PROVIDER,
    scheduler_name: options.SchedulerName = None,
    settings: options.Settings = None,
    output: question.Output = "text",
) -> None:
    """Say whether workloads would fit, and where. Changes nothing.

    Exit status: 0 yes, 1 no, 2 bad input or no cluster, 3 cannot tell.
    """
    from dataclasses import replace

    from extender.cli.progress import progress_bar
    from extender.cli.simulate_text import forecast_lines
    from extender.documents.errors import InputError
    from extender.whatif.simulation import Scenario, Simulation
    from extender.whatif.sizing import fewest_copies

    files = [*(files or ()), *(more_files or ())]  # The shell makes these of `-f *.yaml`.
    has_other_work = bool(drain or drain_selector or pending)
    with question.answering():
        if not files and not has_other_work:
            raise InputError("nothing to place: give manifests with -f, or --drain, or --pending")
        copies, automatic = _copies(add_node or [])
        policy = options.chosen_policy(policy_file, plugins, provider, scheduler_name, settings)
        source = options.chosen_source(kubeconfig, context, snapshot)
        namespace = namespace or question.default_namespace(source)
        manifests = question.Manifests(files, namespace, admission or (), skip_kind or ())
        ledger, policy, inventory, applied = question.load(source, policy, manifests)
        if not (applied.workloads or applied.caveats or has_other_work):
            raise InputError("the manifests hold no pod and no workload")
        nodes = ledger.cluster.nodes
        _check_names(nodes, [*(drain or ()), *copies])
        drained = [
            *(drain or ()),
            *(n for one in drain_selector or () for n in _select(nodes, one)),
        ]
        scenario = Scenario(
            workloads=applied.workloads,
            with_pending=pending,
            new_nodes=applied.new_nodes,
            drain=list(dict.fromkeys(drained)),
            obeys_budgets=not ignore_budgets,
            profiles=question.profile_names(policy, scheduler_name),
        )

        def prepare(more: Mapping[str, int], *, headroom: bool = False) -> Simulation:
            counts = {name: count + more.get(name, 0) for name, count in copies.items()}
            chosen = replace(scenario, copies=counts, headroom=headroom)
            return Simulation(ledger, policy, inventory, chosen)

        with progress_bar() as progress:
            found = fewest_copies(automatic, prepare, progress) if automatic else {}
            forecast = prepare(found, headroom=headroom).run(progress)
    if automatic and forecast.pending:
        forecast.notes.append(f"More copies of {', '.join(automatic)} would not help these pods.")
    forecast.qualify(applied.caveats)
    question.answer(forecast, policy, forecast_lines(forecast, is_sizing=bool(automatic)), output)


def _copies(arguments: list[str]) -> tuple[dict[str, int], list[str]]:
    """How many copies of each node are asked for, and the nodes for which we find that out."""
    from extender.documents.errors import InputError
    from extender.whatif.sizing import MAX_ADDED_NODES

    copies: dict[str, int] = {}
    automatic: dict[str, None] = {}
    for argument in arguments:
        if not (match := re.fullmatch(r"([^=]+)(?:=([0-9]{1,9}|auto))?", argument)):
            raise InputError(f"--add-node takes NODE, NODE=COUNT or NODE=auto, not {argument!r}")
        name, count = match.groups("1")
        copies[name] = copies.get(name, 0) + (0 if count == "auto" else int(count))
        if count == "auto":
            automatic[name] = None
    if sum(copies.values()) > MAX_ADDED_NODES:
        raise InputError(f"--add-node adds at most {MAX_ADDED_NODES:,} nodes")
    return copies, list(automatic)


def _check_names(nodes: "Nodes", names: list[str]) -> None:
    from extender.documents.errors import InputError
    from extender.engine.policy import unknown

    for name in names:
        if not nodes.get(name):
            raise InputError(unknown("node", name, nodes.names(nodes.present)))


def _select(nodes: "Nodes", written: str) -> list[str]:
    from extender.documents.errors import InputError
    from extender.rules.user.selector_text import parse_selector

    try:
        selector = parse_selector(written)
    except ValueError as error:
        raise InputError(f"--drain-selector: {error}") from None
    if not selector:  # What an unset shell variable leaves. It would select every node.
        raise InputError("--drain-selector is empty")
    if not (names := nodes.names(nodes.matching(selector))):
        raise InputError(f"--drain-selector: no node matches {written!r}")
    return names
