"""Serves the sample cluster on loopback, and plays kube-scheduler's part against it."""

from collections import Counter
from importlib.resources import as_file, files
from inspect import getsource
from pathlib import Path
from textwrap import indent

import httpx
import orjson
import typer
from rich.console import Console
from rich.table import Table

from extender.actions.snapshot_backend import SnapshotBackend
from extender.cli import demo_rules
from extender.cli.explain_text import explanation_lines
from extender.cli.logs import configure_logs
from extender.cli.options import DEFAULT_PROVIDER, chosen_policy
from extender.documents.reading import read_objects
from extender.feed.feed import Feed
from extender.feed.snapshot import load_objects
from extender.ledger.ledger import Ledger
from extender.model.fields import Json
from extender.web.app import create_app
from extender.web.server import listen, serving, url_of
from extender.webhook.scheduler import Scheduler
from extender.whatif.explanation import explain

EXPLAINED = "report"


async def run_demo() -> None:
    configure_logs("warning")
    with as_file(files("extender.cli") / "sample-cluster.yaml") as path:
        objects = list(read_objects(path))
    ledger = Ledger()
    load_objects(ledger, objects)
    policy = chosen_policy(None, [Path(demo_rules.__file__)], DEFAULT_PROVIDER)
    scheduler = Scheduler(ledger, policy, Feed(), SnapshotBackend(ledger))
    names = ledger.cluster.nodes.names(ledger.cluster.nodes.present)
    pods = [o.data for o in objects if o.data["kind"] == "Pod" and "nodeName" not in o.data["spec"]]

    console = Console(highlight=False, markup=False)
    console.print(f"A sample cluster of {len(names)} nodes and 4 GPUs, with one rule of its own:\n")
    console.print(indent(getsource(demo_rules.seats), "    "), soft_wrap=True)
    console.print("Calling filter, then bind, for each pending pod, as kube-scheduler would:\n")
    table = Table("Pod", "Asks for", "Outcome", box=None, pad_edge=False)
    with listen("127.0.0.1", 0) as listener:
        async with (
            serving(create_app(scheduler), listener),
            httpx.AsyncClient(base_url=f"{url_of(listener)}/decide", trust_env=False) as client,
        ):
            for pod in pods:
                node, reasons = await _schedule(client, pod, names)
                name, wish = pod["metadata"]["name"], pod["metadata"]["annotations"]["asks-for"]
                outcome = node or f"Pending: {reasons.most_common(1)[0][0]}"
                table.add_row(name, wish, outcome, style=None if node else "yellow")
    console.print(table, f"\n$ extender explain {EXPLAINED}", sep="\n")
    stuck = next(pod for pod in ledger.pending.values() if pod.name == EXPLAINED)
    for line in explanation_lines(explain(ledger.cluster, policy, stuck)):
        typer.echo(line)


async def _schedule(
    client: httpx.AsyncClient, pod: Json, names: list[str]
) -> tuple[str | None, Counter[str]]:
    """The node that the pod was bound to, or the number of nodes for each reason."""

    async def post(verb: str, body: Json) -> Json:
        headers = {"Content-Type": "application/json"}
        response = await client.post(verb, content=orjson.dumps(body), headers=headers)
        reply: Json = orjson.loads(response.content)
        if reply["Error"]:
            raise RuntimeError(f"{verb} failed: {reply['Error']}")
        return reply

    reply = await post("filter", {"Pod": pod, "NodeNames": names})
    if not reply["NodeNames"]:
        return None, Counter(reply["FailedNodes"].values())
    (node,) = reply["NodeNames"]
    await post(
        "bind", {"PodName": pod["metadata"]["name"], "PodNamespace": "default", "Node": node}
    )
    return node, Counter()
