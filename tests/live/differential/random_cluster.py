"""A random cluster with pending pods, and how to put it on an API server."""

from tests import builders as b
from tests.live.api import Refused
from tests.live.differential.corners import steer_clear
from tests.live.differential.dice import (
    BETA_REGION,
    BETA_ZONE,
    EFFECTS,
    IMAGES,
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
    PRIORITIES,
    REGION,
    ZONES,
    Dice,
)
from tests.live.differential.random_pods import CONTROLLERS, random_pod, resize_status
from tests.live.differential.random_storage import DOOMED, OWNER, Storage
from tests.live.process import wait_for


def random_cluster(seed, probes, *, preempting=False):
    """Every object. The pods to be judged are named probe-N."""
    dice = Dice(seed)
    names = [f"n{i}" for i in range(dice.randint(8, 40))]
    storage = Storage(dice, names)
    strictness = dice.choice([0.1, 0.3, 0.6])

    def pod(name, strictness, may_preempt=False):
        made = random_pod(dice, name, names, strictness=strictness)
        storage.mount(made, 0.5, owns_its_claims=not name.startswith("probe"))
        made["spec"]["priority"] = priority = dice.choice(PRIORITIES[2 * may_preempt :])
        made["spec"]["priorityClassName"] = f"p{priority}" + ("" if may_preempt else "-never")
        return made

    count = int(len(names) * dice.choice([2.5, 3.5] if preempting else [0.3, 1, 2, 3]))
    pods = [pod(f"placed-{i}", strictness) for i in range(count)]
    for placed, minute in zip(pods, dice.sample(range(600), count), strict=True):
        _place(dice, placed, dice.choice([*names, "absent"]), minute)
    nominees = [
        pod(f"nominee-{i}", 1) | {"status": {"nominatedNodeName": dice.choice(names)}}
        for i in range(dice.randint(0, 6))
    ]
    judged = [pod(f"probe-{i}", 1, preempting) for i in range(probes)]
    with_claims = (
        [p for p in group if p["metadata"]["namespace"] == "default"] for group in (pods, judged)
    )
    for holder, rival in zip(*with_claims, strict=False):
        if dice.chance(0.3):
            storage.contest(holder, rival)
    if preempting:
        _crowd(dice, pods, judged)
    steer_clear(judged, pods, nominees, preempting=preempting)
    nodes = [_node(dice, name) for name in names]
    return [*_fixtures(), *nodes, *_groups(dice), *storage.objects, *pods, *nominees, *judged]


