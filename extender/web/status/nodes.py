"""The list of nodes, and each node's page."""

from extender.ledger.ledger import Ledger
from extender.model.pod import Pod
from extender.web.status.cards import cards_of
from extender.web.status.page import Page, Steps, excerpt, problem
from extender.web.status.replica import replica_of
from extender.web.status.zones import Gauge, line_of, survey_zones
from extender.webhook.scheduler import Scheduler
from extender.whatif.usage import requested


def nodes_page(scheduler: Scheduler, zone: str | None, number: int) -> Steps[Page]:
    zones = yield from survey_zones(scheduler.ledger.cluster)
    lines = [line for name in zones if zone in (None, name) for line in zones[name].nodes]
    return Page("nodes.html", {"zone": zone, "nodes": excerpt(sorted(lines), number)})


def node_page(scheduler: Scheduler, name: str, number: int) -> Steps[Page]:
    yield
    ledger, cluster = scheduler.ledger, scheduler.ledger.cluster
    if not (state := cluster.nodes.get(name)):
        if replica_of(scheduler).may_lack_objects:
            return problem(503, name, "Cannot tell: it is not in the cache, which is behind.")
        return problem(404, name, "There is no node of that name.")
    resources = {**state.allocatable, **state.requested}
    gauges = [Gauge(r, requested(state, r), state.allocatable.get(r, 0)) for r in resources]
    nominees = [
        pod
        for pod in cluster.nominees.values()
        if pod.node_name == name and pod.uid not in cluster.pods
    ]
    pods = sorted([*state.pods.values(), *nominees], key=lambda p: (-p.priority, p.full_name))
    values = {
        "node": state.node,
        "line": line_of(state),
        "gauges": [gauge for gauge in gauges if gauge.requested or gauge.allocatable],
        "cards": cards_of(state, cluster, scheduler.policy),
        "pods": excerpt([(pod, tenure_of(pod, ledger)) for pod in pods], number),
    }
    return Page("node.html", values)


def tenure_of(pod: Pod, ledger: Ledger) -> str:
    """What a pod is to the node that it names. Only a bound one is on it."""
    if pod.uid in ledger.reservations:
        return "reserved"
    if not ledger.bound(pod.uid):
        return "nominated" if pod.node_name else "pending"
    return "terminating" if pod.terminating else "bound"
