"""One run of a user's rule: the cluster that it looks at, and a record of what it has read."""

from collections.abc import Hashable
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

from extender.cache.cluster import Cluster
from extender.cache.pod_counts import PodQuery
from extender.cache.tables import Table
from extender.model.meta import Key

# Beyond this many sources, checking each record would cost more than a needless rerun saves.
MAX_SOURCES = 32


class Source(Hashable, Protocol):
    @property
    def version(self) -> int:
        """Differs after every change."""


class _Record(NamedTuple):
    table: Table[Any]
    key: Key

    @property
    def version(self) -> int:
        return self.table.version_of(self.key)


class Sight:
    """`kinds` are the ones that are watched for the rule. The others' tables may be empty."""

    __slots__ = ("_kinds", "_records", "cluster", "queries", "versions")

    def __init__(self, cluster: Cluster, kinds: frozenset[str]) -> None:
        self.cluster = cluster
        self.versions: dict[Source, int] = {}
        """What the answers rest on, besides the pod and the node that were judged."""
        self.queries: set[PodQuery] = set()
        """Together they select every pod that the rule has seen through `cluster`."""
        self._kinds = kinds
        self._records: dict[tuple[str, str, str], Any] = {}

    def rests_on(self, source: Source) -> None:
        self.versions[source] = source.version

    def table(self, kind: str) -> Table[Any]:
        self.rests_on(table := self._watched(kind))
        return table

    def record(self, kind: str, namespace: str, name: str) -> Any:
        try:
            return self._records[kind, namespace, name]
        except KeyError:
            table = self._watched(kind)
        is_few = len(self.versions) < MAX_SOURCES
        self.rests_on(_Record(table, (namespace, name)) if is_few else table)
        found = self._records[kind, namespace, name] = table.get(name, namespace)
        return found

    def _watched(self, kind: str) -> Table[Any]:
        if kind not in self._kinds:
            raise LookupError(
                f"{kind} is not watched, as the rule's code does not show that it is needed;"
                " write pod.owner, pod.namespace_labels or the watch's name plainly"
            )
        return self.cluster.tables[kind]


RUNNING: ContextVar[Sight] = ContextVar("running")
"""Set while a rule runs, for what it reaches without an argument: watches and outside data."""


def current_sight() -> Sight:
    try:
        return RUNNING.get()
    except LookupError:
        raise LookupError("the cluster can be read only while a rule is being run") from None