def install(plane, objects):
    """Create the objects, each after those that it needs."""

    def stage(obj):
        if obj["kind"] in ("Namespace", "PriorityClass", "RuntimeClass"):
            return 0
        return 2 if OWNER in obj["metadata"].get("annotations", {}) else 1

    def stage_of(number):
        return [obj for obj in objects if stage(obj) == number]

    plane.create_all([obj for obj in stage_of(0) if obj["metadata"]["name"] != "default"])
    for obj in stage_of(0):
        if obj["kind"] == "PriorityClass":
            wait_for(lambda obj=obj: _admits(plane, obj["metadata"]["name"]))
    uids = {o["metadata"]["name"]: o["metadata"]["uid"] for o in plane.create_all(stage_of(1), 4)}
    for claim in stage_of(2):
        name = claim["metadata"]["annotations"][OWNER]
        owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uids[name]}
        claim["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        plane.create(claim)
    for obj in objects:
        meta = obj["metadata"]
        if DOOMED in meta.get("annotations", {}):
            plane.delete(obj["kind"], meta["name"], meta.get("namespace"), grace=3600)


def _admits(plane, priority_class):
    """Admission reads priority classes from a cache, which lags."""
    path = plane.path("Pod", None, "default") + "?dryRun=All"
    try:
        return plane.request("POST", path, b.pod("trial", priorityClassName=priority_class))
    except Refused as error:
        if error.status != 403:
            raise
        return None


def _fixtures():
    overhead = {"podFixed": {"cpu": "120m", "memory": "90Mi"}}
    never = [b.priority_class(value, preemptionPolicy="Never") for value in PRIORITIES]
    for priority_class in never:
        priority_class["metadata"]["name"] += "-never"
    return [
        *(
            b.thing("v1", "Namespace", n, meta={"labels": labels})
            for n, labels in NAMESPACES.items()
        ),
        *map(b.priority_class, PRIORITIES),
        *never,
        b.thing("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="sandbox", overhead=overhead),
    ]


def _node(dice, name):
    extra = dice.labels(
        {
            "ephemeral-storage": ["5Gi", "40Gi"],
            "example.com/gpu": ["0", "2", "4"],
            "hugepages-2Mi": ["128Mi"],
        },
        0.6,
    ) | dice.fields(pods=(0.2, str(dice.randint(1, 5))))
    labels = dice.labels(NODE_LABELS, 0.85)
    labels |= dice.labels(
        {BETA_ZONE: ZONES[:2], REGION: ["east", "west"], BETA_REGION: ["east"]}, 0.2
    )
    taints = [
        {"key": key, "value": dice.choice(["", "yes"]), "effect": dice.choice(EFFECTS)}
        for key in ("gpu", "spot", "old")
        if dice.chance(0.15)
    ]
    images = [
        {"names": [image], "sizeBytes": mb * 10**6}
        for image, mb in IMAGES.items()
        if dice.chance(0.4)
    ]
    node = b.node(
        name,
        dice.choice(["2", "3900m", "4", "8", "16"]),
        dice.choice(["4Gi", "7.5G", "16Gi", "64Gi"]),
        labels=labels,
        extra=extra,
        status={"images": images},
        taints=taints,
        unschedulable=dice.chance(0.06),
    )
    if dice.chance(0.08):
        del node["status"]["allocatable"][dice.choice(["cpu", "memory"])]
    if dice.chance(0.08):
        node["metadata"]["labels"][b.HOSTNAME] = "n0"
    elif dice.chance(0.05):
        del node["metadata"]["labels"][b.HOSTNAME]
    return node


def _place(dice, pod, node, minute):
    pod["spec"]["nodeName"] = node
    pod["status"] = {"startTime": f"2024-01-01T{minute // 60:02}:{minute % 60:02}:00Z"}
    if dice.chance(0.15):
        pod["status"] |= resize_status(dice, pod)
    if dice.chance(0.05):
        pod["status"]["phase"] = dice.choice(["Succeeded", "Failed"])
    elif dice.chance(0.1):
        pod["metadata"]["annotations"] = {DOOMED: ""}


def _crowd(dice, placed, judged):
    """Add a group that spreads tightly. By chance alone, evictions seldom cure a skew."""
    group = {"crowd": "yes"}
    for pod in placed:
        if DOOMED not in pod["metadata"].get("annotations", {}) and dice.chance(0.6):
            pod["metadata"]["labels"] |= group
    for pod in judged:
        if dice.chance(0.15):
            pod["metadata"]["labels"] |= group
            pod["spec"]["topologySpreadConstraints"] = [b.spread(group, b.HOSTNAME)]


def _groups(dice):
    """Services, controllers and disruption budgets."""
    for namespace in NAMESPACES:
        for app in POD_LABELS["app"]:
            meta, labels = {"namespace": namespace}, {"app": app} | dice.labels({"rev": ["1"]}, 0.3)
            if dice.chance(0.5):
                service = b.service(app, dice.choice([labels, dice.labels(POD_LABELS, 0.3)]))
                yield service | {"metadata": {"name": app, **meta}}
            if dice.chance(0.5):
                budget = b.budget(app, labels, dice.randint(0, 2))
                budget["spec"] |= dice.fields(selector=(0.3, dice.selector()))
                disrupted = {
                    f"placed-{dice.randrange(40)}": "2024-01-01T00:00:00Z" for _ in range(5)
                }
                budget["status"] |= dice.fields(disruptedPods=(0.3, disrupted))
                yield budget | {"metadata": {"name": app, **meta}}
            for kind in dice.some(CONTROLLERS, 1, 2):
                yield controller(kind, app, namespace, labels)


def controller(kind, name, namespace, labels):
    template = {"metadata": {"labels": labels}, "spec": {"containers": [b.container()]}}
    selector = labels if kind == "ReplicationController" else {"matchLabels": labels}
    spec = {"selector": selector, "template": template}
    return b.thing(CONTROLLERS[kind], kind, name, meta={"namespace": namespace}, spec=spec)
