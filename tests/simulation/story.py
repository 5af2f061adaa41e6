"""One seed's story: a small, crowded cluster, twenty seconds of trouble, and then calm."""

import asyncio
import random
from dataclasses import replace
from itertools import count

from extender.ledger.nominations import ANNOTATION
from tests.simulation.api_server import LONGEST_LAG, ApiServer, Weather
from tests.simulation.kube_scheduler import KubeScheduler
from tests.simulation.objects import Claim, Gang, Node, Pod, Volume
from tests.simulation.referee import Referee
from tests.simulation.replica import Replica, rules_with

STEPS = 30
SETTLE_WITHIN = 150  # Half of the five minutes after which the real scheduler would help out.


async def play(seed, log=lambda line: None):
    """Raises AssertionError at the first broken promise. Returns counts of what happened."""
    story = Story(seed, log)
    for _ in range(STEPS):
        story.take_a_step()
        await asyncio.sleep(story.dice.choice([0, 0, 0.003, 0.02, 0.3, 1, 3]))
        story.referee.check_step()
    story.weather.clear()
    if story.dice.random() < 0.2:  # Last, since any later change would make the scheduler retry.
        for _ in range(story.api.seats + 1):
            story.create_pod(cpu=0, licensed=True, loner=False, priority=0)
        await asyncio.sleep(10)
        story.restart_with_one_more_seat()
    for _ in range(SETTLE_WITHIN):
        await asyncio.sleep(1)
        story.referee.check_step()
        if not (complaints := story.referee.unfinished_business()):
            return story.referee.seen
    raise AssertionError("; ".join(complaints))


