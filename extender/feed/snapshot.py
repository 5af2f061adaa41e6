"""A cluster read from a file."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from extender.documents.errors import InputError
from extender.documents.reading import (
    Located,
    check_kind,
    collector_paused,
    is_built_in,
    read_objects,
)
from extender.feed.kinds import GANG_KINDS, name_of_kind
from extender.feed.release import recorded_release
from extender.feed.replicas import ReplicaReader
from extender.feed.stores import stores_for
from extender.ledger.ledger import Ledger
from extender.model.fields import Json

Learn = Callable[[Json], None]


def load_snapshot(
    path: Path, learn: Learn | None = None, is_dull: Callable[[Json], bool] | None = None
) -> Ledger:
    """Loading is quicker if `learn` need not see most pods. `is_dull` says which it can miss."""
    ledger = Ledger()
    replicas = ReplicaReader(is_dull or (lambda pod: not learn))

    def skim(text: Any) -> bool:
        if pod := replicas.read(text, ledger.cluster.release):
            ledger.observe_pod(pod)
        return pod is not None

    with collector_paused():
        load_objects(ledger, read_objects(path, skim), learn)
    if not ledger.cluster.nodes.present:
        raise InputError(
            "holds no nodes; save them too: kubectl get nodes,pods -A -o json", str(path)
        )
    return ledger


def load_objects(ledger: Ledger, objects: Iterable[Located], learn: Learn | None = None) -> None:
    """Store the objects of the kinds that scheduling reads, and show `learn` every one."""
    stores = stores_for(ledger)
    known = frozenset(stores)
    for located in objects:
        check_kind(located, known)
        obj, kind = located.data, name_of_kind(located.data)
        with located.blamed():
            if kind in stores and (kind in GANG_KINDS or is_built_in(obj)):
                stores[kind].load(obj)
            else:
                ledger.cluster.release = recorded_release(obj) or ledger.cluster.release
            if learn:
                learn(obj)
