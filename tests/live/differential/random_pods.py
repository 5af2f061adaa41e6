"""Random pods that mix every kind of constraint."""

from tests import builders as b
from tests.live.differential.dice import (
    EFFECTS,
    IMAGES,
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
    TOPOLOGY_KEYS,
)

CONTROLLERS = {"ReplicaSet": "apps/v1", "StatefulSet": "apps/v1", "ReplicationController": "v1"}
_AMOUNTS = {
    "cpu": (0.7, ["0", "1m", "100m", "250m", "0.3335", "500m", "1", "1500m"]),
    "memory": (0.7, ["0", "1500m", "64Mi", "3e8", "500M", "1Gi", "2.5Gi"]),
    "ephemeral-storage": (0.1, ["0", "1Gi", "8G"]),
    "example.com/gpu": (0.06, ["0", "1", "2"]),
    "hugepages-2Mi": (0.04, ["2Mi", "64Mi"]),
}


def random_pod(dice, name, node_names, *, strictness=1.0):
    """`strictness` scales the odds of the constraints that reject nodes."""
    labels = dice.labels(POD_LABELS, 0.75)
    spec = {"containers": [_container(dice, f"c{i}") for i in range(dice.choice([1, 1, 2]))]}
    spec |= dice.fields(
        initContainers=(0.25, [_init_container(dice, f"i{i}") for i in range(dice.randint(1, 3))]),
        runtimeClassName=(0.1, "sandbox"),
        nodeSelector=(0.08 * strictness, dice.labels(NODE_LABELS, 0.3)),
        tolerations=(0.6, dice.several(lambda: _toleration(dice), 1, 3)),
        topologySpreadConstraints=(0.4, _spreads(dice)),
    )
    if dice.chance(0.1):
        _add_pod_level_requests(dice, spec)
    spec["affinity"] = {
        "nodeAffinity": _node_affinity(dice, node_names, 0.2 * strictness),
        "podAffinity": _pod_terms(dice, 0.15 * strictness),
        "podAntiAffinity": _pod_terms(dice, 0.2 * strictness),
    }
    meta = dice.fields(ownerReferences=(0.5, [random_owner(dice)]))
    namespace = dice.choice(["default", "default", *NAMESPACES])
    return b.pod(name, namespace=namespace, labels=labels, meta=meta, **spec)


def random_owner(dice):
    kind, name = dice.choice(list(CONTROLLERS)), dice.choice(POD_LABELS["app"])
    api_version = "example.com/v1" if dice.chance(0.05) else CONTROLLERS[kind]
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": f"uid-{name}"}
    return owner | {"controller": dice.chance(0.9)}


def resize_status(dice, pod):
    """What a kubelet reports while a resize is under way."""

    def status(container):
        held = dice.fields(
            resources=(0.8, {"requests": _requests(dice, ["cpu", "memory"])}),
            allocatedResources=(0.7, _requests(dice, ["cpu", "memory"])),
        )
        return {"name": container["name"], "image": container["image"], **held}

    reason = dice.choice(["Infeasible", "Deferred"])
    pending = {"type": "PodResizePending", "status": "True", "reason": reason}
    return {
        "containerStatuses": [status(c) for c in pod["spec"]["containers"]],
        "initContainerStatuses": [status(c) for c in pod["spec"].get("initContainers", [])],
    } | dice.fields(conditions=(0.6, [pending]))


def _requests(dice, names=_AMOUNTS):
    requests = {n: dice.choice(_AMOUNTS[n][1]) for n in names if dice.chance(_AMOUNTS[n][0])}
    return {"cpu": "10m"} | requests if "hugepages-2Mi" in requests else requests


def _container(dice, name):
    image = dice.choice([*IMAGES, "big", "host:5000/tool", "unknown:1"])
    port = {"containerPort": 80, "hostPort": dice.choice([0, 80, 80, 443])} | dice.fields(
        protocol=(0.2, "UDP"), hostIP=(0.5, dice.choice(["0.0.0.0", "10.0.0.1", "10.0.0.2", "::"]))
    )
    # The API server refuses the same host port in two of a pod's containers.
    ports = dice.fields(ports=(0.25 if name in ("c0", "i0", "i1") else 0, [port]))
    return b.container(name, _requests(dice), image=image, **ports)


