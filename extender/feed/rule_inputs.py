"""What users' rules read besides the built-in kinds, for one look at a cluster or in a snapshot.

A snapshot has a record for each watched kind, even an empty one, and for each outside value.
"""

import ast
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import structlog

from extender.engine.policy import Policy
from extender.feed.kinds import KINDS
from extender.feed.outside_data import Refresher
from extender.feed.watched_kinds import discover, watched_store
from extender.kube.client import KubeClient
from extender.ledger.ledger import Ledger
from extender.model.fields import FieldError, Json, each, nested, section, text
from extender.model.groups import CONTROLLER_KINDS
from extender.model.meta import parse_identity
from extender.rules.user.outside import OutsideData
from extender.rules.user.owners import KINDS_BY_FIELD, has_unseen_owner
from extender.rules.user.watched import Watch

API_VERSION = "kube-extender.io/v1"
WATCHED, OUTSIDE = "WatchedKind", "OutsideData"

_SECRETS = Watch("v1", "Secret")
_NOT_A_LITERAL = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError)

log = structlog.get_logger()


async def fetch_inputs(client: KubeClient, ledger: Ledger, policy: Policy) -> None:
    """Once. Raises KubeError or InputError."""
    for watch in policy.watches:
        store = watched_store(ledger, watch)
        await client.list_each(await discover(client, watch), store.put, store.clear)
    await Refresher(policy.outside_data, ledger, client).run_once()


async def snapshot_records(client: KubeClient, policy: Policy) -> list[Json]:
    await fetch_inputs(client, ledger := Ledger(), policy)
    records = []
    for watch in policy.watches:
        if watch == _SECRETS:
            log.warning("Secrets are left out of the snapshot, though a rule watches them")
            continue
        objects = ledger.cluster.tables[watch.name].in_order()
        of = {"apiVersion": watch.api_version, "kind": watch.kind}
        records.append(_record(WATCHED, watch.name, of=of, objects=objects))
    names = Counter(data.name for data in policy.outside_data)
    for data in policy.outside_data:
        if names[data.name] > 1:
            log.warning("left out of the snapshot, as two functions have that name", name=data.name)
        elif (literal := _literal(data.value)) is None:
            log.warning("left out of the snapshot, as it is not plain data", name=data.name)
        else:
            records.append(_record(OUTSIDE, data.name, value=literal))
    return records


class SavedInputs:
    """Learns from a snapshot. Of objects that kubectl saved, it keeps those `policy` watches."""

    def __init__(self, policy: Policy) -> None:
        self._wanted = {(watch.api_version, watch.kind): watch for watch in policy.watches}
        self._objects: dict[Watch, list[Json]] = {}
        self._values: dict[str, object] = {}
        self._has_accounts = False
        self.has_our_records = False
        """A snapshot from kubectl or from release 0.1.0 has none."""

    def learn(self, obj: Json) -> None:
        """Raises FieldError."""
        api_version, kind = text(obj, "apiVersion"), obj["kind"]
        self.has_our_records |= api_version == API_VERSION
        if not self._has_accounts:
            # Release 0.1.0 left them out of its snapshots.
            names_one = kind == "Pod" and "serviceAccountName" in section(obj, "spec")
            self._has_accounts = names_one or self.has_our_records
        if (api_version, kind) == (API_VERSION, WATCHED):
            watch = Watch(nested(obj, "of", text, "apiVersion"), nested(obj, "of", text, "kind"))
            self._objects[watch] = list(each(obj, "objects", _named))
        elif (api_version, kind) == (API_VERSION, OUTSIDE):
            try:
                self._values[parse_identity(obj).name] = ast.literal_eval(text(obj, "value"))
            except _NOT_A_LITERAL:
                raise FieldError("expected a Python literal as text", "value") from None
        elif (wanted := self._wanted.get((api_version, kind))) and _is_whole(obj):
            self._objects.setdefault(wanted, []).append(_named(obj))

    def supply(self, policy: Policy, ledger: Ledger) -> list[OutsideData[Any]]:
        """Hand over what was saved. Return the outside data that was not."""
        for watch in policy.watches:
            store = watched_store(ledger, watch)
            for obj in self._objects.get(watch, ()):
                store.put(obj)
        for data in policy.outside_data:
            if data.name in self._values:
                data.set(self._values[data.name])
        return [data for data in policy.outside_data if data.name not in self._values]

    async def supply_or_fetch(self, policy: Policy, ledger: Ledger) -> list[str]:
        """For commands that answer and exit. Return a sentence for each thing that is lacking."""
        refresher = Refresher(self.supply(policy, ledger), ledger, None)
        await refresher.try_once()
        failed = {state.source: state.last_error for state in refresher.freshness if state.failures}
        read = {data for rule in policy.user_rules for data in rule.outside_data}
        lacking = list(self._lacking_kinds(policy, ledger))
        lacking += [f"{data.name} ({why})" for data, why in failed.items() if data in read]
        advice = "Take one with `extender snapshot` and the same --plugin."
        return [f"A rule reads {what}, which the snapshot lacks. {advice}" for what in lacking]

    def _lacking_kinds(self, policy: Policy, ledger: Ledger) -> Iterator[str]:
        cluster = ledger.cluster
        kinds = frozenset().union(*(rule.kinds for rule in policy.user_rules))
        yield from (watch.name for watch in policy.watches if watch not in self._objects)
        if KINDS_BY_FIELD["namespace_labels"] <= kinds and not cluster.namespaces.records:
            yield "the labels of namespaces"
        reads_accounts = any("service_account" in rule.fields for rule in policy.user_rules)
        if reads_accounts and not self._has_accounts and (cluster.pods or ledger.pending):
            yield "the service accounts of pods"
        if KINDS_BY_FIELD["owner"] <= kinds:
            # A few pods outlive their owners. But if none of a kind is found, it was not saved.
            found: dict[str, bool] = {}
            for pod in chain(cluster.pods.values(), ledger.pending.values()):
                if pod.controller and not found.get(pod.controller.kind):
                    found[pod.controller.kind] = not has_unseen_owner(pod, cluster)
            if unsaved := [kind for kind in CONTROLLER_KINDS if found.get(kind) is False]:
                yield f"the owners of the pods of each {' and '.join(unsaved)}"


def _record(kind: str, name: str, **fields: object) -> Json:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, **fields}


def _is_whole(obj: Json) -> bool:
    """Our own snapshots trim the built-in kinds, of the resourceVersion among other fields."""
    return obj["kind"] not in KINDS or "resourceVersion" in section(obj, "metadata")


def _named(obj: Json) -> Json:
    parse_identity(obj)
    return obj


def _literal(value: object) -> str | None:
    """Not JSON, which would turn a set into a list, and a number that is a key into text."""
    try:
        return literal if ast.literal_eval(literal := repr(value)) == value else None
    except _NOT_A_LITERAL:
        return None
