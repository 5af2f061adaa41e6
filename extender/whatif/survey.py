"""One look at a cluster, for commands that answer a question and exit. It only reads."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import structlog

from extender.engine.policy import Policy
from extender.feed.kinds import GANG_KINDS, KINDS, Kind, kinds_for
from extender.feed.release import release_of, release_record
from extender.feed.rule_inputs import SavedInputs, fetch_inputs, snapshot_records
from extender.feed.snapshot import load_snapshot
from extender.feed.stores import KindStore, store_for
from extender.kube.client import KubeClient
from extender.kube.credentials import load_credentials
from extender.kube.errors import ApiError
from extender.kube.kubeconfig import Context
from extender.kube.pruning import Fields
from extender.ledger.ledger import Ledger
from extender.model.fields import FieldError, Json, section
from extender.model.gang import gang_of
from extender.model.pod import parse_pod
from extender.whatif.inventory import PLANNING_KINDS, Inventory, for_snapshot, is_unready, overlay

# Without these, a workload is known by its pods alone, and quotas are not checked.
OPTIONAL_KINDS = ("Deployment", "DaemonSet", "Job", "HorizontalPodAutoscaler", "ResourceQuota")

log = structlog.get_logger()


class Survey(NamedTuple):
    ledger: Ledger
    gaps: list[str]
    """A sentence for each thing that a rule reads and the source lacks. Any makes "cannot tell"."""


async def survey(source: Context | Path, policy: Policy, inventory: Inventory | None) -> Survey:
    """What the policy reads, outside data included, and what the inventory does."""
    if isinstance(source, Path):
        return await _of_snapshot(source, policy, inventory)
    ledger = Ledger()
    async with _connected(source) as client:
        ledger.cluster.release = release_of(await client.version())
        scheduling = {kind.name: kind for kind in kinds_for(policy)}
        for name, kind in ({**PLANNING_KINDS, **scheduling} if inventory else scheduling).items():
            store = store_for(ledger, kind) if name in scheduling else None
            await _read(client, kind, store, inventory)
        await fetch_inputs(client, ledger, policy)
    return Survey(ledger, [])


async def take_snapshot(context: Context, policy: Policy) -> bytes:
    """A List in JSON, with one trimmed object a line, and what else these rules read."""
    async with _connected(context) as client:
        lines = [orjson.dumps(release_record(release_of(await client.version())))]
        for kind in {**KINDS, **GANG_KINDS, **PLANNING_KINDS}.values():
            lines += await _snapshot_lines(client, kind)
        lines += map(orjson.dumps, await snapshot_records(client, policy))
    return b'{"apiVersion":"v1","kind":"List","items":[\n%s\n]}\n' % b",\n".join(lines)


async def _of_snapshot(path: Path, policy: Policy, inventory: Inventory | None) -> Survey:
    saved = SavedInputs(policy)

    def learn(obj: Json) -> None:
        saved.learn(obj)
        if inventory:
            inventory.learn(obj)

    watches_pods = any(watch.kind == "Pod" for watch in policy.watches)
    ledger = load_snapshot(path, learn, lambda pod: not (watches_pods or is_unready(pod)))
    ledger.cluster.gangs.has_every_group = saved.has_our_records
    return Survey(ledger, await saved.supply_or_fetch(policy, ledger))


async def _read(
    client: KubeClient, kind: Kind, store: KindStore[Any] | None, inventory: Inventory | None
) -> None:
    def take(obj: Json) -> None:
        if store:
            store.put(obj)
        if inventory:
            inventory.learn(obj)

    if store:
        await client.list_each(kind.resource, take, store.begin_list, _fields(kind))
        store.end_list()
    else:
        with _if_allowed(kind):
            await client.list_each(kind.resource, take, lambda: None, _fields(kind))


async def _snapshot_lines(client: KubeClient, kind: Kind) -> list[bytes]:
    lines: list[bytes] = []

    def take(obj: Json) -> None:
        if not _is_history(obj):
            lines.append(orjson.dumps(for_snapshot(obj)))

    with _if_allowed(kind):
        await client.list_each(kind.resource, take, lines.clear, _fields(kind))
    return lines


def _is_history(obj: Json) -> bool:
    """A pod that has succeeded matters only to its gang, whose minimum it counts toward."""
    if obj["kind"] != "Pod" or section(obj, "status").get("phase") != "Succeeded":
        return False
    try:
        return not gang_of(parse_pod(obj))
    except FieldError:
        return True


def _fields(kind: Kind) -> Fields:
    shapes = [kinds[kind.name].fields for kinds in (KINDS, PLANNING_KINDS) if kind.name in kinds]
    return reduce(overlay, shapes, kind.fields)


@contextmanager
def _if_allowed(kind: Kind) -> Iterator[None]:
    """An account made for scheduling may lack the right to list what only planning reads."""
    try:
        yield
    except ApiError as error:
        if error.status != 403 or kind.name not in OPTIONAL_KINDS:
            raise
        log.warning("left out, as listing it is forbidden", kind=kind.name)


@asynccontextmanager
async def _connected(context: Context) -> AsyncIterator[KubeClient]:
    async with KubeClient(await load_credentials(context)) as client:
        await client.version()  # Its errors say best what is wrong with the address or credentials.
        yield client
