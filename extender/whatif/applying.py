"""Does with manifests what `kubectl apply` would, up to where controllers take over."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from extender.documents.errors import InputError
from extender.documents.reading import Located, is_built_in
from extender.engine.policy import Policy
from extender.feed.kinds import GANG_KINDS, KINDS, name_of_kind
from extender.feed.watched_kinds import watched_store
from extender.ledger.ledger import Ledger
from extender.model.fields import FieldError, Json, section
from extender.model.frozen import EMPTY, FrozenMap
from extender.model.groups import parse_namespace_labels
from extender.model.meta import parse_identity, parse_meta
from extender.model.node import parse_node
from extender.model.pod import Pod
from extender.model.storage import parse_claim, parse_volume
from extender.rules.user.watched import Watch
from extender.whatif import blind_spots, workloads
from extender.whatif.answer import Caveat, Undermines
from extender.whatif.inventory import Inventory
from extender.whatif.live_workloads import LiveWorkload
from extender.whatif.provisioning import create_claims
from extender.whatif.rollouts import nodes_wanting
from extender.whatif.workload import MAX_PODS, REVISION_HASH, TEMPLATE_HASH, Workload, owner_title
from extender.whatif.workloads import Expansion

_NAMESPACE_LABEL = "kubernetes.io/metadata.name"
_STORED_AS_WRITTEN = (
    "Service",
    "StorageClass",
    "CSIDriver",
    "CSINode",
    "CSIStorageCapacity",
    "DeviceClass",
)
_CRON_JOBS_RUN = re.compile(r"Job (.+)-[0-9]{8}")  # It ends in the minutes since 1970.


class Applied(NamedTuple):
    workloads: list[Workload]
    new_nodes: list[str]
    caveats: list[Caveat]


def apply_manifests(
    objects: Sequence[Located],
    ledger: Ledger,
    policy: Policy,
    inventory: Inventory,
    podless: Collection[str] = (),
) -> Applied:
    """Store all but the workloads' pods. The order of the objects does not matter.

    `podless` are custom kinds that the user knows to make no pods.
    """
    for watch in policy.watches:
        _store_watched(watch, objects, ledger)
    podless = [*podless, *(watch.kind for watch in policy.watches)]
    applier = _Applier(ledger, policy, inventory)
    built_in = [o for o in objects if is_built_in(o.data) or name_of_kind(o.data) in GANG_KINDS]
    for step in (applier.store, applier.create_claim):
        for located in built_in:
            with located.blamed():
                step(located.data)
    blind_spots.infer_plugins(inventory.admission, ledger.cluster)
    found = _expand_all([one for one in built_in if one.data["kind"] in workloads.KINDS], applier)
    caveats = [*applier.caveats, *blind_spots.of_kinds(objects, podless)]
    return Applied(found, applier.new_nodes, caveats)


def daemon_templates(inventory: Inventory) -> dict[str, Pod]:
    """By title, a pod of each DaemonSet whose template is known. It is tied to no node yet."""
    found = {}
    for (namespace, name), obj in inventory.workloads["DaemonSet"].items():
        metadata = {"name": name, "namespace": namespace}
        try:
            if live := LiveWorkload.of(obj, ""):
                manifest = {"kind": "DaemonSet", "metadata": metadata, "spec": live.spec}
                workload = Expansion(manifest, inventory.admission).workload
                found[workload.title] = workload.replica(0).pod
        except FieldError:
            continue  # The API server would refuse its pods too.
    return found


def _store_watched(watch: Watch, objects: Sequence[Located], ledger: Ledger) -> None:
    store = watched_store(ledger, watch)
    for located in objects:
        if (located.data.get("apiVersion"), located.data["kind"]) == (
            watch.api_version,
            watch.kind,
        ):
            with located.blamed():
                store.load(located.data)


def _expand_all(objects: Sequence[Located], applier: "_Applier") -> list[Workload]:
    found: dict[str, Workload] = {}
    uids = set()
    for located in objects:
        with located.blamed():
            uids.add(parse_meta(located.data).uid)
    for located in objects:
        with located.blamed():
            # `kubectl get all` lists a Deployment, and its ReplicaSets and pods as well.
            owner = parse_meta(located.data).controller
            if not owner or owner.uid not in uids:
                workload = applier.expand(located.data)
                if found.setdefault(workload.title, workload) is not workload:
                    raise FieldError(f"{workload.title} is defined twice", "metadata", "name")
    if sum(workload.replicas for workload in found.values()) > MAX_PODS:
        raise InputError(f"these files make more than {MAX_PODS:,} pods")
    return list(found.values())


class _Applier:
    def __init__(self, ledger: Ledger, policy: Policy, inventory: Inventory) -> None:
        self._cluster = ledger.cluster
        self._reads_namespaces = any("Namespace" in rule.kinds for rule in policy.user_rules)
        self._inventory = inventory
        self.new_nodes: list[str] = []
        self.caveats: list[Caveat] = []
        self._pods: defaultdict[str, list[Pod]] = defaultdict(list)
        """By the title of any workload that could stand for them."""
        for pod in (*ledger.cluster.pods.values(), *ledger.pending.values()):
            for title in () if pod.terminating else _titles(pod):
                self._pods[title].append(pod)

    def store(self, obj: Json) -> None:
        cluster, kind = self._cluster, obj["kind"]
        if kind not in workloads.KINDS:
            self._inventory.learn(obj)
        if kind == "Node":
            self._store_node(obj)
        elif kind == "PersistentVolume":
            volume = parse_volume(obj)
            if not cluster.volumes.get(volume.name):  # One that exists may have been claimed since.
                volume = volume._replace(available=not volume.claim)
                cluster.set_record(kind, ("", volume.name), volume)
        elif kind == "Namespace":
            self._label_namespace(parse_identity(obj).name, parse_namespace_labels(obj))
        elif kind in _STORED_AS_WRITTEN or name_of_kind(obj) in GANG_KINDS:
            self._store_record(obj)

    def create_claim(self, obj: Json) -> None:
        if obj["kind"] == "PersistentVolumeClaim":
            self._inventory.admission.admit_claim(obj, parse_identity(obj).namespace)
            create_claims(self._cluster, [parse_claim(obj)._replace(bound=False)])

    def expand(self, obj: Json) -> Workload:
        name, namespace, _ = parse_identity(obj)
        title = f"{obj['kind']} {namespace}/{name}"
        pods = self._pods.get(title, [])
        live = self._inventory.workload(obj["kind"], (namespace, name))
        written = section(obj, "spec")
        is_unchanged = live and live.is_unchanged_by(written)
        if live:
            metadata = obj["metadata"] | {"uid": live.uid}
            obj = obj | {"metadata": metadata, "spec": live.merged(written)}
        expansion = Expansion(obj, self._inventory.admission)
        if live:
            current = [pod for pod in pods if is_unchanged and _is_of(live.revision, pod)]
        else:
            new = expansion.workload.replica(0).pod
            current = [pod for pod in pods if _looks_like(new, pod)]
        if current:
            expansion = Expansion(obj, self._inventory.admission, sibling=current[0])
        workload = _with_pods(expansion.workload, pods, current)
        if live and is_unchanged and workload.kind == "Job":
            workload = workload._replace(replicas=live.pods_to_run(workload.replicas))
        workload = workload._replace(replicas=self._replicas(workload, obj, live))
        self._store_controllers(expansion, workload)
        if self._reads_namespaces and self._cluster.namespaces.get(namespace) is None:
            text = f"A rule reads the labels of namespace {namespace}, which does not exist."
            self.caveats.append(Caveat(f"{text} Add it to the manifests.", Undermines.EITHER))
        self._label_namespace(namespace, EMPTY)
        found = blind_spots.of_workload(
            workload, bool(live), self._inventory.admission, self._cluster
        )
        self.caveats += (caveat.about(title) for caveat in found)
        return workload

    def _replicas(self, workload: Workload, obj: Json, live: LiveWorkload | None) -> int:
        replicas, spec = workload.replicas, section(obj, "spec")
        existing = len(workload.current) + len(workload.outdated)
        is_scaled = workload.kind not in ("Pod", "Job", "CronJob")
        if is_scaled and existing and not live and spec.get("replicas") is None:
            replicas = existing
        if replicas and (bounds := self._inventory.autoscaled.get(workload.title)):
            replicas = max(bounds[0], min(replicas, bounds[1]))
            text = (
                f"It counts with {replicas:,} replicas. Its autoscaler may go up to {bounds[1]:,}."
            )
            self.caveats.append(Caveat(text).about(workload.title))
        return replicas

    def _store_controllers(self, expansion: Expansion, workload: Workload) -> None:
        replicas = workload.replicas
        if workload.kind == "DaemonSet":
            replicas = nodes_wanting(workload.replica(0).pod, self._cluster).bit_count()
        for controller in expansion.controllers(replicas):
            if controller["kind"] in KINDS:
                self._store_record(controller)

    def _store_record(self, obj: Json) -> None:
        kind = {**KINDS, **GANG_KINDS}[name_of_kind(obj)]
        self._cluster.set_record(kind.name, kind.key_of(obj), kind.parse and kind.parse(obj))

    def _store_node(self, obj: Json) -> None:
        node = parse_node(obj)
        if known := self._cluster.nodes.get(node.name):  # Applying leaves a node's status alone.
            spec, old = section(obj, "spec"), known.node
            node = old._replace(
                labels=FrozenMap(old.labels | node.labels),
                annotations=FrozenMap(old.annotations | node.annotations),
                taints=(node if "taints" in spec else old).taints,
                unschedulable=(node if "unschedulable" in spec else old).unschedulable,
            )
        else:
            self.new_nodes.append(node.name)
        self._cluster.set_node(node.name, node)

    def _label_namespace(self, name: str, labels: FrozenMap[str]) -> None:
        merged = {**(self._cluster.namespaces.get(name) or {}), **labels, _NAMESPACE_LABEL: name}
        self._cluster.set_record("Namespace", ("", name), FrozenMap(merged))


def _titles(pod: Pod) -> Iterator[str]:
    yield f"Pod {pod.full_name}"
    if pod.controller:
        yield (title := owner_title(pod))
        if title.startswith("Deployment"):
            yield f"ReplicaSet {pod.namespace}/{pod.controller.name}"
        elif run := _CRON_JOBS_RUN.fullmatch(title):
            yield f"CronJob {run[1]}"


def _with_pods(workload: Workload, pods: Sequence[Pod], current: Sequence[Pod]) -> Workload:
    uids = {pod.uid for pod in (current if workload.update else pods)}
    return workload._replace(
        current=tuple(pod for pod in pods if pod.uid in uids),
        outdated=tuple(pod for pod in pods if pod.uid not in uids),
    )


def _is_of(revision: str, pod: Pod) -> bool:
    return not revision or revision in map(pod.labels.get, (TEMPLATE_HASH, REVISION_HASH))


def _looks_like(new: Pod, pod: Pod) -> bool:
    """Whether a pod could have come from the same template, judged by what the rules read."""

    def wishes(one: Pod) -> object:
        spec, affinity = one.spec, one.spec.affinity
        is_daemon = one.controller and one.controller.kind == "DaemonSet"
        # Selectors are left out, because matchLabelKeys writes a revision's hash into them.
        return (
            (spec.demand, spec.priority, spec.images, spec.host_ports, spec.node_selector),
            None if is_daemon else affinity.required_nodes,
            [term.topology_key for term in affinity.required_pods],
            [term.topology_key for term in affinity.forbidden_pods],
            [spread._replace(selector=()) for spread in spec.spreads],
            {
                toleration
                for toleration in spec.tolerations
                if "kubernetes.io/" not in toleration.key
            },
            len(one.volumes.claims),
        )

    return wishes(new) == wishes(pod) and new.node_name in ("", pod.node_name)
