"""Who belongs to which gang."""

from collections.abc import Mapping
from typing import Any

from extender.cache.tables import Table
from extender.model.gang import GROUP_KINDS, GROUP_LABEL, MIN_MEMBERS, WITHIN, Gang, Terms, gang_of
from extender.model.pod import Pod

MAX_DIGITS = 9


class Members:
    """Pods by gang, then by UID. A terminating pod is nobody's member."""

    def __init__(self) -> None:
        self.by_gang: dict[Gang, dict[str, Pod]] = {}
        self._gangs: dict[str, Gang] = {}

    def of(self, gang: Gang) -> Mapping[str, Pod]:
        return self.by_gang.get(gang, {})

    def uids(self) -> set[str]:
        return set(self._gangs)

    def put(self, pod: Pod) -> None:
        gang = None if pod.terminating else gang_of(pod)
        if gang != self._gangs.get(pod.uid):
            self.drop(pod.uid)
        if gang:
            self._gangs[pod.uid] = gang
            self.by_gang.setdefault(gang, {})[pod.uid] = pod

    def drop(self, uid: str) -> None:
        if gang := self._gangs.pop(uid, None):
            del self.by_gang[gang][uid]
            if not self.by_gang[gang]:
                del self.by_gang[gang]


class Gangs:
    def __init__(self, tables: Mapping[str, Table[Any]]) -> None:
        self._tables = tables
        self.has_every_group = True
        """False for a snapshot that may have been saved without PodGroups."""
        self.placed = Members()
        self.succeeded = Members()
        self.pending = Members()
        """Without a node or a scheduling gate. Those with a reservation are in `placed` too."""

    def terms(self, member: Pod, gang: Gang) -> Terms | str:
        """What the gang needs in order to start, or why that cannot be told."""
        terms: Terms | None = Terms(1)
        if gang.kind in GROUP_KINDS:
            terms = self._tables[gang.kind].get(gang.name, gang.namespace)
        if MIN_MEMBERS in member.annotations:
            text = member.annotations[MIN_MEMBERS].strip()
            if not (text.isdecimal() and len(text) <= MAX_DIGITS and int(text)):
                return f"the annotation {MIN_MEMBERS} must be a whole number from 1"
            if gang.kind == "Pod" and int(text) > 1:
                return f"a pod with {MIN_MEMBERS} needs a controller or the label {GROUP_LABEL}"
            terms = Terms(int(text), terms.within if terms else "")
        if not terms:
            return f'{gang.kind} "{gang.name}" not found'
        return terms._replace(within=member.annotations.get(WITHIN, "").strip() or terms.within)

    def started(self, member: Pod, gang: Gang) -> int:
        """How many members already count toward the minimum."""
        placed, succeeded = self.placed.of(gang), self.succeeded.of(gang).values()
        if placed:
            return len(placed) + len(succeeded)
        # An earlier run may have left finished pods under the same group name.
        return sum(
            bool(pod.controller) and pod.controller == member.controller for pod in succeeded
        )
