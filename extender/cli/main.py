"""The `extender` command. Commands import their machinery when they run, to keep --help quick."""

import typer

from extender.cli import audit, demo, doctor, explain, scheduler_config, serve, simulate, snapshot

app = typer.Typer(
    help="A Kubernetes scheduler extender: your own placement rules, in Python.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("demo")(demo.demo)
app.command("serve")(serve.serve)
app.command("scheduler-config")(scheduler_config.scheduler_config)
app.command("snapshot")(snapshot.snapshot)
app.command("explain")(explain.explain)
app.command("simulate")(simulate.simulate)
app.command("audit")(audit.audit)
app.command("doctor")(doctor.doctor)
