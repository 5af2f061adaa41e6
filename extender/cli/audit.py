"""extender audit"""

from typing import Annotated

import typer

from extender.cli import options, question


def audit(
    namespace: Annotated[
        str | None,
        typer.Option(
            "-n", "--namespace", metavar="NS", help="Judge only its pods. By default all."
        ),
    ] = None,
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
    """List the running pods that break the rules, and where each could go. Changes nothing.

    Shadow rules count as enforced.
    Exit status: 0 none does, 1 some do, 2 bad input or no cluster, 3 cannot tell.
    """
    from extender.cli.audit_text import audit_lines
    from extender.cli.progress import progress_bar
    from extender.documents.errors import InputError
    from extender.whatif import auditing

    with question.answering():
        policy = options.chosen_policy(policy_file, plugins, provider, scheduler_name, settings)
        source = options.chosen_source(kubeconfig, context, snapshot)
        ledger, policy, caveats = question.look(source, policy.with_shadows_enforced())
        with progress_bar() as progress:
            found = auditing.audit(ledger.cluster, policy, namespace, progress)
        if namespace is not None and not found.pods:  # A typo must not pass for a clean audit.
            raise InputError(f"no pod runs in namespace {namespace}")
    found.qualify(caveats)
    question.answer(found, policy, audit_lines(found), output)
