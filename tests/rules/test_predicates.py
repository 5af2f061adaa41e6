"""Each case is a cluster whose node `n` is judged, a pod, and the reason, or None if it fits."""

import pytest

from extender.engine.spec import RuleChoice
from extender.model.pod import parse_pod
from tests import builders as b

N = b.node("n", cpu=4, memory="8Gi", zone="a", labels={"cores": "8", "disk": "ssd"})
M = b.node("m", zone="b")
WEB = {"app": "web"}
TERMINATING = {"deletionTimestamp": "2024-01-01T00:00:00Z"}
CPU = "Insufficient cpu"
PORTS = "node(s) didn't have free ports for the requested pod ports"
TAINT = "node(s) had untolerated taint(s)"
SELECTOR = "node(s) didn't match Pod's node affinity/selector"
AFFINITY = "node(s) didn't match pod affinity rules"
ANTI = "node(s) didn't match pod anti-affinity rules"
EXISTING = "node(s) didn't satisfy existing pods anti-affinity rules"
SKEW = "node(s) didn't match pod topology spread constraints"


def p(*amounts, **fields):
    return b.pod("p", *amounts, **fields)


def placed(*amounts, on="n", name="placed", **fields):
    return b.pod(name, *amounts, on=on, **fields)


def cpu(name, amount, **fields):
    return b.container(name, {"cpu": amount}, **fields)


def sidecar(amount):
    return cpu("sidecar", amount, restartPolicy="Always")


def resizing(spec, held, reason="Deferred"):
    status = {
        "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": held}}}],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }
    return placed(spec, status=status)


def port(restartPolicy=None, **fields):
    return [b.container(ports=[{"hostPort": 80, **fields}], restartPolicy=restartPolicy)]


def tainted(effect="NoSchedule"):
    return b.node("n", taints=[{"key": "k", "value": "v", "effect": effect}])


def needs(*terms):
    return p(affinity={"nodeAffinity": {b.REQUIRED: {"nodeSelectorTerms": list(terms)}}})


