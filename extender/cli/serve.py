"""extender serve"""

import gc
import signal
from pathlib import Path
from typing import Annotated, Literal

import typer

from extender.cli import options
from extender.cli.failure import one_line_errors

# Starting up makes millions of objects, and little garbage.
GC_THRESHOLD_UNTIL_READY = 1_000_000


def _port(envvar: str, help: str) -> object:
    return typer.Option(metavar="PORT", envvar=envvar, min=0, max=65535, help=help)


def _file(envvar: str, help: str) -> object:
    return typer.Option(metavar="FILE", envvar=envvar, help=help)


def serve(
    kubeconfig: options.Kubeconfig = None,
    context: options.ContextName = None,
    snapshot: options.Snapshot = None,
    policy_file: options.PolicyFile = None,
    plugins: options.Plugins = None,
    provider: options.Provider = options.DEFAULT_PROVIDER,
    scheduler_name: options.SchedulerName = None,
    settings: options.Settings = None,
    host: Annotated[
        str,
        typer.Option(envvar="EXTENDER_HOST", help="With a cluster: loopback, or else mutual TLS."),
    ] = "127.0.0.1",
    port: Annotated[int, _port("EXTENDER_PORT", "For the verbs and the status page.")] = 8888,
    tls_cert_file: Annotated[
        Path | None, _file("EXTENDER_TLS_CERT_FILE", "The server's certificate chain.")
    ] = None,
    tls_key_file: Annotated[Path | None, _file("EXTENDER_TLS_KEY_FILE", "Its private key.")] = None,
    tls_client_ca_file: Annotated[
        Path | None,
        _file(
            "EXTENDER_TLS_CLIENT_CA_FILE", "Only callers with a certificate from this CA get in."
        ),
    ] = None,
    metrics_host: Annotated[
        str, typer.Option(envvar="EXTENDER_METRICS_HOST", help="For --metrics-port.")
    ] = "127.0.0.1",
    metrics_port: Annotated[
        int | None,
        _port("EXTENDER_METRICS_PORT", "A second port, with only /healthz, /readyz and /metrics."),
    ] = None,
    max_watch_age: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            envvar="EXTENDER_MAX_WATCH_AGE",
            min=20,  # A healthy watch on a quiet kind is silent for up to 15.
            help="After this long out of touch with the API server, answer with an Error.",
        ),
    ] = 45,
    rule_budget: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            envvar="EXTENDER_RULE_BUDGET",
            min=0.1,
            max=60,
            help="A rule of your own that runs for longer is stopped, and fails for that pod.",
        ),
    ] = 1,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        typer.Option(envvar="EXTENDER_LOG_LEVEL", help="debug logs every bind."),
    ] = "info",
) -> None:
    """Answer kube-scheduler's calls. An edited --plugin or --policy file is reloaded."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Until there are rules to reload.
    gc.set_threshold(GC_THRESHOLD_UNTIL_READY)  # Imports gain from it too.
    import uvloop

    from extender.cli.listeners import open_listeners
    from extender.cli.logs import configure_logs
    from extender.cli.serving import Limits, serve_until_stopped
    from extender.policy.source import PolicySource

    configure_logs(log_level)
    with (
        one_line_errors(),
        open_listeners(
            verbs=(host, port),
            metrics=None if metrics_port is None else (metrics_host, metrics_port),
            tls_files=(tls_cert_file, tls_key_file, tls_client_ca_file),
            controls_a_cluster=not snapshot,
        ) as listeners,
    ):
        rules = PolicySource(policy_file, plugins or (), provider, scheduler_name, settings or ())
        loaded = rules.load_for_reloading()
        source = options.chosen_source(kubeconfig, context, snapshot)
        limits = Limits(max_watch_age, rule_budget)
        uvloop.run(serve_until_stopped(source, loaded, listeners, limits))
