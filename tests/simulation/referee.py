"""The promises, checked on the true state by arithmetic that shares nothing with the engine."""

from collections import Counter

from extender.ledger.nominations import Phase
from extender.ledger.reservations import Stage
from tests.simulation.api_server import LONGEST_LAG
from tests.simulation.objects import SCHEDULER, Node, Pod

# Seconds for which a hold may outlive its reason: one that a watch shows, and one that none does.
SHOWN_WITHIN = LONGEST_LAG + 2
TIMED_OUT_WITHIN = 30 + SHOWN_WITHIN


class Referee:
    def __init__(self, story):
        self._story, self._api = story, story.api
        self.seen = Counter()
        self.awaited = 0
        """How many of the story's own events are still to come."""
        self._pointless_since = {}
        self._always_fitted = {}  # By nomination: nodes that have had room since it was chosen.
        self._victims_of = {}
        self._excused_gangs = set()
        self._node_lost_at = -SHOWN_WITHIN
        self._may_lack_events = False
        self._failures = []
        self._api.loop.set_exception_handler(lambda _, details: self._fail(f"uncaught: {details}"))

    def excuse(self, gang):
        """Something other than scheduling has taken members from this gang."""
        self._excused_gangs.add(gang)

    def note_interruption(self):
        self.seen["interruptions"] += 1
        self._may_lack_events = True

    # After each change in the API server.

    def check_change(self, before, after):
        if isinstance(after, Pod) and after.node and not (before and before.node):
            self._check_not_overbooked(after)
        if isinstance(before, Node) and (not after or after.tainted):
            self._node_lost_at = self._api.loop.time()
        if isinstance(after, Pod) and after.gang and after.node and self._is_node_just_lost():
            self.excuse(after.gang)
        if isinstance(before, Node):  # The room that was held for the rest may have gone with it.
            self._excused_gangs.update(self._split_gangs())
        self._narrow_always_fitted()

    def check_write(self, replica, verb, pod):
        self.seen[verb] += 1
        if pod.scheduler != SCHEDULER:
            self._fail(f"{verb} of {pod.name}, which is another scheduler's")
        if not replica.was_called and verb != "patch":
            self._fail(f"{verb} of {pod.name} by a standby")

    def _check_not_overbooked(self, pod):
        if node := self._api.nodes.get(pod.node):
            if not self._api.has_room(pod, node, self._api.bound()):
                self._fail(f"{pod.name} overbooks {node.name}")
        else:
            self._api.loop.call_soon(self._api.delete_pod, pod, True)  # As the collector would.
            self.excuse(pod.gang)

    def _is_node_just_lost(self):
        return self._api.loop.time() < self._node_lost_at + SHOWN_WITHIN

    # Evictions. One is needless if the pod had room elsewhere from the choice to the deed.

    def follow(self, replica):
        nominations = replica.ledger.nominations
        record, advance = nominations.record, nominations.advance

        def record_and_note(plan, phase, *args):
            nomination = record(plan, phase, *args)
            uid = plan.placements[0].pod.uid
            if phase is Phase.CHOSEN:
                self._always_fitted.setdefault((replica, uid), set(self._api.nodes))
                self._narrow_always_fitted()
            self.seen["turns"] += phase is Phase.TURN
            return nomination

        def advance_and_check(nomination, phase):
            if phase is Phase.EVICTING and replica.is_alive:
                self._check_needed(replica, nomination)
            advance(nomination, phase)

        nominations.record, nominations.advance = record_and_note, advance_and_check

    def _check_needed(self, replica, nomination):
        self._narrow_always_fitted()
        for uid, nominee in nomination.nominees.items():
            roomy = self._always_fitted.pop((replica, uid), None)
            victims = [replica.ledger.cluster.pods[victim] for victim in nomination.victims]
            if roomy and not all(victim.terminating for victim in victims):
                self._fail(f"needless eviction: {nominee.name} had room on {sorted(roomy)}")
            if any(victim.priority >= nominee.priority for victim in victims):
                self._fail(f"{nominee.name} evicts a pod that is as important")
            self._victims_of.setdefault(uid, set()).update(nomination.victims)
        self.seen["preemptions"] += 1

    def _narrow_always_fitted(self):
        pods = {pod.uid: pod for pod in self._api.pods.values()} if self._always_fitted else {}
        for (replica, uid), nodes in list(self._always_fitted.items()):
            pod, nomination = pods.get(uid), replica.ledger.nominations.of(uid)
            if (
                not pod
                or pod.gang
                or pod.gpu_memory
                or not nomination
                or nomination.phase is not Phase.CHOSEN
            ):
                del self._always_fitted[replica, uid]
                continue
            on_their_way_out = self._victims_of.get(uid, ())
            staying = [
                p for p in self._api.bound() if not p.terminating or p.uid not in on_their_way_out
            ]
            nodes &= self._api.nodes_for(pod, [*staying, *_holds_against(pod, replica.ledger)])

    def _fail(self, message):
        """Raised later, outside the extender, which might catch it."""
        self._failures.append(message)

    # After each step.

    def check_step(self):
        story, now = self._story, self._api.loop.time()
        assert not self._failures, self._failures[0]
        alive = [replica for replica in story.replicas if replica.is_alive]
        for part in filter(None, [story.scheduler, *alive]):
            part.raise_if_crashed()
        earlier, self._pointless_since = self._pointless_since, {}
        for replica in alive:
            for hold, why, allowance in self._pointless_holds(replica):
                since = self._pointless_since[hold, why] = earlier.get((hold, why), now)
                assert now - since <= allowance, f"room has been held for {now - since:.0f} s {why}"
        self._narrow_always_fitted()

    def _pointless_holds(self, replica):
        api, scheduler = self._api, self._story.scheduler
        for held in replica.ledger.reservations.values():
            pod, name = api.current(held.pod), held.pod.name
            is_attempted = pod and scheduler and pod.uid in scheduler.attempts
            if claim := pod and api.claims.get(pod.claim):
                is_attempted = is_attempted or (claim.selected and not claim.bound)
            if not pod or pod.node:
                yield held, f"for {name}, which is not pending", TIMED_OUT_WITHIN
            elif held.stage is not Stage.AWAITED and not is_attempted:
                yield held, f"for {name}, whose attempt is over", TIMED_OUT_WITHIN
        for nominee in replica.ledger.cluster.nominees.values():
            pod, node = api.current(nominee), api.nodes.get(nominee.node_name)
            nomination = replica.ledger.nominations.of(nominee.uid)
            is_reserved = nominee.uid in replica.ledger.reservations
            if not pod or pod.node:
                ledger = replica.ledger
                was_seen = nominee.uid in ledger.pending or nominee.uid in ledger.departed
                allowance = SHOWN_WITHIN if was_seen else TIMED_OUT_WITHIN
                yield nomination, f"for the nominee {nominee.name}, now gone", allowance
            elif not is_reserved and not (node and api.allows(pod, node) and pod.cpu <= node.cpu):
                yield nomination, f"where {pod.name} can never go", SHOWN_WITHIN + LONGEST_LAG

    # At the end.

    def unfinished_business(self):
        api, story = self._api, self._story
        if self.awaited or any(pod.terminating for pod in api.pods.values()):
            return ["the story has not ended"]
        complaints = [f"gang {gang.name} is split" for gang in self._split_gangs()]
        for pod in api.pods.values():
            if pod.node:
                complaints += self._about_a_bound_pod(pod)
            elif pod.scheduler == SCHEDULER and (prospect := self._prospect(pod)):
                complaints.append(f"{pod.name} is stranded: it {prospect}")
        for replica in story.replicas:
            complaints += [
                f"{r.pod.name} is reserved" for r in replica.ledger.reservations.values()
            ]
        return complaints

    def _about_a_bound_pod(self, pod):
        if pod.marked_unschedulable:
            yield f"{pod.name} is bound, and marked as not scheduled"
        events = self._api.events[pod.uid, "Scheduled"]
        events -= events > 1 and pod.uid in self._api.brought_late
        if events > 1 or not (events or self._may_lack_events or self._story.had_bad_weather):
            yield f"{pod.name} has {events} Scheduled events"

    def _prospect(self, pod):
        api, ledger = self._api, self._story.replicas[self._story.leader].ledger
        turns = [each for each in ledger.nominations if each.phase is Phase.TURN]
        nominees = [
            p for turn in turns if pod.uid not in turn.nominees for p in turn.nominees.values()
        ]
        bound = api.bound() + [_as_held(p) for p in nominees if p.priority >= pod.priority]
        staying = [other for other in bound if other.priority >= pod.priority]
        if pod.gang:
            fits, could_preempt = self._gang_fits(pod, bound), self._gang_fits(pod, staying)
            return "fits" if fits else could_preempt and "could preempt"
        if api.nodes_for(pod, bound):
            return "fits"
        if self._story.style == "advise" and (pod.licensed or pod.gpu_memory):
            return None  # The scheduler preempts only for what its own filters see.
        for name in api.nodes:
            left = [other for other in bound if other.node != name or other in staying]
            if name in api.nodes_for(pod, left):
                return f"could preempt on {name}"
        return None

    def _gang_fits(self, member, placed):
        api, gang = self._api, member.gang
        members = api.members(gang)
        running = [pod for pod in members if pod.node]
        racks = {api.nodes[pod.node].rack for pod in running if pod.node in api.nodes}
        seats = Counter()
        for node in api.nodes.values():
            if not node.tainted and not (gang.in_one_rack and racks and racks != {node.rack}):
                free = node.cpu - sum(pod.cpu for pod in placed if pod.node == node.name)
                seats[node.rack if gang.in_one_rack else ""] += free // member.cpu
        needed = max(1, gang.minimum - len(running))
        return len(members) >= gang.minimum and max(seats.values(), default=0) >= needed

    def _split_gangs(self):
        running = Counter(p.gang for p in self._api.bound() if p.gang and not p.terminating)
        split = [gang for gang, members in running.items() if members < gang.minimum]
        return [gang for gang in split if gang not in self._excused_gangs]


def _holds_against(pod, ledger):
    """The room that the extender is right to count as taken, though no pod is bound there."""
    nominees = [n for n in ledger.cluster.nominees.values() if n.priority >= pod.priority]
    held = [*nominees, *(r.placement.placed for r in ledger.reservations.values())]
    return list(map(_as_held, held))


def _as_held(pod):
    """One of the extender's pods, in the simulation's terms."""
    cpu, labels = pod.requests.get("cpu", 0) // 1000, pod.labels
    marks = {"loner": "app" in labels, "licensed": "licence" in labels}
    return Pod(pod.name, pod.uid, cpu, 0, pod.priority, node=pod.node_name, **marks)
