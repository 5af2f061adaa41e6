"""Kubernetes objects as plain JSON, valid for a real API server, and clusters made of them."""

import orjson

from extender.engine.decision import Placement
from extender.engine.pipeline import Engine
from extender.engine.policy import build_policy
from extender.engine.registry import Registry
from extender.engine.spec import PolicySpec, RuleChoice
from extender.feed.kinds import GANG_KINDS, KINDS, name_of_kind
from extender.feed.stores import stores_for
from extender.kube.pruning import decoder
from extender.ledger.ledger import Ledger
from extender.ledger.reservations import Stage
from extender.model.frozen import EMPTY
from extender.model.pod import parse_pod

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def thing(api_version, kind, name, *, meta=None, **fields):
    metadata = {"name": name, **(meta or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def node(name, cpu="4", memory="16Gi", *, zone=None, labels=None, extra=None, status=None, **spec):
    """`extra` adds to the allocatable resources."""
    resources = {"cpu": str(cpu), "memory": memory, "pods": "110", **(extra or {})}
    labels = {HOSTNAME: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    status = {
        "capacity": resources,
        "allocatable": resources,
        "conditions": [{"type": "Ready", "status": "True"}],
        **(status or {}),
    }
    return thing("v1", "Node", name, meta={"labels": labels}, spec=spec, status=status)


def container(name="main", requests=None, **fields):
    # The API server wants a limit, equal to the request, on what cannot be overcommitted.
    limits = {k: v for k, v in (requests or {}).items() if "/" in k or k.startswith("hugepages")}
    resources = {"requests": requests or {}, "limits": limits}
    return {"name": name, "image": "app:1", "resources": resources, **fields}


def pod(
    name,
    cpu=None,
    memory=None,
    *,
    on=None,
    namespace="default",
    labels=None,
    extra=None,
    meta=None,
    status=None,
    **spec,
):
    """Without a UID, its UID in our cache is NAMESPACE/NAME."""
    wanted = {"cpu": cpu, "memory": memory, **(extra or {})}
    requests = {resource: str(amount) for resource, amount in wanted.items() if amount is not None}
    spec = {"containers": [container(requests=requests)], "terminationGracePeriodSeconds": 0} | spec
    meta = {"namespace": namespace, "labels": labels or {}, **(meta or {})}
    made = thing("v1", "Pod", name, meta=meta, spec=spec | ({"nodeName": on} if on else {}))
    return made | ({"status": status} if status else {})


def term(labels, key=HOSTNAME, **fields):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key, **fields}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def away_from(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def rather(side, weight, pod_term):
    """`side` is podAffinity or podAntiAffinity."""
    return {side: {PREFERRED: [{"weight": weight, "podAffinityTerm": pod_term}]}}


def spread(labels, key=ZONE, max_skew=1, when="DoNotSchedule", **fields):
    return term(labels, key, maxSkew=max_skew, whenUnsatisfiable=when, **fields)


def mounts(*claim_names):
    return [
        {"name": f"v{number}", "persistentVolumeClaim": {"claimName": name}}
        for number, name in enumerate(claim_names)
    ]


def claim(name, volume=None, *, size="1Gi", storage_class="", modes=("ReadWriteOnce",), **spec):
    """Bound if it has a volume."""
    spec |= {
        "accessModes": list(modes),
        "storageClassName": storage_class,
        "resources": {"requests": {"storage": size}},
    }
    meta = {"namespace": "default", "annotations": {}}
    if volume:
        spec["volumeName"] = volume
        meta["annotations"]["pv.kubernetes.io/bind-completed"] = "yes"
    return thing("v1", "PersistentVolumeClaim", name, meta=meta, spec=spec)


def volume(name, *, size="1Gi", storage_class="", on=None, labels=None, source=None, **spec):
    """A CSI volume of the driver csi.test, unless `source` says otherwise."""
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": storage_class,
        "capacity": {"storage": size},
        **(source or {"csi": {"driver": "csi.test", "volumeHandle": name}}),
        **spec,
    }
    if on:
        here = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [on]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [here]}}
    meta, status = {"labels": labels or {}}, {"phase": "Available"}
    return thing("v1", "PersistentVolume", name, meta=meta, spec=spec, status=status)


def storage_class(name, provisioner="kubernetes.io/no-provisioner", **fields):
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"} | fields
    return thing("storage.k8s.io/v1", "StorageClass", name, **fields)


def service(name, selector):
    spec = {"selector": selector, "clusterIP": "None", "ports": [{"port": 80}]}
    return thing("v1", "Service", name, meta={"namespace": "default"}, spec=spec)


def budget(name, labels, allowed=0):
    return thing(
        "policy/v1",
        "PodDisruptionBudget",
        name,
        meta={"namespace": "default"},
        spec={"selector": {"matchLabels": labels}, "minAvailable": 1},
        status={"disruptionsAllowed": allowed},
    )


def priority_class(value, **fields):
    """Named p<value>."""
    return thing("scheduling.k8s.io/v1", "PriorityClass", f"p{value}", value=value, **fields)


_DECODERS = {name: decoder(kind.fields) for name, kind in {**KINDS, **GANG_KINDS}.items()}


def ledger_of(*objects):
    """Each is pruned as a watch prunes it, so a rule's tests fail if KINDS lacks its field."""
    ledger = Ledger()
    stores = stores_for(ledger)
    for obj in objects:
        stores[name_of_kind(obj)].load(_DECODERS[name_of_kind(obj)](orjson.dumps(obj)))
    return ledger


def policy_of(predicates=None, priorities=None, registry=None, **options):
    """Rules are names or RuleChoices. None means the defaults."""

    def choices(rules):
        if rules is None:
            return None
        return tuple(RuleChoice(rule) if isinstance(rule, str) else rule for rule in rules)

    spec = PolicySpec(choices(predicates), choices(priorities), **options)
    return build_policy(spec, registry or Registry())


def engine_of(*objects, **policy):
    return Engine(ledger_of(*objects).cluster, policy_of(**policy))


def verdicts(engine, raw_pod):
    """Each node's reasons, or None where the pod fits."""
    nodes = engine.cluster.nodes
    verdict = engine.filter(parse_pod(raw_pod), nodes.present)
    found = dict.fromkeys(nodes.names(verdict.feasible))
    for message, members in verdict.by_message().items():
        found |= dict.fromkeys(nodes.names(members), message)
    return found


def totals(engine, raw_pod):
    """Each node's total score, as if all fitted."""
    nodes = engine.cluster.nodes
    scores = engine.totals(parse_pod(raw_pod), nodes.present)
    return {state.name: scores.at(state.index) for state in nodes.states(nodes.present)}


def place(engine, pod, nodes=None):
    """Decide, and put the pod on its node. Gives the node's name, or None if none fits."""
    decision = engine.decide(pod, engine.cluster.nodes.present if nodes is None else nodes)
    if not isinstance(decision, Placement):
        return None
    engine.cluster.set_pod(pod.uid, decision.placed)
    engine.committed(decision.placed)
    return decision.node


def reserve(ledger, raw_pod, node, annotations=EMPTY):
    """Hold room at time 0, in place of any that the pod held."""
    pod = parse_pod(raw_pod)
    ledger.release(pod.uid)
    return ledger.commit([Placement(pod, node, annotations)], Stage.HELD, 0)[0]
