"""What a rule said about some nodes, and the cache that lets like pods share it."""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field

from extender.cache.equivalence import Journal
from extender.cache.nodeset import NodeSet, without
from extender.cache.numbers import ZERO, NodeNumbers
from extender.cache.pod_counts import PodQuery
from extender.rules.user.faults import Fault, Origin
from extender.rules.user.sight import Source

MAX_ENTRIES = 1024


@dataclass(slots=True)
class Findings:
    """It holds no pod, node or exception, so it keeps nothing alive that has been deleted."""

    nodes: NodeSet = 0
    """The nodes that it holds for. What the other fields say of other nodes means nothing."""
    numbers: NodeNumbers = field(default_factory=lambda: ZERO)
    """Scores, or the numbers of reasons. 0 where the rule failed."""
    faults: dict[Origin, Fault] = field(default_factory=dict)
    queries: set[PodQuery] = field(default_factory=set)
    versions: dict[Source, int] = field(default_factory=dict)
    journal_version: int = 0

    def faults_on(self, nodes: NodeSet) -> dict[Origin, Fault]:
        listed = self.faults.items()
        return {origin: Fault(text, hit) for origin, (text, on) in listed if (hit := on & nodes)}

    def add(self, newer: "Findings") -> None:
        self.faults = self.faults_on(without(self.nodes, newer.nodes))
        for origin, fault in newer.faults.items():
            message, nodes = self.faults.get(origin, fault)
            self.faults[origin] = Fault(message, nodes | fault.nodes)
        self.numbers = self.numbers.replace(newer.nodes, newer.numbers)
        self.nodes |= newer.nodes
        self.queries |= newer.queries
        self.versions |= newer.versions


class FindingsCache:
    """One rule's own, so that it goes when the rule is replaced."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._entries: OrderedDict[Hashable, Findings] = OrderedDict()

    def take(self, key: Hashable) -> Findings:
        """What still holds under that key. It is out of the cache until it is put back."""
        found = self._entries.pop(key, None)
        if found and all(source.version == was for source, was in found.versions.items()):
            found.nodes = self.journal.unchanged_since(found.journal_version, found.nodes)
            return found
        return Findings()

    def put(self, key: Hashable, findings: Findings) -> None:
        findings.journal_version = self.journal.version
        self._entries[key] = findings
        if len(self._entries) > MAX_ENTRIES:
            self._entries.popitem(last=False)
