"""What explain, simulate and audit share: options, loading, and the way that they answer."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, NoReturn

import typer

from extender.cli.failure import one_line_errors
from extender.cli.text import cannot_tell_lines, section

if TYPE_CHECKING:
    from extender.engine.policy import Policy
    from extender.kube.kubeconfig import Context
    from extender.ledger.ledger import Ledger
    from extender.whatif.answer import Answer, Caveat
    from extender.whatif.applying import Applied
    from extender.whatif.inventory import Inventory

YES, NO, CANNOT_TELL = 0, 1, 3

Files = Annotated[
    list[Path] | None,
    typer.Option(
        "-f", "--filename", metavar="FILE", help="Manifests: a file, a folder, or - for a pipe."
    ),
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "-n", "--namespace", metavar="NS", help="For whatever names none. By default the context's."
    ),
]
AdmissionPlugins = Annotated[
    list[str] | None,
    typer.Option(
        "--admission",
        metavar="PLUGIN=on|off",
        help="Whether the API server runs ExtendedResourceToleration, or PodNodeSelector.",
    ),
]
SkippedKinds = Annotated[
    list[str] | None,
    typer.Option("--skip-kind", metavar="KIND", help="A custom kind that makes no pods."),
]
Output = Annotated[Literal["text", "json"], typer.Option("-o", "--output")]


class Manifests(NamedTuple):
    files: Sequence[Path]
    namespace: str
    admission_plugins: Sequence[str]
    skipped_kinds: Sequence[str]


class Loaded(NamedTuple):
    """The cluster, with all that is in the manifests applied to it but their pods."""

    ledger: "Ledger"
    policy: "Policy"
    inventory: "Inventory"
    applied: "Applied"


@contextmanager
def answering() -> Iterator[None]:
    """A failure must not end with status 1, which means no."""
    from extender.cli.logs import configure_logs
    from extender.documents.errors import InputError
    from extender.rules.contract import RuleError

    configure_logs("warning")
    with one_line_errors():
        try:
            yield
        except RuleError as error:
            raise InputError(str(error)) from None


def default_namespace(source: "Context | Path") -> str:
    return "default" if isinstance(source, Path) else source.namespace


def profile_names(policy: "Policy", scheduler_name: str | None) -> list[str]:
    """Those that pods choose among. With --scheduler-name they have no choice."""
    return [] if scheduler_name else [profile.name for profile in policy.profiles if profile.name]


def look(
    source: "Context | Path", policy: "Policy", inventory: "Inventory | None" = None
) -> tuple["Ledger", "Policy", list["Caveat"]]:
    """The cluster as it is, the rules that can judge it, and what the others lack."""
    import asyncio

    from extender.documents.reading import collector_paused
    from extender.whatif.blind_spots import without_blind_rules
    from extender.whatif.survey import survey

    policy = replace(policy, shadow_predicates=(), shadow_priorities=())
    # HTTP replies do leave cycles.
    with collector_paused() if isinstance(source, Path) else nullcontext():
        ledger, gaps = asyncio.run(survey(source, policy, inventory))
        gc.freeze()  # Or the next collection would walk the whole cache.
    return ledger, *without_blind_rules(policy, gaps)


def load(source: "Context | Path", policy: "Policy", manifests: Manifests) -> Loaded:
    from extender.whatif.admission import Admission
    from extender.whatif.applying import apply_manifests
    from extender.whatif.inventory import Inventory
    from extender.whatif.manifests import read_manifests

    # The files come first, so that a typo in one does not wait for a big cluster.
    objects = read_manifests(manifests.files, manifests.namespace)
    inventory = Inventory(Admission(_switches(manifests.admission_plugins)))
    ledger, policy, gaps = look(source, policy, inventory)
    applied = apply_manifests(objects, ledger, policy, inventory, manifests.skipped_kinds)
    return Loaded(ledger, policy, inventory, applied._replace(caveats=[*gaps, *applied.caveats]))


def answer(found: "Answer", policy: "Policy", lines: Iterable[str], output: str) -> NoReturn:
    from extender.documents.output import dump

    failures = dict.fromkeys(rule.supervisor.last_failure for rule in policy.user_rules)
    found.notes += (f"On some nodes, {failure}" for failure in failures if failure)
    if output == "json":
        typer.echo(dump(found, "json"), nl=False)
    else:
        notes = section("Notes", ([note] for note in found.notes))
        typer.echo("\n".join([*cannot_tell_lines(found.cannot_tell), *lines, *notes]))
    raise typer.Exit(CANNOT_TELL if found.cannot_tell else YES if found.is_yes else NO)


def _switches(arguments: Iterable[str]) -> dict[str, bool]:
    from extender.documents.errors import InputError
    from extender.whatif.admission import EXTENDED_TOLERATION, NODE_SELECTOR

    switches = {}
    for argument in arguments:
        plugin, _, state = argument.partition("=")
        if plugin not in (EXTENDED_TOLERATION, NODE_SELECTOR) or state not in ("on", "off"):
            choices = f"{EXTENDED_TOLERATION} or {NODE_SELECTOR}, with =on or =off"
            raise InputError(f"--admission takes {choices}, not {argument!r}")
        switches[plugin] = state == "on"
    return switches
