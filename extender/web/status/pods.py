"""Each pod's page, and the search by name."""

import time
from collections.abc import Callable

from extender.ledger.ledger import Ledger
from extender.model.pod import Pod
from extender.telemetry.history import Entry, Outcome
from extender.web.status.explaining import explanation_of
from extender.web.status.nodes import tenure_of
from extender.web.status.page import Page, Steps, chunks, excerpt
from extender.web.status.pending import last_answer, standing_of, workload_of
from extender.web.status.replica import replica_of
from extender.web.status.zones import line_of
from extender.webhook.scheduler import Scheduler

EARLIER_SHOWN = 20
# Sorting a whole cluster would hold the loop. Unsorted, pending pods come first.
MOST_TO_SORT = 2000


def pod_page(scheduler: Scheduler, namespace: str, name: str, *, afresh: bool) -> Steps[Page]:
    """`afresh` asks where a bound pod would go now."""
    ledger, full_name = scheduler.ledger, f"{namespace}/{name}"
    entries = scheduler.history.of(full_name)
    named = yield from _pods(ledger, lambda pod: pod.name == name and pod.namespace == namespace)
    # A filter call can bring a pod before our watch shows that its predecessor has gone.
    current = filter(None, (pod_by_uid(ledger, pod.uid) for pod in named))
    pod = max(current, key=lambda pod: pod.created, default=None)
    records = _records(entries, full_name, pod.uid if pod else None)
    values = {"name": full_name, "pod": pod, "found": "", **records}
    if not pod:
        return Page("pod.html", values, 503 if replica_of(scheduler).may_lack_objects else 404)
    is_bound = bool(ledger.bound(pod.uid))
    placed = ledger.cluster.pods.get(pod.uid) or ledger.cluster.nominees.get(pod.uid)
    values |= {
        "workload": workload_of(pod, ledger.cluster),
        "standing": None if is_bound else standing_of(pod, scheduler, time.time()),
        "node": placed.node_name if placed else "",
        "answer": "" if is_bound else last_answer(pod, scheduler),
    }
    if (afresh and is_bound) or pod.uid not in ledger.cluster.pods:
        values["found"] = yield from explanation_of(pod, scheduler, brief=False)
    return Page("pod.html", values)


def search_page(scheduler: Scheduler, query: str, number: int) -> Steps[Page]:
    """Nodes and pods are paged as one list, in which exact matches come first."""
    ledger, nodes, text = scheduler.ledger, scheduler.ledger.cluster.nodes, query.lower()
    names = sorted(name for name in nodes.names(nodes.present) if text in name.lower())
    pods = yield from _pods(ledger, lambda pod: text in f"{pod.namespace}/{pod.name}".lower())
    if len(pods) <= MOST_TO_SORT:
        pods.sort(key=lambda pod: (pod.namespace, pod.name))
    exact: list[str | Pod] = [name for name in names if name == text]
    others: list[str | Pod] = [name for name in names if name != text]
    for chunk in chunks(pods):
        yield
        for pod in chunk:
            (exact if text in (pod.name, pod.full_name) else others).append(pod)
    matches = excerpt(exact + others, number)
    states = (nodes.get(match) for match in matches.rows if isinstance(match, str))
    values = {
        "query": query,
        "matches": matches,
        "pod_count": len(pods),
        "node_count": len(names),
        "lines": [line_of(state) for state in states if state],
        "rows": [(pod, tenure_of(pod, ledger)) for pod in matches.rows if isinstance(pod, Pod)],
        "gone": (yield from _gone(scheduler, text)) if matches.number == 1 else [],
    }
    return Page("search.html", values)


def pod_by_uid(ledger: Ledger, uid: str) -> Pod | None:
    return ledger.cluster.pods.get(uid) or ledger.pending.get(uid)


def _pods(ledger: Ledger, is_wanted: Callable[[Pod], bool]) -> Steps[list[Pod]]:
    """There is no index by name, which every pod's arrival would have to pay for."""
    yield
    placed = ledger.cluster.pods
    every = [pod for uid, pod in ledger.pending.items() if uid not in placed]
    every += placed.values()
    found: list[Pod] = []
    for chunk in chunks(every):
        yield
        found += filter(is_wanted, chunk)
    return found


def _gone(scheduler: Scheduler, text: str) -> Steps[list[Entry]]:
    """The latest records of matching pods that have left the cache, such as victims."""
    latest: dict[str, Entry] = {}
    for outcome in (Outcome.BOUND, Outcome.EVICTED):
        for chunk in chunks(list(scheduler.history.kept(outcome))):
            yield
            matching = (entry for entry in chunk if text in entry.pod.lower())
            latest |= {e.uid: e for e in matching if not pod_by_uid(scheduler.ledger, e.uid)}
    return sorted(latest.values(), reverse=True)[:EARLIER_SHOWN]


def _records(entries: list[Entry], full_name: str, uid: str | None) -> dict[str, object]:
    """A name's history, sorted by whose it is. Without a UID, the last pod of that name counts."""

    def whose(entry: Entry) -> str:
        return entry.uid if entry.pod == full_name else entry.preemptor_uid

    if uid is None and entries:
        uid = whose(entries[-1])
    own = {e.outcome: e for e in entries if e.pod == full_name and e.uid == uid}
    victims = {e.uid: e for e in entries if e.preemptor_uid == uid}
    earlier = {
        (e.uid, e.outcome): e
        for e in entries
        if e.pod == full_name and e.uid != uid and e.outcome in (Outcome.BOUND, Outcome.EVICTED)
    }
    return {
        "decision": own.get(Outcome.BOUND),
        "eviction": own.get(Outcome.EVICTED),
        "events": sorted(own.values(), reverse=True),
        "victims": list(victims.values()),
        "earlier": sorted(earlier.values(), reverse=True)[:EARLIER_SHOWN],
    }
