"""A pod, reduced to what scheduling reads."""

import marshal
import sys
from typing import NamedTuple

from extender.model.affinity import NO_AFFINITY, Affinity, Spread, parse_affinity, parse_spread
from extender.model.containers import HostPort, parse_container, parse_resources
from extender.model.demand import ContainerDemand, ContainerResources, Demand, work_out_demand
from extender.model.features import required_features
from extender.model.fields import Json, each, integer, nested, text, text_map, timestamp
from extender.model.frozen import EMPTY, FrozenMap, interner
from extender.model.meta import Identity, Meta, Owner, parse_meta
from extender.model.quantity import amounts
from extender.model.receipt import as_given
from extender.model.releases import DEFAULT_RELEASE, Release
from extender.model.resizes import NO_RESIZE, Resize, parse_resize
from extender.model.taints import Toleration, parse_toleration
from extender.model.volumes import NO_VOLUMES, Volumes, parse_volumes

PREEMPTION_REASON = "PreemptionByScheduler"
NOT_STARTED = float("inf")
MAX_PRIORITY = 2**31 - 1

_FAILED_ATTEMPTS = frozenset(
    ("PodScheduled", "False", reason) for reason in ("Unschedulable", "SchedulerError")
)
_NO_DEMAND = work_out_demand((), ContainerResources((), ()), ())


