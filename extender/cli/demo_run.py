"""Serves the sample cluster on loopback, and plays kube-scheduler's part against it."""

from collections import Counter
from importlib.resources import as_file, files

import httpx
import orjson
from rich.console import Console
from rich.table import Table

from extender.actions.snapshot_backend import SnapshotBackend
from extender.cli.logs import configure_logs
from extender.documents.reading import read_objects
from extender.engine.policy import build_policy
from extender.engine.registry import Registry
from extender.engine.spec import PolicySpec
from extender.engine.verdict import unschedulable_message
from extender.feed.feed import Feed
from extender.feed.snapshot import load_objects
from extender.ledger.ledger import Ledger
from extender.model.fields import Json
from extender.web.app import create_app
from extender.web.server import listen, serving, url_of
from extender.webhook.scheduler import Scheduler


async def run_demo() -> None:
    configure_logs("warning")
    with as_file(files("extender.cli") / "sample-cluster.yaml") as path:
        objects = list(read_objects(path))
    ledger = Ledger()
    load_objects(ledger, objects)
    policy = build_policy(PolicySpec(), Registry())
    scheduler = Scheduler(ledger, policy, Feed(), SnapshotBackend(ledger))
    names = ledger.cluster.nodes.names(ledger.cluster.nodes.present)
    pods = [o.data for o in objects if o.data["kind"] == "Pod" and "nodeName" not in o.data["spec"]]

    console = Console(highlight=False, markup=False)
    table = Table("Pod", "Asks for", "Placed on", box=None, pad_edge=False)
    refusals = []
    with listen("127.0.0.1", 0) as listener:
        url = f"{url_of(listener)}/decide"
        console.print(f"Serving a sample cluster of {len(names)} nodes at {url}")
        console.print("Calling filter, then bind, for each pending pod, as kube-scheduler would.\n")
        async with (
            serving(create_app(scheduler), listener),
            httpx.AsyncClient(base_url=url, trust_env=False) as client,
        ):
            for pod in pods:
                node, reasons = await _schedule(client, pod, names)
                name, wish = pod["metadata"]["name"], pod["metadata"]["annotations"]["asks-for"]
                table.add_row(name, wish, node or "(pending)", style=None if node else "yellow")
                if not node:
                    refusals.append(
                        f"\n{name} stays pending:\n{unschedulable_message(len(names), reasons)}"
                    )
    console.print(table, *refusals, sep="\n")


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
