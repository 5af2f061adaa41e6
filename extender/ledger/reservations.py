"""The stages of a reservation: room that is held for a pod until the watch shows it bound."""

from dataclasses import dataclass
from enum import Enum, auto

from extender.cache.cluster import Cluster
from extender.engine.decision import Placement
from extender.model.pod import Pod
from extender.model.storage import Claim
from extender.rules.claims import claims_of, needs_devices


class Stage(Enum):
    AWAITED = auto()
    """Placed before the scheduler asked. We bind the pod, or the scheduler brings it."""
    HELD = auto()
    """The scheduler was given the node, and its bind is due."""
    PROVISIONING = auto()
    """As HELD, but the scheduler first waits for a volume or a device."""
    WRITING = auto()
    WRITTEN = auto()
    IN_DOUBT = auto()
    """The Binding was sent, and we cannot tell whether it took effect."""


NEXT_STAGES = {
    Stage.AWAITED: {Stage.HELD, Stage.PROVISIONING, Stage.WRITING},
    Stage.HELD: {Stage.WRITING},
    Stage.PROVISIONING: {Stage.WRITING},
    # Only a gang's member goes back to AWAITED. Any other pod's room is released.
    Stage.WRITING: {Stage.WRITTEN, Stage.IN_DOUBT, Stage.AWAITED},
    Stage.IN_DOUBT: {Stage.WRITTEN, Stage.AWAITED},
    Stage.WRITTEN: {Stage.WRITTEN},
}

# All in seconds.
WRITE_TIMEOUT = 10.0
# When a stage's time is up its room is released. Once pinned, the pod is read instead.
LIFETIMES = {
    Stage.AWAITED: 120.0,
    Stage.HELD: 30.0,
    Stage.PROVISIONING: 30.0,  # Counted from the last sign that provisioning is under way.
    Stage.WRITING: float("inf"),
    Stage.WRITTEN: 30.0,
    Stage.IN_DOUBT: WRITE_TIMEOUT + 2.0,  # By then the API server has abandoned the write too.
}
LONGEST_PROVISIONING = 600.0  # The scheduler's own limit.
READ_AGAIN = 2.0


@dataclass(slots=True, eq=False)
class Reservation:
    """Only the Ledger changes it."""

    placement: Placement
    stage: Stage
    since: float
    deadline: float
    checked_at: int
    """The ledger's count of disturbances when the rules were last checked."""
    in_gang: bool = False
    node_disturbed: bool = False
    """Someone else has changed the node or its pods since then."""
    volumes_were_tied: bool = False
    failed_writes: int = 0

    @property
    def pod(self) -> Pod:
        return self.placement.pod

    @property
    def node(self) -> str:
        return self.placement.node

    @property
    def pinned(self) -> bool:
        """A Binding may have been written, so time alone must not free the room."""
        return self.stage in (Stage.WRITING, Stage.WRITTEN, Stage.IN_DOUBT)


def follow_provisioning(reservation: Reservation, cluster: Cluster, now: float) -> None:
    """Move the deadline by what the pod and its claims show. The scheduler tells us nothing."""
    pod, node = reservation.pod, reservation.node
    if unbound := [claim for claim in claims_of(pod, cluster) if not claim.bound]:
        is_under_way = all(_is_tied(claim, node, cluster) for claim in unbound)
        if reservation.volumes_were_tied and not is_under_way:  # The provisioner has given up.
            reservation.deadline = now
        reservation.volumes_were_tied = is_under_way
    elif not needs_devices(pod, cluster):
        is_under_way = False
    else:
        # The attempt goes on until the scheduler reports a failure. A pod that carries
        # an earlier attempt's failure is nominated to its node for as long as it waits.
        is_under_way = not pod.marked_unschedulable or pod.nominated_node == node
    if is_under_way:
        last_sign = min(now, reservation.since + LONGEST_PROVISIONING)
        reservation.deadline = last_sign + LIFETIMES[Stage.PROVISIONING]


def _is_tied(claim: Claim, node: str, cluster: Cluster) -> bool:
    return claim.selected_node == node or bool(cluster.volumes.group(claim.key))
