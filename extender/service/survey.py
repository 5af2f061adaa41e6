"""One look at a cluster, for commands that answer a question and exit. It only reads."""

from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from pathlib import Path

import orjson

from extender.cache.ledger import Ledger
from extender.config.admission import ADMISSION_KINDS, Admission
from extender.config.errors import InputError
from extender.config.trimming import SHAPES, trim
from extender.engine.policy import Policy
from extender.kube.client import KubeClient
from extender.kube.credentials import load_credentials
from extender.kube.resources import RESOURCES
from extender.model.fields import Json
from extender.service.api_backend import ALWAYS_WATCHED
from extender.service.outside_data import Refresher
from extender.service.snapshot import load_snapshot
from extender.service.stores import stores_for


async def survey(
    kubeconfig: Path | None, snapshot: Path | None, policy: Policy, admission: Admission | None
) -> Ledger:
    """What the policy reads, outside data included. `admission` learns the cluster's defaults."""
    if kubeconfig and snapshot:
        raise InputError("give --kubeconfig or --snapshot, not both")
    if snapshot:
        ledger = load_snapshot(snapshot, admission)
        await Refresher(policy.outside_data, ledger, None).run_once()
        return ledger
    ledger = Ledger()
    stores = stores_for(ledger)
    kinds = ALWAYS_WATCHED | policy.kinds | (ADMISSION_KINDS if admission else frozenset())
    async with KubeClient(await load_credentials(kubeconfig)) as client:
        async for obj in _list(client, sorted(kinds)):
            if obj["kind"] in stores:
                stores[obj["kind"]].put(obj)
            if admission and obj["kind"] in ADMISSION_KINDS:
                admission.learn(obj)
        await Refresher(policy.outside_data, ledger, client).run_once()
    return ledger


async def take_snapshot(kubeconfig: Path | None) -> bytes:
    """A List in JSON, with one trimmed object a line."""
    async with KubeClient(await load_credentials(kubeconfig)) as client:
        items = [orjson.dumps(trim(obj)) async for obj in _list(client, SHAPES)]
    return b'{"apiVersion":"v1","kind":"List","items":[\n%s\n]}\n' % b",\n".join(items)


async def _list(client: KubeClient, kinds: Iterable[str]) -> AsyncIterator[Json]:
    await client.version()  # Its errors say best what is wrong with the address or credentials.
    for kind in kinds:
        async with aclosing(client.pages(RESOURCES[kind])) as pages:
            async for page in pages:
                for obj in page.items:
                    yield obj
