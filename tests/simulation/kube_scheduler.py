"""A model of the kube-scheduler that holds the Lease: its queue, its cycle and its bindings.

It has no five-minute sweep, so a pod that the extender forgets stays pending and is found.
"""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from math import inf

from extender.actions.announcer import SCHEDULERS_CHANCE
from extender.actions.backend import Failure
from extender.actions.callers import Mode
from extender.model.pod import parse_pod
from extender.webhook.calls import BindCall, Call
from tests.simulation.api_server import Watch
from tests.simulation.objects import SCHEDULER, Pod, State

CALL_TIMEOUT = 5.0


class KubeScheduler:
    """`replica` gives the extender that it calls. `style` is ahead, decide or advise."""

    def __init__(self, api, dice, replica, style):
        self._api, self._dice, self._replica, self._style = api, dice, replica, style
        self._mode = Mode.ADVISE if style == "advise" else Mode.DECIDE
        self._view = State()
        self._due = {}  # When each queued pod may next be tried. Never, if it is unschedulable.
        self._failures = Counter()
        self._moves = 0
        self._queue_changed = asyncio.Event()
        self.attempts = {}
        """By UID, each pod that is in a cycle, or with its node in a binding."""
        self._watch = Watch(api, dice, self._observe)
        self._tasks = {asyncio.create_task(self._run())}

    def stop(self):
        self._watch.close()
        self.attempts.clear()
        for task in self._tasks:
            task.cancel()

    def raise_if_crashed(self):
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.discard(task)
            task.result()

    def _observe(self, obj, deleted):
        before = self._view.by_kind[type(obj)].get(obj.name)
        self._view.apply(obj, deleted)
        if (
            not isinstance(obj, Pod)
            or (deleted and obj.node)
            or self._frees_its_own(obj, before, deleted)
        ):
            self._moves += 1
            for name in self._due:
                self._retry(name)
        if not isinstance(obj, Pod):
            return
        if deleted or obj.node:
            self._due.pop(obj.name, None)
            self.attempts.pop(obj.uid, None)
        elif not before and obj.scheduler == SCHEDULER:
            self._failures[obj.name] = 0
            self._due[obj.name] = 0
            self._queue_changed.set()
        elif before and before.annotations != obj.annotations:
            self._moves += obj.uid in self.attempts
            self._retry(obj.name)

    def _frees_its_own(self, pod, before, deleted):
        """Room that only its own filters had counted, for a nominated or an assumed pod."""
        if self._mode is not Mode.ADVISE or not before or before.node:
            return False
        held = self.attempts.get(pod.uid, before).node or before.nominated
        return bool(held) and (deleted or held != (pod.node or pod.nominated))

    def _retry(self, name):
        if self._due.get(name) == inf:
            self._due[name] = self._api.loop.time() + min(2 ** (self._failures[name] - 1), 10)
            self._queue_changed.set()

    async def _run(self):
        while True:
            now = self._api.loop.time()
            ready = [self._view.pods[name] for name, due in self._due.items() if due <= now]
            if ready:
                await self._cycle(min(ready, key=lambda pod: (-pod.priority, pod.created)))
                continue
            self._queue_changed.clear()
            soonest = min(self._due.values(), default=inf)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(None if soonest == inf else soonest + 1e-6):
                    await self._queue_changed.wait()

    async def _cycle(self, pod):
        del self._due[pod.name]
        self.attempts[pod.uid], moves = pod, self._moves
        await asyncio.sleep(0.005)
        try:
            names = self._own_filter(pod)
            fitting = await self._filter(pod, [name for name in names if name == pod.nominated])
            fitting = fitting or await self._filter(pod, names)
            if not fitting:
                nominated = await self._preempt(pod) if self._mode is Mode.ADVISE else {}
                self._failed(pod, retry=self._moves != moves, **nominated)
                return
        except (Failure, TimeoutError):
            self._failed(pod, retry=True, nominated="")
            return
        assumed = replace(pod, node=self._dice.choice(fitting))
        if pod.uid in self.attempts:
            self.attempts[pod.uid] = assumed
        self._tasks.add(asyncio.create_task(self._bind(assumed)))

    def _placed(self, pod):
        waiting = (other for other in self._view.pods.values() if not other.node)
        nominees = [replace(p, node=p.nominated) for p in waiting if p.priority >= pod.priority]
        everyone = [*nominees, *self._view.bound(), *self.attempts.values()]
        return list({other.uid: other for other in everyone if other.node}.values())

    def _own_filter(self, pod):
        if self._mode is Mode.ADVISE:
            return sorted(self._view.nodes_for(pod, self._placed(pod)))
        return [name for name in self._view.nodes if self._view.volume_reaches(pod, name)]

    async def _filter(self, pod, names):
        if not names:
            return []
        call, ahead = Call(parse_pod(pod.json()), names), self._style == "ahead"
        return (await self._call(lambda s: s.filter(call, self._mode, ahead=ahead))).names

    async def _preempt(self, pod):
        """Gives the change to the pod's nomination."""
        assumed = [other for other in self.attempts.values() if other.node]
        lower = [o for o in [*self._view.bound(), *assumed] if o.priority < pod.priority]
        here = self._view.nodes.get(pod.nominated)
        is_leaving = any(o.node == pod.nominated and o.terminating and o.preempted for o in lower)
        if here and is_leaving and self._view.allows(pod, here):
            return {}
        proposed = {}
        for node in self._view.nodes.values():
            staying, victims = self._placed(pod), []
            for other in sorted(lower, key=lambda other: other.priority):
                if other.node == node.name and not self._view.has_room(pod, node, staying):
                    staying, victims = [o for o in staying if o.uid != other.uid], [*victims, other]
            if victims and self._view.has_room(pod, node, staying) and self._view.allows(pod, node):
                proposed[node.name] = [victim.uid for victim in victims]
        if not proposed:
            return {"nominated": ""}
        accepted = await self._call(lambda s: s.preempt(parse_pod(pod.json()), proposed))
        if not accepted:
            return {"nominated": ""}
        node = self._dice.choice(sorted(accepted))
        for victim in lower:
            if victim.uid in accepted[node].uids:
                self._api.update(victim, preempted=True)
                self._api.evict(victim)
        return {"nominated": node}

    async def _bind(self, pod):
        call = BindCall("default", pod.name, pod.uid, pod.node)
        try:
            await self._provision(pod)
            if self._api.loop.time() > self._api.bound_at.get(pod.uid, inf) + SCHEDULERS_CHANCE:
                self._api.brought_late.add(pod.uid)
            await self._call(lambda service: service.bind(call, self._mode))
            self._api.events[pod.uid, "Scheduled"] += 1
        except (Failure, TimeoutError):
            self._failed(pod, retry=True, nominated="")
            for name in self._due:  # The room that it had assumed is free again.
                self._retry(name)

    async def _provision(self, pod):
        if not pod.claim or self._view.claims[pod.claim].bound:
            return
        if self._api.claims[pod.claim].selected not in ("", pod.node):
            raise Failure("the claim has changed")
        self._api.put(replace(self._api.claims[pod.claim], selected=pod.node))
        while not self._view.claims[pod.claim].bound:
            await asyncio.sleep(1)
            if not self._api.claims[pod.claim].selected or not self._view.current(pod):
                raise Failure("provisioning failed")

    async def _call(self, verb):
        """The extender goes on with a call that the scheduler has given up on."""
        replica = self._replica()
        if not replica.is_alive:
            raise Failure("connection refused")
        replica.was_called = True
        task = asyncio.create_task(verb(replica.service))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        async with asyncio.timeout(CALL_TIMEOUT):
            answer = await asyncio.shield(task)
        if not replica.is_alive:
            raise Failure("connection reset")
        return answer

    def _failed(self, pod, *, retry, **nomination):
        self.attempts.pop(pod.uid, None)
        # Like the real one, it writes this even on a pod that has been bound meanwhile.
        self._api.update(pod, marked_unschedulable=True, **nomination)
        if (seen := self._view.current(pod)) and not seen.node:
            self._failures[pod.name] += 1
            self._due[pod.name] = inf
            if retry:
                self._retry(pod.name)
