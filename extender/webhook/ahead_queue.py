"""One scheduler's pending pods, in the order in which it would take them."""

from collections.abc import Hashable
from heapq import heappop, heappush
from itertools import count

from extender.actions.context import Context
from extender.model.gang import gang_of
from extender.model.pod import Pod
from extender.rules.claims import needs_scheduler
from extender.rules.contract import RuleError
from extender.webhook.waiters import Waiters

_Entry = tuple[int, float, int, str]
"""Minus the priority, the time of creation, the order of arrival, and the UID."""


def may_go_ahead(pod: Pod, context: Context) -> bool:
    """Whether our rules alone can tell where the pod may go."""
    has_unchecked_volumes = pod.volumes.claims and not context.checks_volumes
    return not has_unchecked_volumes and not needs_scheduler(pod, context.cluster)


class AheadQueue:
    def __init__(self, context: Context, waiters: Waiters) -> None:
        self._context = context
        self._ledger = context.ledger
        self._waiters = waiters
        self._arrival = count()
        self._heap: list[_Entry] = []
        self._queued: set[str] = set()
        self._left_to_scheduler: list[_Entry] = []
        self._retried_at_opening = -1
        self._caller: Pod | None = None
        # By identity, which replicas share. Each pod is kept so that its parts stay alive.
        self._refused_shapes: dict[Hashable, Pod] = {}

    def begin(self, caller: Pod, *, retry_refused: bool) -> None:
        self._caller = caller
        self._refused_shapes = {}
        self._take_arrivals()
        # Pods that were refused keep their place, so they get any new room before newcomers do.
        if (self._heap or retry_refused) and self._retried_at_opening != self._ledger.openings:
            self._retried_at_opening = self._ledger.openings
            for uid, waiter in self._waiters.by_uid.items():
                pod = self._ledger.pending.get(uid)
                if pod and waiter.open and pod.spec.scheduler_name == caller.spec.scheduler_name:
                    self._push(pod)

    def pop(self) -> Pod | None:
        """The next pod to place, or None if there is none or it must wait for the scheduler."""
        self._take_arrivals()
        while self._heap and not self._is_outranked(self._heap[0]):
            entry = heappop(self._heap)
            self._queued.discard(entry[-1])
            pod = self._waiting_pod(entry[-1])
            if not pod or _shape(pod) in self._refused_shapes:
                continue
            if may_go_ahead(pod, self._context):
                return pod
            if self._is_untried(pod) or self._could_be_retried(pod):
                heappush(self._left_to_scheduler, entry)
        return None

    def skip_those_like(self, pod: Pod) -> None:
        """Until the next call. The scheduler still brings each of them."""
        self._refused_shapes[_shape(pod)] = pod

    def _take_arrivals(self) -> None:
        for pod in (
            self._ledger.take_arrivals(self._caller.spec.scheduler_name) if self._caller else ()
        ):
            self._push(pod)

    def _push(self, pod: Pod) -> None:
        if pod.uid not in self._queued and self._waiting_pod(pod.uid):
            self._queued.add(pod.uid)
            heappush(self._heap, (-pod.priority, pod.created, next(self._arrival), pod.uid))

    def _waiting_pod(self, uid: str) -> Pod | None:
        pod = self._ledger.pending.get(uid)
        if not pod or pod.terminating or pod.spec.gated or uid in self._ledger.cluster.pods:
            return None
        is_caller = self._caller and self._caller.uid == uid
        return None if is_caller or self._ledger.nominations.is_victim(uid) else pod

    def _is_outranked(self, entry: _Entry) -> bool:
        """No pod goes ahead of one of higher priority that only the scheduler can place."""
        left = self._left_to_scheduler
        while left and left[0][0] < entry[0]:
            pod = self._waiting_pod(left[0][-1])
            if pod and (self._is_untried(pod) or self._could_be_retried(pod)):
                return True
            heappop(left)
        return False

    def _is_untried(self, pod: Pod) -> bool:
        return not pod.marked_unschedulable and pod.uid not in self._waiters.by_uid

    def _could_be_retried(self, pod: Pod) -> bool:
        if not self._waiters.is_open(pod.uid) or gang_of(pod):
            return False
        try:
            return self._context.engine.fits(pod, self._waiters.nodes_for(pod.uid))
        except RuleError:
            return False


def _shape(pod: Pod) -> Hashable:
    return gang_of(pod) or (id(pod.spec), id(pod.labels), id(pod.annotations), pod.volumes)
