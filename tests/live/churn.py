"""A busy, oversubscribed cluster, and what must hold in it. Judged apart from the engine."""

import http.client
import itertools
import time
from collections import Counter

from tests import builders as b
from tests.live.api import Refused
from tests.live.manifests import NAME
from tests.live.process import wait_for

NODES, CORES = 20, 4
BURST, WAVES = 60, 6
APART = {"app": "apart"}
URGENT = 100


def churn_pod(name, cores, *, apart, urgent=False):
    rules = {"labels": APART, "affinity": b.away_from(b.term(APART))} if apart else {}
    rules |= {"priorityClassName": f"p{URGENT}"} if urgent else {}
    return b.pod(name, cpu=cores, schedulerName=NAME, **rules)


def _cores(pod):
    return int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def _is_apart(pod):
    return pod["metadata"].get("labels") == APART


def _is_urgent(pod):
    return pod["spec"].get("priority") == URGENT


class Listing:
    """The cluster as a fresh list shows it. Raises AssertionError if a rule is broken."""

    def __init__(self, plane):
        self.free = {node["metadata"]["name"]: CORES for node in plane.list("Node")}
        self.bound, self.pending, self.orphans = [], [], []
        self.apart = Counter()
        for pod in plane.list("Pod", "default"):
            node = pod["spec"].get("nodeName")
            if node in self.free:
                self.bound.append(pod)
                self.free[node] -= _cores(pod)
                self.apart[node] += _is_apart(pod)
            else:
                (self.orphans if node else self.pending).append(pod)
        assert min(self.free.values()) >= 0, f"a node is overbooked: {self.free}"
        assert max(self.apart.values(), default=0) <= 1, f"anti-affinity is broken: {self.apart}"

    def nodes_for(self, pod):
        return {
            node
            for node, free in self.free.items()
            if free >= _cores(pod) and not (_is_apart(pod) and self.apart[node])
        }

    def stranded(self):
        return [pod for pod in self.pending if self.nodes_for(pod) or self._could_preempt(pod)]

    def _could_preempt(self, pod):
        staying = {node: [] for node in self.free}
        for other in filter(_is_urgent, self.bound):
            staying[other["spec"]["nodeName"]].append(other)
        return _is_urgent(pod) and any(
            sum(map(_cores, [pod, *others])) <= CORES and sum(map(_is_apart, [pod, *others])) <= 1
            for others in staying.values()
        )


class Churn:
    def __init__(self, plane, random):
        self._plane, self._random = plane, random
        self._numbers = itertools.count()
        self.node_names = []  # deleted ones too
        plane.create(b.priority_class(URGENT))
        for _ in range(NODES):
            self._add_node()

    def burst(self):
        """Create and delete pods for about two seconds, and replace one node."""
        replacing = self._random.randrange(WAVES)
        for wave in range(WAVES):
            # Listed before each deletion, which could hide a broken rule.
            listing = self.listing()
            leaving = self._some(listing.bound, 8) + self._some(listing.pending[10:], 10)
            for pod in leaving:
                self._delete("Pod", pod["metadata"]["name"])
            if wave == replacing:
                self._delete("Node", self._random.choice(sorted(listing.free)))
                self._add_node()
            for _ in range(BURST // WAVES):
                cores, apart = self._random.choice([1, 1, 2, 3]), self._random.random() < 0.3
                self._create(churn_pod(f"p{next(self._numbers)}", cores, apart=apart))
            # It needs a whole node, so it must nearly always preempt.
            self._create(churn_pod(f"p{next(self._numbers)}", CORES, apart=False, urgent=True))
            time.sleep(0.2)

    def listing(self):
        listing = _persist(lambda: Listing(self._plane))
        for pod in listing.orphans:  # The pod garbage collector's part.
            self._delete("Pod", pod["metadata"]["name"])
        return listing

    def _some(self, pods, count):
        return self._random.sample(pods, min(count, len(pods)))

    def _add_node(self):
        self.node_names.append(f"n{len(self.node_names)}")
        self._create(b.node(self.node_names[-1], cpu=CORES))

    def _create(self, obj):
        _persist(lambda: self._plane.create(obj), done_already=409)

    def _delete(self, kind, name):
        _persist(lambda: self._plane.delete(kind, name), done_already=404)


def _persist(call, done_already=None):
    """Make a call, through a restart of the API server."""

    def attempt():
        try:
            return call()
        except Refused as error:
            return error.status == done_already
        except (OSError, http.client.HTTPException):
            return False

    return wait_for(attempt, 120, interval=0.2, what="the API server")
