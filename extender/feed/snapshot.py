"""A cluster read from a file."""

from collections.abc import Callable, Iterable
from pathlib import Path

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
from extender.feed.stores import stores_for
from extender.ledger.ledger import Ledger
from extender.model.fields import Json

Learn = Callable[[Json], None]


def load_snapshot(path: Path, learn: Learn | None = None) -> Ledger:
    ledger = Ledger()
    with collector_paused():
        load_objects(ledger, read_objects(path), learn)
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
