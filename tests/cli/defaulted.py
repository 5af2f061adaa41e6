"""Pods that the API server changes on their way in, and the objects that make it do so."""

from tests import builders as b

GPU = "example.com/gpu"
LABELS = {"app": "web", "version": "2"}
KEYS = {"matchLabelKeys": ["version", "absent"], "mismatchLabelKeys": ["app"]}


def limit_range(namespace, **item):
    spec = {"limits": [{"type": "Container", **item}]}
    return [
        b.thing("v1", "Namespace", namespace),
        b.thing("v1", "LimitRange", "bounds", meta={"namespace": namespace}, spec=spec),
    ]


def sized(name="main", **resources):
    return b.container(name, resources=resources)


CLUSTER = [
    b.priority_class(7, globalDefault=True),
    b.priority_class(100, preemptionPolicy="Never"),
    *limit_range("limited", default={"cpu": "2", "memory": "1Gi"}, defaultRequest={"cpu": "1"}),
    *limit_range(
        "bounded", max={"cpu": "3"}, min={"memory": "64Mi"}, maxLimitRequestRatio={"cpu": "2"}
    ),
    *limit_range("whole", type="Pod", max={"cpu": "3"}, min={"cpu": "1"}),
    *limit_range("ratio", maxLimitRequestRatio={"cpu": "2"}),
    b.thing(
        "node.k8s.io/v1",
        "RuntimeClass",
        "sandbox",
        handler="runsc",
        overhead={"podFixed": {"cpu": "250m"}},
        scheduling={
            "nodeSelector": {"sandbox": "yes"},
            "tolerations": [{"key": "sandbox", "operator": "Exists"}],
        },
    ),
]

_PODS = [
    b.pod("plain"),
    b.pod(
        "limits",
        containers=[sized(limits={"cpu": 2, "memory": "1Gi"}, requests={"cpu": 0.5})],
        initContainers=[sized("init", limits={"cpu": "3", "example.com/gpu": 1})],
    ),
    b.pod("pod-level", resources={"limits": {"cpu": "2", "memory": "1Gi"}}, cpu="1"),
    b.pod(
        "huge",
        resources={"limits": {"hugepages-2Mi": "100Mi", "memory": "1Gi"}},
        containers=[sized(limits={"hugepages-2Mi": "10Mi", "memory": "1Gi"})],
    ),
    b.pod("pod-level-range", namespace="limited", resources={"limits": {"cpu": "4"}}),
    b.pod("whole", namespace="whole", containers=[sized(n, limits={"cpu": "1"}) for n in "ab"]),
    b.pod("restates", priorityClassName="p100", priority=100, preemptionPolicy="Never"),
    b.pod("class", priorityClassName="p100"),
    b.pod("critical", priorityClassName="system-node-critical"),
    b.pod("host", hostNetwork=True, containers=[b.container(ports=[{"containerPort": 53}])]),
    b.pod("tolerant", tolerations=[{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}]),
    b.pod("tolerates-all", tolerations=[{"operator": "Exists"}]),
    b.pod(
        "keys",
        labels=LABELS,
        affinity=b.away_from(b.term({"tier": "a"}, **KEYS))
        | b.rather("podAffinity", 5, b.term({"tier": "b"}, **KEYS)),
    ),
    b.pod("range", namespace="limited", initContainers=[sized("init", limits={"cpu": "1500m"})]),
    b.pod("range-from-bounds", namespace="bounded"),
    b.pod("sandboxed", runtimeClassName="sandbox", nodeSelector={"disk": "ssd"}),
]
PODS = {pod["metadata"]["name"]: pod for pod in _PODS}

REFUSED = [
    b.pod("above-default-limit", cpu=3, namespace="limited"),
    b.pod("above-max", namespace="bounded", containers=[sized(limits={"cpu": "4"})]),
    b.pod("below-min", memory="1Mi", namespace="bounded"),
    b.pod("ratio", cpu=1, namespace="bounded"),
    b.pod("ratio-without-limit", cpu=1, namespace="ratio"),
    b.pod("sum", namespace="whole", containers=[sized(n, limits={"cpu": "2"}) for n in "ab"]),
    b.pod("unbounded", cpu=1, namespace="whole"),
    b.pod("bare-priority", priority=50),
    b.pod("bare-policy", preemptionPolicy="Never"),
    b.pod("other-policy", priorityClassName="p100", preemptionPolicy="PreemptLowerPriority"),
    b.pod("bare-overhead", overhead={"cpu": "1"}),
    b.pod("other-overhead", runtimeClassName="sandbox", overhead={"cpu": "1"}),
    b.pod("below-containers", cpu=2, resources={"requests": {"cpu": "1"}}),
    b.pod("limit-below-containers", cpu=2, resources={"limits": {"cpu": "1"}}),
    b.pod("no-limit", containers=[sized(requests={GPU: 1})]),
    b.pod("other-limit", containers=[sized(requests={GPU: 1}, limits={GPU: 2})]),
    b.pod("fraction", extra={GPU: "500m"}),
    b.pod(
        "other-port",
        hostNetwork=True,
        containers=[b.container(ports=[{"containerPort": 53, "hostPort": 54}])],
    ),
    b.pod("no-class", priorityClassName="none"),
    b.pod("no-runtime", runtimeClassName="none"),
    b.pod("conflict", runtimeClassName="sandbox", nodeSelector={"sandbox": "no"}),
    b.pod("operator", tolerations=[{"key": "a", "operator": "exists"}]),
    b.pod("no-key", affinity=b.near({"labelSelector": {}})),
]
