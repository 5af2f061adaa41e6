"""Puts the objects of one kind, from a watch or a file, into the ledger."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, Generic, TypeVar

import structlog

from extender.feed.kinds import GANG_KINDS, KINDS, Kind
from extender.ledger.ledger import Ledger
from extender.model.fields import FieldError, Json, nested, text
from extender.model.meta import Key, parse_identity
from extender.model.node import Node, parse_node
from extender.model.pod import parse_pod, unreadable_pod

K = TypeVar("K")

log = structlog.get_logger()


class KindStore(ABC, Generic[K]):
    """A relist is applied as it arrives, and removals come last.

    So the cache keeps answering meanwhile, and at worst counts a pod that has already gone.
    """

    def __init__(self, ledger: Ledger, kind: Kind) -> None:
        self._ledger = ledger
        self._kind = kind
        self._unlisted: set[K] = set()

    def load(self, obj: Json) -> None:
        """Store an object, or raise FieldError."""
        self._store(obj)

    def put(self, obj: Json) -> None:
        if self._unlisted:
            self._unlisted.discard(self._key(obj))
        try:
            self._store(obj)
        except FieldError as error:
            name, namespace, _ = parse_identity(obj)
            kind = self._kind.name
            log.error("unreadable", kind=kind, namespace=namespace, name=name, why=str(error))
            self._store_unreadable(obj)

    def remove(self, obj: Json) -> None:
        self._drop(self._key(obj))

    def begin_list(self) -> None:
        self._unlisted = set(self._keys())

    def end_list(self) -> None:
        for key in self._unlisted:
            self._drop(key)
        self._unlisted = set()

    def clear(self) -> None:
        self.begin_list()
        self.end_list()

    @abstractmethod
    def _key(self, obj: Json) -> K: ...

    @abstractmethod
    def _keys(self) -> Collection[K]: ...

    @abstractmethod
    def _store(self, obj: Json) -> None: ...

    @abstractmethod
    def _store_unreadable(self, obj: Json) -> None: ...

    @abstractmethod
    def _drop(self, key: K) -> None: ...


class NodeStore(KindStore[str]):
    def _key(self, obj: Json) -> str:
        return parse_identity(obj).name

    def _keys(self) -> Collection[str]:
        return self._ledger.cluster.nodes.names(self._ledger.cluster.nodes.present)

    def _store(self, obj: Json) -> None:
        node = parse_node(obj)
        self._ledger.observe_node(node.name, node)

    def _store_unreadable(self, obj: Json) -> None:
        # Its labels are kept, so that its pods still count in their zone.
        name = self._key(obj)
        node = known.node if (known := self._ledger.cluster.nodes.get(name)) else Node(name)
        self._ledger.observe_node(name, node._replace(unreadable=True))

    def _drop(self, key: str) -> None:
        self._ledger.observe_node(key, None)


class PodStore(KindStore[str]):
    def _key(self, obj: Json) -> str:
        return parse_identity(obj).uid

    def _keys(self) -> Collection[str]:
        return self._ledger.existing_uids()

    def _store(self, obj: Json) -> None:
        self._ledger.observe_pod(parse_pod(obj, self._ledger.cluster.release))

    def _store_unreadable(self, obj: Json) -> None:
        identity = parse_identity(obj)
        if node_name := nested(obj, "spec", text, "nodeName"):
            known = self._ledger.cluster.pods.get(identity.uid)
            pod = known._replace(unreadable=True) if known else unreadable_pod(identity)
            self._ledger.observe_pod(pod.on(node_name))

    def _drop(self, key: str) -> None:
        self._ledger.remove_pod(key)


class RecordStore(KindStore[Key]):
    def _key(self, obj: Json) -> Key:
        return self._kind.key_of(obj)

    def _keys(self) -> Collection[Key]:
        return self._ledger.cluster.tables[self._kind.name].records

    def _store(self, obj: Json) -> None:
        if parse := self._kind.parse:
            self._ledger.observe_record(self._kind.name, self._key(obj), parse(obj))

    def _store_unreadable(self, obj: Json) -> None:
        """The last version that could be read stays."""

    def _drop(self, key: Key) -> None:
        self._ledger.observe_record(self._kind.name, key, None)


def store_for(ledger: Ledger, kind: Kind) -> KindStore[Any]:
    if kind.name == "Node":
        return NodeStore(ledger, kind)
    return PodStore(ledger, kind) if kind.name == "Pod" else RecordStore(ledger, kind)


def stores_for(ledger: Ledger) -> dict[str, KindStore[Any]]:
    """A store for every built-in kind."""
    return {name: store_for(ledger, kind) for name, kind in {**KINDS, **GANG_KINDS}.items()}
