"""Each case is a priority, a cluster, a pod, and the scores of the nodes in order of name."""

import orjson
import pytest

from extender.engine.spec import RuleChoice
from extender.rules.priorities.prefer_avoid_pods import ANNOTATION
from tests import builders as b

WEB = {"app": "web"}
SIZES = [b.node("a", 4, "4Gi"), b.node("b", 8, "4Gi")]
ZONES = [b.node("a", zone="1"), b.node("b", zone="1"), b.node("c", zone="2")]
PEERS = [b.pod(f"web-{i}", on="a", labels=WEB) for i in range(2)]
SERVED = [*ZONES, *PEERS, b.service("web", WEB)]
OWNER = {
    "apiVersion": "v1",
    "kind": "ReplicationController",
    "name": "rc",
    "uid": "u",
    "controller": True,
}
OWNED = b.pod("p", labels=WEB, meta={"ownerReferences": [OWNER]})
REPLICA = b.pod("p", labels=WEB)


def rc(selector):
    return b.thing("v1", "ReplicationController", "rc", spec={"selector": selector})


def soft_taints(name, keys):
    return b.node(name, taints=[{"key": key, "effect": "PreferNoSchedule"} for key in keys])


def prefers(**weights):
    terms = [
        {
            "weight": w,
            "preference": {
                "matchExpressions": [{"key": b.HOSTNAME, "operator": "In", "values": [n]}]
            },
        }
        for n, w in weights.items()
    ]
    return b.pod("p", affinity={"nodeAffinity": {b.PREFERRED: terms}})


def avoiding(name, text):
    node = b.node(name)
    node["metadata"]["annotations"] = {ANNOTATION: text}
    return node


def ratio(*points):
    shape = [{"utilization": u, "score": s} for u, s in points]
    return RuleChoice("Ratio", {"requestedToCapacityRatioArguments": {"shape": shape}})


AVOID = orjson.dumps({"preferAvoidPods": [{"podSignature": {"podController": OWNER}}]}).decode()
IMAGE = {"images": [{"names": ["app:latest"], "sizeBytes": 1000 * 2**20}]}
SOFT = [b.spread(WEB, when="ScheduleAnyway")]
LEAST, SPREAD, AFFINITY = (
    "LeastRequestedPriority",
    "EvenPodsSpreadPriority",
    "InterPodAffinityPriority",
)

CASES = {
    "least requested": (LEAST, SIZES, b.pod("p", 2, "1Gi"), [62, 75]),
    "unstated requests count as 100m and 200Mi": (LEAST, SIZES, b.pod("p"), [96, 96]),
    "a stated zero stays zero": (LEAST, SIZES, b.pod("p", 0, 0), [100, 100]),
    "a lacking resource drops out": (LEAST, [b.node("a", 4, "0")], b.pod("p", 1), [75]),
    "its own pod-level requests are not scored": (
        LEAST,
        SIZES,
        b.pod("p", resources={"requests": {"cpu": "4"}}),
        [96, 96],
    ),
    "most requested": ("MostRequestedPriority", SIZES, b.pod("p", 6, "1Gi"), [62, 50]),
    "ratio rounds half up": (ratio((0, 0), (100, 10)), SIZES, b.pod("p", 2, "1Gi"), [38, 25]),
    "ratio leaves out zero scores": (
        ratio((30, 0), (50, 10)),
        SIZES,
        b.pod("p", 2, "1Gi"),
        [100, 0],
    ),
    "balance": ("BalancedResourceAllocation", SIZES, b.pod("p", 2, "1Gi"), [87, 100]),
    "nothing to balance": ("BalancedResourceAllocation", SIZES, b.pod("p"), [0, 0]),
    "node affinity": ("NodeAffinityPriority", ZONES, prefers(a=30, b=10), [100, 33, 0]),
    "soft taints": (
        "TaintTolerationPriority",
        [soft_taints("a", "xyz"), soft_taints("b", "x"), b.node("c")],
        b.pod("p"),
        [0, 67, 100],
    ),
    "drawn to a zone": (
        AFFINITY,
        ZONES + PEERS,
        b.pod("p", affinity=b.rather("podAffinity", 5, b.term(WEB, b.ZONE))),
        [100, 100, 0],
    ),
    "repelled by a placed pod": (
        AFFINITY,
        [*ZONES, b.pod("x", on="a", affinity=b.rather("podAntiAffinity", 5, b.term(WEB)))],
        REPLICA,
        [0, 100, 100],
    ),
    "required by a placed pod": (
        AFFINITY,
        [*ZONES, b.pod("x", on="a", affinity=b.near(b.term(WEB)))],
        REPLICA,
        [100, 0, 0],
    ),
    "soft spread ignores unlabelled nodes": (
        SPREAD,
        [*ZONES, *PEERS, b.node("d")],
        b.pod("p", topologySpreadConstraints=SOFT),
        [0, 0, 100, 0],
    ),
    "a Service spreads by default": (SPREAD, SERVED, REPLICA, [50, 75, 100]),
    "so does a controller": (SPREAD, [*ZONES, *PEERS, rc(WEB)], OWNED, [50, 75, 100]),
    "a ReplicationController overrides a Service": (
        SPREAD,
        [
            *ZONES,
            b.service("web", WEB),
            rc({"app": "db"}),
            *(b.pod(f"db-{i}", on="a", labels={"app": "db"}) for i in range(2)),
        ],
        OWNED,
        [50, 75, 100],
    ),
    "a lone pod does not spread": (SPREAD, ZONES + PEERS, REPLICA, [0, 0, 0]),
    "an untagged image on half the nodes": (
        "ImageLocalityPriority",
        [b.node("a", status=IMAGE), b.node("b")],
        b.pod("p", containers=[b.container(image="app")]),
        [48, 0],
    ),
    "an empty zone gets a full 100": ("SelectorSpreadPriority", SERVED, REPLICA, [0, 33, 100]),
    "service spreading": ("ServiceSpreadingPriority", SERVED, REPLICA, [0, 33, 100]),
    "which ignores controllers": (
        "ServiceSpreadingPriority",
        [*ZONES, *PEERS, rc(WEB)],
        OWNED,
        [100, 100, 100],
    ),
    "service anti-affinity": (
        RuleChoice("Apart", {"serviceAntiAffinity": {"label": b.ZONE}}),
        [*SERVED, b.node("d")],
        REPLICA,
        [0, 0, 100, 0],
    ),
    "label preference": (
        RuleChoice("Zoneless", {"labelPreference": {"label": b.ZONE, "presence": False}}),
        [ZONES[0], b.node("d")],
        REPLICA,
        [0, 100],
    ),
    "avoided, unless malformed": (
        "NodePreferAvoidPodsPriority",
        [avoiding("a", AVOID), avoiding("b", "{")],
        OWNED,
        [0, 100],
    ),
    "limits": (
        "ResourceLimitsPriority",
        SIZES,
        b.pod("p", containers=[b.container(resources={"limits": {"cpu": "6"}})]),
        [0, 1],
    ),
    "equal, weighted": (RuleChoice("EqualPriority", weight=7), SIZES, REPLICA, [7, 7]),
}


@pytest.mark.parametrize("case", CASES)
def test_scores(case):
    rule, objects, pod, expected = CASES[case]
    totals = b.totals(b.engine_of(*objects, priorities=[rule]), pod)
    assert [totals[name] for name in sorted(totals)] == expected
