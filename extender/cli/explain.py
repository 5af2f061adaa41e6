"""extender explain"""

from typing import TYPE_CHECKING, Annotated

import typer

from extender.cli import options, question

if TYPE_CHECKING:
    from extender.ledger.ledger import Ledger
    from extender.model.pod import Pod
    from extender.whatif.workload import Workload


def explain(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[POD]", help="A pod's name or, with -f, a workload's in the files."
        ),
    ] = None,
    files: question.Files = None,
    namespace: question.Namespace = None,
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
    """Say why a pod is Pending, or where it would go.

    Exit status: 0 it fits, 1 it does not, 2 bad input or no cluster, 3 cannot tell.
    """
    from extender.cli.explain_text import explanation_lines
    from extender.documents.errors import InputError
    from extender.whatif import explanation
    from extender.whatif.staging import stage
    from extender.whatif.workload import scheduler_caveats

    with question.answering():
        if not name and not files:
            raise InputError("name a pod, or give a manifest with -f")
        policy = options.chosen_policy(policy_file, plugins, provider, scheduler_name, settings)
        source = options.chosen_source(kubeconfig, context, snapshot)
        namespace = namespace or question.default_namespace(source)
        if files:
            manifests = question.Manifests(files, namespace, admission or (), skip_kind or ())
            ledger, policy, _, applied = question.load(source, policy, manifests)
            workload = _chosen(applied.workloads, name)
            pod, caveats = stage(workload, applied.workloads, ledger)
            others = tuple(f"{w.title}:" for w in applied.workloads if w is not workload)
            caveats += (caveat for caveat in applied.caveats if not caveat.text.startswith(others))
        else:
            ledger, policy, caveats = question.look(source, policy)
            pod = _find(ledger, namespace, str(name))
        found = explanation.explain(ledger.cluster, policy, pod)
    found.qualify(
        [*caveats, *scheduler_caveats(pod, question.profile_names(policy, scheduler_name))]
    )
    question.answer(found, policy, explanation_lines(found), output)


def _find(ledger: "Ledger", namespace: str, written: str) -> "Pod":
    """`written` is NAME, NAMESPACE/NAME as we print it, or pod/NAME as kubectl does."""
    from extender.documents.errors import InputError

    prefix, _, name = written.rpartition("/")
    namespace = namespace if prefix in ("", "pod", "pods") else prefix
    pods = (*ledger.cluster.pods.values(), *ledger.pending.values())
    by_namespace = {pod.namespace: pod for pod in pods if pod.name == name}
    if namespace not in by_namespace:
        hint = f"try -n {min(by_namespace)}" if by_namespace else "finished pods do not count"
        raise InputError(f"there is no pod {name} in namespace {namespace}; {hint}")
    return by_namespace[namespace]


def _chosen(workloads: list["Workload"], name: str | None) -> "Workload":
    from extender.documents.errors import InputError

    def spellings(workload: "Workload") -> list[str]:
        return [
            f"{p}{workload.name}".lower()
            for p in ("", f"{workload.kind}/", f"{workload.namespace}/")
        ]

    matching = [w for w in workloads if not name or name.lower() in spellings(w)]
    if not workloads:
        raise InputError("the manifests hold no pod and no workload")
    if len(matching) != 1:
        names = ", ".join(f"{w.kind.lower()}/{w.name}" for w in workloads[:20])
        raise InputError(f"name one workload to explain, or use simulate for all: {names}")
    return matching[0]