class Story:
    def __init__(self, seed, log):
        self.dice = dice = random.Random(seed)
        self.style = dice.choice(["ahead", "ahead", "ahead", "decide", "advise"])
        self.api, self.weather = ApiServer(), Weather()
        self.log = lambda line: log(f"{self.api.loop.time():9.3f} {line}")
        self.referee = Referee(self)
        self.api.on_change, self.api.on_eviction = self._changed, self._evicted
        self._numbers = count()
        self.had_bad_weather = False
        for number in range(dice.randint(2, 4)):
            self._add_node(f"n{number}")
        self.replicas = [self._new_replica(), self._new_replica()]
        self.leader, self.scheduler = 0, None
        self._lead(0)

    def take_a_step(self):
        steps = {
            self.create_pod: 10,
            self.create_burst: 3,
            self.create_urgent_pod: 4,
            self.create_pod_with_claim: 2,
            self.create_gang: 3 * (self.style != "advise"),
            self.create_pods_for_users_rules: 2,
            self.create_odd_pod: 1,
            self.reload_with_one_more_seat: 0.5,
            self.delete_pod: 10,
            self.replace_pod: 2,
            self.change_node: 3,
            self.change_weather: 2,
            self.restart_extender: 1,
            self.fail_over: 1,
        }
        step = self.dice.choices(list(steps), list(steps.values()))[0]
        self.log(step.__name__)
        step()

    def create_pod(self, **fields):
        dice, number = self.dice, next(self._numbers)
        usual = {"name": f"p{number}", "cpu": dice.randint(1, 3), "loner": dice.random() < 0.15}
        usual |= {"priority": dice.choice([0, 0, 0, 5]), "grace": dice.choice([0, 0, 1, 8])}
        self.api.put(Pod(uid=f"u{number}", created=self.api.loop.time(), **usual | fields))

    def create_burst(self):
        for _ in range(self.dice.randint(3, 6)):
            self.create_pod(cpu=1)
        if self.dice.random() < 0.3:
            self._in_mid_batch(self.dice.choice([self.fail_over, self.restart_extender]))

    def create_urgent_pod(self):
        self.create_pod(priority=self.dice.choice([5, 10]), cpu=self.dice.randint(2, 4))

    def create_pod_with_claim(self):
        claim = Claim(f"c{next(self._numbers)}")
        self.api.put(claim)
        self.create_pod(claim=claim.name)

    def create_gang(self):
        dice = self.dice
        gang = Gang(f"g{next(self._numbers)}", dice.randint(2, 4), dice.random() < 0.4)
        shape = {"cpu": dice.randint(1, 2), "priority": dice.choice([0, 0, 5, 10]), "loner": False}
        gap = dice.choice([0, 0, 0.4])
        for number in range(gang.minimum):
            self._later(number * gap, lambda: self.create_pod(gang=gang, **shape))
        if dice.random() < 0.3:
            self._in_mid_batch(dice.choice([self.fail_over, self.restart_extender]))

    def create_pods_for_users_rules(self):
        wants_a_seat = self.dice.random() < 0.5
        for _ in range(3):
            share = 0 if wants_a_seat else self.dice.randint(2, 3)
            self.create_pod(cpu=1, licensed=wants_a_seat, gpu_memory=share)

    def reload_with_one_more_seat(self):
        self.api.seats += 1
        for replica in self.replicas:
            replica.service.use(rules_with(self.api.seats))

    def restart_with_one_more_seat(self):
        self.restart_extender()
        self.reload_with_one_more_seat()

    def create_odd_pod(self):
        """Another scheduler's pod, or one whose author has written a nomination on it."""
        if self.dice.random() < 0.5:
            self.create_pod(scheduler="another")
            return
        self.create_pod(name=(name := f"forged{next(self._numbers)}"), cpu=100, priority=10)
        forged = f"{self.api.pods[name].uid} n0"
        self.api.update(self.api.pods[name], annotations={ANNOTATION: forged})

    def delete_pod(self):
        if pod := self._any_pod():
            for each in self.api.members(pod.gang) if pod.gang else [pod]:
                self.api.delete_pod(each)
            self.referee.excuse(pod.gang)

    def replace_pod(self):
        """As a StatefulSet does: the same name, and at once."""
        if (pod := self._any_pod()) and not pod.gang:
            self.api.delete_pod(pod, at_once=True)
            self.create_pod(name=pod.name, cpu=pod.cpu, priority=pod.priority, claim=pod.claim)

    def change_node(self):
        name = f"n{self.dice.randrange(5)}"
        if not (node := self.api.nodes.get(name)):
            self._add_node(name)
        elif self.dice.random() < 0.8 or len(self.api.nodes) == 1:
            self.api.put(replace(node, tainted=not node.tainted))
        else:
            self.api.remove(node)
            for pod in self.api.bound():
                if pod.node == name:
                    self.api.delete_pod(pod, at_once=True)
                    self.referee.excuse(pod.gang)

    def change_weather(self):
        self.had_bad_weather = True
        self.weather.latency = self.dice.choice([0.005, 0.005, 0.1, 1])
        self.weather.failure_rate = self.dice.choice([0, 0.1, 0.3, 0.7])

    def restart_extender(self, index=None):
        index = self.leader if index is None else index
        if self.replicas[index].is_alive:
            self.replicas[index].kill()
            self.referee.note_interruption()
            self._later(self.dice.uniform(0.5, 3), lambda: self._start_replica(index))

    def fail_over(self):
        """The leader's scheduler stops, and half the time its extender with it."""
        if self.scheduler:
            self.scheduler.stop()
            self.scheduler = None
            self.referee.note_interruption()
            is_killed = self.dice.random() < 0.5
            if is_killed:
                self.restart_extender()
            self._later(LONGEST_LAG if is_killed else 15, lambda: self._lead(1 - self.leader))

    def _lead(self, index):
        self.leader = index
        self.log(f"replica {index} leads, in {self.style} mode")
        self.scheduler = KubeScheduler(
            self.api, self.dice, lambda: self.replicas[index], self.style
        )

    def _start_replica(self, index):
        self.log(f"replica {index} starts")
        self.replicas[index] = self._new_replica()

    def _new_replica(self):
        replica = Replica(self.api, self.weather, self.dice, self.referee.check_write)
        self.referee.follow(replica)
        return replica

    def _add_node(self, name):
        number = int(name[1:])
        self.api.put(Node(name, cpu=4 + 2 * (number % 2), rack=f"r{number // 2}"))

    def _any_pod(self):
        return self.dice.choice(list(self.api.pods.values())) if self.api.pods else None

    def _in_mid_batch(self, mishap):
        self._later(self.dice.uniform(0.005, 0.02) + self.weather.latency / 2, mishap)

    def _later(self, seconds, action):
        def act():
            self.referee.awaited -= 1
            action()

        self.referee.awaited += 1
        self.api.loop.call_later(seconds, act)

    def _changed(self, before, after):
        self.log(after or f"deleted {before}")
        self.referee.check_change(before, after)
        if isinstance(after, Claim) and after.selected and not after.bound:
            self._later(self.dice.choice([0.5, 3, 12]), lambda: self._provision(after))

    def _provision(self, claim):
        if self.dice.random() < 0.3:
            self.api.put(replace(claim, selected=""))
        else:
            self.api.put(Volume(claim.name, claim.selected))
            self.api.put(replace(claim, bound=True))

    def _evicted(self, victim):
        """A Job always replaces its pod."""
        if victim.gang or self.dice.random() < 0.3:
            shape = {name: getattr(victim, name) for name in ("cpu", "priority", "loner", "gang")}
            self._later(victim.grace + 0.1, lambda: self.create_pod(**shape))