def _init_container(dice, name):
    return _container(dice, name) | dice.fields(restartPolicy=(0.5, "Always"))


def _add_pod_level_requests(dice, spec):
    containers = spec["containers"] + spec.get("initContainers", [])
    requests = dice.fields(cpu=(0.7, dice.choice(["1", "2"])), memory=(0.7, "2Gi"))
    # They must cover the containers' own.
    for container in containers:
        own = container["resources"]["requests"]
        own |= {name: {"cpu": "150m", "memory": "100Mi"}[name] for name in requests if name in own}
        for listed in container["resources"].values():
            listed.pop("hugepages-2Mi", None)
    spec["resources"] = {"requests": requests}
    if requests and dice.chance(0.2):
        requests["hugepages-2Mi"] = "32Mi"
        spec["resources"]["limits"] = {"hugepages-2Mi": "32Mi"}


def _toleration(dice):
    effect = dice.fields(effect=(0.5, dice.choice(EFFECTS)))
    if dice.chance(0.2):
        return {"operator": "Exists", **effect}
    key = dice.choice(["gpu", "spot", "old", "node.kubernetes.io/unschedulable"])
    if dice.chance(0.5):
        return {"key": key, "operator": "Exists", **effect}
    return {"key": key, "value": dice.choice(["", "yes"]), **effect}


def _node_affinity(dice, names, odds):
    def preference():
        # A malformed preference makes the scheduler fail the pod with an error, not judge it.
        while "'x'" in str(term := dice.node_term(names)):
            pass
        return {"weight": dice.randint(1, 100), "preference": term}

    required = {"nodeSelectorTerms": dice.several(lambda: dice.node_term(names), 1, 3)}
    return dice.fields(
        **{b.REQUIRED: (odds, required), b.PREFERRED: (0.35, dice.several(preference, 1, 3))}
    )


def _selecting(dice, own_key_fields):
    selector = dice.selector()
    unused = [key for key in POD_LABELS if f"'{key}'" not in str(selector)]
    own_keys = {dice.choice(own_key_fields): unused[:1]}
    return {"labelSelector": selector} | (
        own_keys if selector is not None and dice.chance(0.25) else {}
    )


def _pod_terms(dice, odds):
    def term():
        return (
            {"topologyKey": dice.choice(TOPOLOGY_KEYS)}
            | _selecting(dice, ["matchLabelKeys", "mismatchLabelKeys"])
            | dice.fields(
                namespaces=(0.2, dice.some(NAMESPACES, 1, 2)),
                namespaceSelector=(0.25, dice.choice([{}, dice.selector({"team": ["a", "b"]})])),
            )
        )

    preferred = dice.several(lambda: {"weight": dice.randint(1, 100), "podAffinityTerm": term()})
    return dice.fields(**{b.REQUIRED: (odds, dice.several(term)), b.PREFERRED: (0.2, preferred)})


def _spreads(dice):
    spreads = {}
    for _ in range(dice.randint(1, 3)):
        key, when = dice.choice(TOPOLOGY_KEYS), dice.choice(["DoNotSchedule", "ScheduleAnyway"])
        spreads[key, when] = (
            {"topologyKey": key, "whenUnsatisfiable": when, "maxSkew": dice.choice([1, 1, 2, 4])}
            | _selecting(dice, ["matchLabelKeys"])
            | dice.fields(
                minDomains=(0.3 * (when == "DoNotSchedule"), dice.randint(1, 6)),
                nodeAffinityPolicy=(0.4, dice.choice(["Honor", "Ignore"])),
                nodeTaintsPolicy=(0.4, dice.choice(["Honor", "Ignore"])),
            )
        )
    return list(spreads.values())