def label(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def name_is(*names, operator="In"):
    return {
        "matchFields": [
            {"key": "metadata.name", "operator": operator, "values": [n]} for n in names
        ]
    }


def spreading(labels=WEB, pod=None, **fields):
    return p(labels=WEB, topologySpreadConstraints=[b.spread(labels, **fields)], **(pod or {}))


def shuns(**fields):
    return p(affinity=b.away_from(b.term(WEB, **fields)))


BLUE = [
    N,
    b.thing("v1", "Namespace", "blue", meta={"labels": {"team": "a"}}),
    placed(labels=WEB, namespace="blue"),
]
PEER = placed(labels=WEB)
NOMINEE = b.pod("nominee", 4, priority=5, status={"nominatedNodeName": "n"})
TAINTED_M = b.node("m", zone="b", taints=[{"key": "k", "effect": "NoSchedule"}])

DEFAULT_CASES = {
    "exactly full": ([N, placed(3)], p(1), None),
    "a millicore over": ([N, placed(3)], p("1001m"), CPU),
    "every shortage is named": ([N], p(5, "9Gi"), f"{CPU}, Insufficient memory"),
    "50E of memory does not overflow": ([N], p(memory="50E"), "Insufficient memory"),
    "a resource that the node lacks": ([N], p(extra={"a.com/gpu": 1}), "Insufficient a.com/gpu"),
    "an unknown bare resource is ignored": ([N], p(extra={"widgets": 1}), None),
    "zero on an overcommitted node": ([N, placed(9)], p(0), None),
    "pod count": ([b.node("n", extra={"pods": "1"}), placed()], p(), "Too many pods"),
    "finished pods hold nothing": ([N, placed(4, status={"phase": "Failed"})], p(4), None),
    "terminating pods hold on": ([N, placed(4, meta=TERMINATING)], p(1), CPU),
    "init containers run alone": ([N], p(4, initContainers=[cpu("i", "4")]), None),
    "sidecars run beside containers": ([N], p(4, initContainers=[sidecar("1")]), CPU),
    "init after a sidecar": ([N], p(initContainers=[sidecar("1"), cpu("i", "4")]), CPU),
    "init before a sidecar": ([N], p(initContainers=[cpu("i", "4"), sidecar("1")]), None),
    "overhead": ([N], p(4, overhead={"cpu": "1m"}), CPU),
    "pod-level requests": ([N], p(1, resources={"requests": {"cpu": "5"}}), CPU),
    "sums round once": ([N], p(containers=[cpu("a", "1.9995"), cpu("b", "2.0005")]), None),
    "a shrinking pod holds its old size": ([N, resizing(1, "4")], p(1), CPU),
    "a deferred resize holds its new size": ([N, resizing(4, "1")], p(1), CPU),
    "an infeasible resize does not": ([N, resizing(9, "1", "Infeasible")], p(1), None),
    "same port": ([N, placed(containers=port())], p(containers=port(hostIP="10.0.0.1")), PORTS),
    "other protocol": ([N, placed(containers=port())], p(containers=port(protocol="UDP")), None),
    ":: is no wildcard": (
        [N, placed(containers=port(hostIP="::"))],
        p(containers=port(hostIP="::1")),
        None,
    ),
    "an init container's port": ([N, placed(initContainers=port())], p(containers=port()), None),
    "a sidecar's port": ([N, placed(initContainers=port("Always"))], p(containers=port()), PORTS),
    "taint": ([tainted()], p(), TAINT),
    "a soft taint": ([tainted("PreferNoSchedule")], p(), None),
    "tolerating everything": ([tainted()], p(tolerations=[{"operator": "Exists"}]), None),
    "tolerating the value": ([tainted()], p(tolerations=[{"key": "k", "value": "v"}]), None),
    "tolerating another value": ([tainted()], p(tolerations=[{"key": "k", "value": "w"}]), TAINT),
    "tolerating another effect": (
        [tainted()],
        p(tolerations=[{"operator": "Exists", "effect": "NoExecute"}]),
        TAINT,
    ),
    "cordon": ([b.node("n", unschedulable=True)], p(9), "node(s) were unschedulable"),
    "tolerated cordon": (
        [b.node("n", unschedulable=True)],
        p(tolerations=[{"operator": "Exists"}]),
        None,
    ),
    "another node's name": ([N, M], p(on="m"), "node(s) didn't match the requested node name"),
    "node selector": ([N], p(nodeSelector={"disk": "hdd"}), SELECTOR),
    "no terms": ([N], needs(), SELECTOR),
    "an empty term": ([N], needs({}), SELECTOR),
    "NotIn an absent key": ([N], needs(label("x", "NotIn", "y")), None),
    "Gt": ([N], needs(label("cores", "Gt", "7")), None),
    "Lt is strict": ([N], needs(label("cores", "Lt", "8")), SELECTOR),
    "Gt a negative is malformed": ([N], needs(label("cores", "Gt", "-5")), SELECTOR),
    "Lt on text": ([N], needs(label("disk", "Lt", "5")), SELECTOR),
    "a malformed term fails alone": (
        [N],
        needs(label("disk", "In"), label("disk", "Exists")),
        None,
    ),
    "not named": ([N, M], needs(name_is("m")), "node(s) didn't satisfy plugin(s) [NodeAffinity]"),
    "named to be avoided": ([N], needs(name_is("n", operator="NotIn")), SELECTOR),
    "disjoint names": ([N], needs(name_is("n", "m")), "pod affinity terms conflict"),
    "near a peer": ([N, PEER], p(affinity=b.near(b.term(WEB))), None),
    "no peer": ([N], p(affinity=b.near(b.term(WEB))), AFFINITY),
    "the first of a group": ([N], p(labels=WEB, affinity=b.near(b.term(WEB))), None),
    "the first needs the key": ([N], p(labels=WEB, affinity=b.near(b.term(WEB, "rack"))), AFFINITY),
    "the second follows": (
        [N, M, placed(on="m", labels=WEB)],
        p(labels=WEB, affinity=b.near(b.term(WEB))),
        AFFINITY,
    ),
    "one peer must match all terms": (
        [N, PEER, placed(name="other", labels={"tier": "x"})],
        p(affinity=b.near(b.term(WEB), b.term({"tier": "x"}))),
        AFFINITY,
    ),
    "anti-affinity counts the terminating": (
        [N, placed(labels=WEB, meta=TERMINATING)],
        shuns(),
        ANTI,
    ),
    "anti-affinity without the key": ([N, PEER], shuns(key="rack"), None),
    "a null selector": ([N, PEER], shuns(labelSelector=None), None),
    "an empty selector": ([N, placed()], shuns(labelSelector={}), ANTI),
    "own namespace only": (BLUE, shuns(), None),
    "listed namespace": (BLUE, shuns(namespaces=["blue"]), ANTI),
    "selected namespace": (BLUE, shuns(namespaceSelector={"matchLabels": {"team": "a"}}), ANTI),
    "all namespaces": (BLUE, shuns(namespaceSelector={}), ANTI),
    "unselected namespace": (BLUE, shuns(namespaceSelector=label("team", "DoesNotExist")), None),
    "a placed pod objects": (
        [N, placed(affinity=b.away_from(b.term(WEB)))],
        p(labels=WEB),
        EXISTING,
    ),
    "skew": ([N, M, PEER], spreading(), SKEW),
    "skew allowed": ([N, M, PEER], spreading(max_skew=2), None),
    "missing topology": ([N], spreading(key="rack"), f"{SKEW} (missing required label)"),
    "a lone domain": ([N, PEER], spreading(), None),
    "too few domains": ([N, PEER], spreading(minDomains=2), SKEW),
    "spread skips the terminating": (
        [N, M, placed(labels=WEB, meta=TERMINATING)],
        spreading(),
        None,
    ),
    "an empty spread selector counts none": ([N, M, PEER], spreading({}), None),
    "unselected nodes are no domain": (
        [N, M, PEER],
        spreading(pod={"nodeSelector": {"disk": "ssd"}}),
        None,
    ),
    "unless affinity is ignored": (
        [N, M, PEER],
        spreading(pod={"nodeSelector": {"disk": "ssd"}}, nodeAffinityPolicy="Ignore"),
        SKEW,
    ),
    "tainted nodes are a domain": ([N, TAINTED_M, PEER], spreading(), SKEW),
    "unless taints are honoured": ([N, TAINTED_M, PEER], spreading(nodeTaintsPolicy="Honor"), None),
    "matchLabelKeys": (
        [N, M, placed(labels={"x": "y"})],
        spreading({"x": "y"}, max_skew=1, matchLabelKeys=["app"]),
        None,
    ),
    "a nominee holds room": ([N, NOMINEE], p(1, priority=5), CPU),
    "but not against a higher priority": ([N, NOMINEE], p(1, priority=6), None),
    "a nominee is no peer yet": (
        [N, b.pod("nominee", labels=WEB, status={"nominatedNodeName": "n"})],
        p(affinity=b.near(b.term(WEB))),
        AFFINITY,
    ),
}


@pytest.mark.parametrize("case", DEFAULT_CASES)
def test_default_rules(case):
    objects, pod, reason = DEFAULT_CASES[case]
    assert b.verdicts(b.engine_of(*objects), pod)["n"] == reason


def having(condition, status="True"):
    return b.node("n", status={"conditions": [{"type": condition, "status": status}]})


def scratch(size, **fields):
    return [{"name": "scratch", "emptyDir": {"sizeLimit": size, **fields}}]


RACKED = RuleChoice("Racked", {"labelsPresence": {"labels": ["disk", "rack"], "presence": True}})
DISKLESS = RuleChoice(
    "Diskless", {"labelsPresence": {"labels": ["disk", "rack"], "presence": False}}
)
ONE_ZONE = RuleChoice("OneZone", {"serviceAffinity": {"labels": [b.ZONE]}})
LABELS = "node(s) didn't have the requested labels"
CORDONED_PEER = [N, b.node("m", zone="b", unschedulable=True), placed(on="m", labels=WEB)]
SCRATCHED = [b.node("n", extra={"ephemeral-storage": "10Gi"}), placed(volumes=scratch("6Gi"))]

OPTIONAL_CASES = {
    "not ready": (
        "CheckNodeCondition",
        [having("Ready", "Unknown")],
        p(),
        "node(s) were not ready",
    ),
    "no network": (
        "CheckNodeCondition",
        [having("NetworkUnavailable")],
        p(),
        "node(s) had unavailable network",
    ),
    "no conditions": ("CheckNodeCondition", [having("Other")], p(), None),
    "memory pressure": (
        "CheckNodeMemoryPressure",
        [having("MemoryPressure")],
        p(),
        "node(s) had memory pressure",
    ),
    "spares burstable pods": ("CheckNodeMemoryPressure", [having("MemoryPressure")], p(1), None),
    "disk pressure": (
        "CheckNodeDiskPressure",
        [having("DiskPressure")],
        p(1),
        "node(s) had disk pressure",
    ),
    "pid pressure": (
        "CheckNodePIDPressure",
        [having("PIDPressure")],
        p(1),
        "node(s) had pid pressure",
    ),
    "one label missing": (RACKED, [N], p(), LABELS),
    "one label present": (DISKLESS, [N], p(), LABELS),
    "a peer on a cordoned node": (
        ONE_ZONE,
        [*CORDONED_PEER, b.service("web", WEB)],
        p(labels=WEB),
        "node(s) didn't match service affinity",
    ),
    "no Service": (ONE_ZONE, CORDONED_PEER, p(labels=WEB), None),
    "the node selector wins": (
        ONE_ZONE,
        [*CORDONED_PEER, b.service("web", WEB)],
        p(labels=WEB, nodeSelector={b.ZONE: "a"}),
        None,
    ),
    "emptyDir": (
        "EmptyDirFitsLocalStorage",
        SCRATCHED,
        p(volumes=scratch("5Gi")),
        "node(s) didn't have enough local storage for emptyDir volumes",
    ),
    "emptyDir in memory": (
        "EmptyDirFitsLocalStorage",
        SCRATCHED,
        p(volumes=scratch("5Gi", medium="Memory")),
        None,
    ),
}


@pytest.mark.parametrize("case", OPTIONAL_CASES)
def test_optional_rules(case):
    rule, objects, pod, reason = OPTIONAL_CASES[case]
    assert b.verdicts(b.engine_of(*objects, predicates=[rule]), pod)["n"] == reason


@pytest.mark.parametrize(("effect", "reason"), [("NoExecute", TAINT), ("NoSchedule", None)])
def test_the_no_execute_rule_ignores_other_effects(effect, reason):
    engine = b.engine_of(tainted(effect), predicates=["PodToleratesNodeNoExecuteTaints"])
    engine.policy = engine.policy.without_predicate("PodToleratesNodeTaints")
    assert b.verdicts(engine, p()) == {"n": reason}


def test_what_could_not_be_read_closes_its_node_under_any_policy():
    engine = b.engine_of(N, M, predicates=[])
    engine.cluster.set_node("n", engine.cluster.nodes.get("n").node._replace(unreadable=True))
    engine.cluster.set_pod("uid", parse_pod(placed(on="m"))._replace(uid="uid", unreadable=True))
    assert b.verdicts(engine, p()) == {
        "n": "node(s) could not be read by the extender",
        "m": "node(s) had a pod that the extender could not read",
    }
