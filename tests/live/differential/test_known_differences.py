"""The corners where we differ from kube-scheduler 1.34 on purpose, with both answers."""

from extender.engine.preemption import best_candidate
from tests import builders as b
from tests.live.differential.random_cluster import install
from tests.live.differential.random_storage import DOOMED
from tests.live.differential.reference import ask, mirror


def on(node, name, **fields):
    return b.pod(name, nodeSelector={b.HOSTNAME: node}, **fields)


def nominee(node, name, **fields):
    fields |= {"priorityClassName": "p9", "status": {"nominatedNodeName": node}}
    return on(node, name, **fields)


def test_the_scheduler_still_has_the_faults_that_we_do_not_copy(reference_plane):
    plane = reference_plane
    plane.reset()
    teamless = {"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]}
    port = [b.container(ports=[{"containerPort": 80, "hostPort": 80}])]
    urgent = {"priorityClassName": "p5"}
    objects = [
        b.priority_class(5),
        b.priority_class(9, preemptionPolicy="Never"),
        b.thing("v1", "Namespace", "blue", meta={"labels": {"team": "a"}}),
        *(b.node(name, memory="8Gi") for name in "abcdef"),
        on("a", "overflow", memory="50E"),
        b.pod("in-a-team", on="b", namespace="blue", labels={"app": "db"}),
        on(
            "b",
            "namespaces",
            affinity=b.away_from(b.term({"app": "db"}, namespaceSelector=teamless)),
        ),
        nominee("c", "repelling", affinity=b.away_from(b.term({"app": "web"}))),
        on("c", "repelled", labels={"app": "web"}),
        nominee("d", "bystander"),
        on(
            "d",
            "empty-selector",
            topologySpreadConstraints=[b.spread({}, b.HOSTNAME, minDomains=2)],
        ),
        b.pod("staying", on="e", labels={"app": "log"}, priorityClassName="p9"),
        b.pod("leaving", on="e", labels={"app": "log"}, meta={"annotations": {DOOMED: ""}}),
        on(
            "e",
            "terminating",
            labels={"app": "log"},
            topologySpreadConstraints=[b.spread({"app": "log"}, b.HOSTNAME, minDomains=2)],
            **urgent,
        ),
        b.pod("firm", on="f", containers=port, priorityClassName="p9"),
        b.pod("weak", on="f", containers=port),
        on("f", "port", containers=port, **urgent),
    ]
    install(plane, objects)
    engine, pods = mirror(plane, b.policy_of())
    everyone = engine.cluster.nodes.present
    answers = ask(plane, set(pods) - {"repelling", "bystander"}, score=False)

    def fits(name):
        return {"ours": engine.fits(pods[name], everyone), "theirs": bool(answers[name].fitting)}

    assert fits("overflow") == fits("repelled") == {"ours": False, "theirs": True}
    assert fits("namespaces") == fits("empty-selector") == {"ours": True, "theirs": False}
    for name in ("terminating", "port"):
        assert answers[name].victims
        assert best_candidate(engine, pods[name], everyone) is None
