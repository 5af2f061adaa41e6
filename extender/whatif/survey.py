"""One look at a cluster, for commands that answer a question and exit. It only reads."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

import orjson

from extender.engine.policy import Policy
from extender.feed.kinds import KINDS, kinds_for
from extender.feed.outside_data import Refresher
from extender.feed.snapshot import load_snapshot
from extender.feed.stores import store_for
from extender.feed.trimming import trim
from extender.kube.client import KubeClient
from extender.kube.credentials import load_credentials
from extender.kube.kubeconfig import Context
from extender.ledger.ledger import Ledger
from extender.model.fields import Json
from extender.whatif.admission import ADMISSION_KINDS, Admission

T = TypeVar("T")


class Survey(NamedTuple):
    ledger: Ledger
    gaps: list[str]
    """A sentence for each thing that a rule reads and the source lacks. Any makes "cannot tell"."""


async def survey(source: Context | Path, policy: Policy, admission: Admission | None) -> Survey:
    """What the policy reads, outside data included. `admission` learns the cluster's defaults."""
    if isinstance(source, Path):
        ledger = load_snapshot(source, admission.learn if admission else None)
        await Refresher(policy.outside_data, ledger, None).run_once()
        return Survey(ledger, [])
    ledger = Ledger()
    async with _connected(source) as client:
        for kind in kinds_for(policy):
            store = store_for(ledger, kind)
            await client.list_each(kind.resource, store.put, store.begin_list, kind.fields)
            store.end_list()
        if admission:
            for name in sorted(ADMISSION_KINDS):
                for obj in await _converted(client, name, dict):
                    admission.learn(obj)
        await Refresher(policy.outside_data, ledger, client).run_once()
    return Survey(ledger, [])


async def take_snapshot(context: Context) -> bytes:
    """A List in JSON, with one trimmed object a line."""
    lines = []
    async with _connected(context) as client:
        for kind in KINDS:
            lines += await _converted(client, kind, lambda obj: orjson.dumps(trim(obj)))
    return b'{"apiVersion":"v1","kind":"List","items":[\n%s\n]}\n' % b",\n".join(lines)


@asynccontextmanager
async def _connected(context: Context) -> AsyncIterator[KubeClient]:
    async with KubeClient(await load_credentials(context)) as client:
        await client.version()  # Its errors say best what is wrong with the address or credentials.
        yield client


async def _converted(client: KubeClient, kind: str, convert: Callable[[Json], T]) -> list[T]:
    found: list[T] = []
    await client.list_each(
        KINDS[kind].resource,
        lambda obj: found.append(convert(obj)),
        found.clear,
        KINDS[kind].fields,
    )
    return found