class PodSpec(NamedTuple):
    """The part that replicas have in common, and share in memory."""

    demand: Demand = _NO_DEMAND
    priority: int = 0
    may_preempt: bool = True
    node_selector: FrozenMap[str] = EMPTY
    affinity: Affinity = NO_AFFINITY
    spreads: tuple[Spread, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    images: tuple[str, ...] = ()
    claims_devices: bool = False
    gates: tuple[str, ...] = ()
    scheduler_name: str = "default-scheduler"
    service_account: str = "default"
    scheduling_group: str = ""
    """The name of the Kubernetes PodGroup that it belongs to."""
    required_features: frozenset[str] = frozenset()
    """What a node must list in its status.declaredFeatures."""

    @property
    def gated(self) -> bool:
        return bool(self.gates)


class Pod(NamedTuple):
    name: str
    namespace: str
    uid: str
    labels: FrozenMap[str] = EMPTY
    annotations: FrozenMap[str] = EMPTY
    controller: Owner | None = None
    terminating: bool = False
    spec: PodSpec = PodSpec()
    volumes: Volumes = NO_VOLUMES
    node_name: str = ""
    nominated_node: str = ""
    started: float = NOT_STARTED
    finished: bool = False
    succeeded: bool = False
    preempted: bool = False
    """A scheduler has marked it as a victim."""
    marked_unschedulable: bool = False
    """A scheduler has tried it, failed, and said so in its PodScheduled condition."""
    created: float = 0.0
    unreadable: bool = False

    @property
    def priority(self) -> int:
        return self.spec.priority

    @property
    def requests(self) -> FrozenMap[int]:
        """Millicores for cpu, bytes for memory and storage, whole units for the rest."""
        return self.spec.demand.requests

    @property
    def containers(self) -> tuple[ContainerDemand, ...]:
        return self.spec.demand.containers

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    def asks_the_same_as(self, other: "Pod") -> bool:
        return (self.spec, self.labels, self.volumes) == (other.spec, other.labels, other.volumes)

    def on(self, node_name: str, annotations: FrozenMap[str] = EMPTY) -> "Pod":
        """The pod as it will be once it is bound to that node, with those annotations."""
        merged = FrozenMap(self.annotations | annotations) if annotations else self.annotations
        return self._replace(node_name=node_name, annotations=merged)


class _Status(NamedTuple):
    resize: Resize
    nominated_node: str
    started: float
    finished: bool
    succeeded: bool
    preempted: bool
    marked_unschedulable: bool


_shared_spec = interner()

# Replicas ask for the same, and telling that they do costs a fraction of reading it again.
_MAX_KNOWN_SPECS = 256
_known_specs: dict[bytes, PodSpec] = {}
# Fields of a spec or a container that `_spec` does not read, and that are large or vary by replica.
_NOT_IN_SPEC = ("nodeName", "hostname", "volumes", "volumeMounts", "env")


def parse_pod(raw: Json, release: Release = DEFAULT_RELEASE) -> Pod:
    meta = parse_meta(raw)
    node_name = sys.intern(nested(raw, "spec", text, "nodeName"))
    if node_name and meta.annotations:
        meta = meta._replace(annotations=as_given(meta.uid, meta.annotations))
    status = nested(raw, "status", _status, release)
    spec = nested(raw, "spec", _known_spec, meta, status.resize if node_name else NO_RESIZE)
    volumes = nested(raw, "spec", parse_volumes, meta.name)
    created = nested(raw, "metadata", timestamp, "creationTimestamp") or 0.0
    return Pod(*meta, spec, volumes, node_name, *status[1:], created)


def unreadable_pod(identity: Identity) -> Pod:
    """Stand in for a pod whose needs are unknown. It closes its node and is never a victim."""
    spec = PodSpec(priority=MAX_PRIORITY)
    return Pod(*identity, spec=spec, unreadable=True)


def _known_spec(raw: Json, meta: Meta, resize: Resize) -> PodSpec:
    features = required_features(raw)  # Reads the mounts, which the fingerprint leaves out.
    fingerprint = marshal.dumps(
        (
            _trimmed(raw) | {k: each(raw, k, _trimmed) for k in ("containers", "initContainers")},
            meta.namespace,
            tuple(meta.labels.items()) if "topologySpreadConstraints" in raw else (),
            *resize,
            sorted(features),
        ),
        2,  # Later formats depend on which objects happen to be shared.
    )
    spec = _known_specs.get(fingerprint)
    if spec is None:
        if len(_known_specs) >= _MAX_KNOWN_SPECS:
            _known_specs.clear()
        spec = _known_specs[fingerprint] = _shared_spec(_spec(raw, meta, resize, features))
    return spec


def _trimmed(raw: Json) -> Json:
    kept = dict(raw)
    for key in _NOT_IN_SPEC:
        kept.pop(key, None)
    return kept


def _spec(raw: Json, meta: Meta, resize: Resize, features: frozenset[str]) -> PodSpec:
    containers = each(raw, "containers", parse_container, False)
    everything = each(raw, "initContainers", parse_container, True) + containers
    pod_level = nested(raw, "resources", parse_resources)
    return PodSpec(
        demand=work_out_demand(
            tuple([container.resources for container in everything]),
            pod_level._replace(requests=resize.pod_level(pod_level.requests)),
            amounts(raw, "overhead"),
            resize.layouts(everything),
        ),
        priority=integer(raw, "priority"),
        may_preempt=text(raw, "preemptionPolicy") != "Never",
        node_selector=text_map(raw, "nodeSelector"),
        affinity=nested(raw, "affinity", parse_affinity, meta.namespace),
        spreads=each(raw, "topologySpreadConstraints", parse_spread, meta.labels),
        tolerations=each(raw, "tolerations", parse_toleration),
        host_ports=tuple([port for container in everything for port in container.host_ports]),
        images=tuple([container.image for container in everything]),
        claims_devices=bool(each(raw, "resourceClaims", text, "name")),
        gates=each(raw, "schedulingGates", text, "name"),
        scheduler_name=text(raw, "schedulerName") or "default-scheduler",
        service_account=text(raw, "serviceAccountName") or "default",
        scheduling_group=nested(raw, "schedulingGroup", text, "podGroupName"),
        required_features=features,
    )


def _status(raw: Json, release: Release) -> _Status:
    conditions = each(raw, "conditions", _notable_condition)
    started = timestamp(raw, "startTime")
    return _Status(
        resize=parse_resize(
            raw,
            infeasible=("PodResizePending", "True", "Infeasible") in conditions,
            by_totals=release.resizes_by_pod_totals,
        ),
        nominated_node=text(raw, "nominatedNodeName"),
        started=NOT_STARTED if started is None else started,
        finished=text(raw, "phase") in ("Succeeded", "Failed"),
        succeeded=text(raw, "phase") == "Succeeded",
        preempted=("DisruptionTarget", "True", PREEMPTION_REASON) in conditions,
        marked_unschedulable=not _FAILED_ATTEMPTS.isdisjoint(conditions),
    )


def _notable_condition(raw: Json) -> tuple[str, str, str] | None:
    """A condition's type, status and reason. Routine ones give no reason."""
    if "reason" in raw:
        return text(raw, "type"), text(raw, "status"), text(raw, "reason")
    return None
