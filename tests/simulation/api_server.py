"""A model API server: the true state, watches that lag, and requests that fail or are lost."""

import asyncio
from collections import Counter
from dataclasses import replace

from extender.actions.api_backend import WAKE_ANNOTATION
from extender.kube.errors import ApiError, Unreachable
from tests.simulation.objects import KIND_NAMES, TrueState

LONGEST_LAG = 4.0
INSTANT = 1e-6


class ApiServer(TrueState):
    def __init__(self):
        super().__init__()
        self.loop = asyncio.get_running_loop()
        self.watches = []
        self.events = Counter()
        """By the pod's UID and the reason."""
        self.brought_late = set()
        """Pods that the scheduler bound again, long after they were bound, and announced again."""
        self.bound_at = {}
        self.on_change = lambda before, after: None
        self.on_eviction = lambda victim: None

    def put(self, obj, deleted=False):
        before = self.by_kind[type(obj)].get(obj.name)
        if deleted or before != obj:
            self.apply(obj, deleted)
            for watch in self.watches:
                watch.send(obj, deleted)
            self.on_change(before, None if deleted else obj)

    def remove(self, obj):
        self.put(obj, deleted=True)

    def update(self, pod, **changes):
        if pod := self.current(pod):
            self.put(replace(pod, **changes))

    def delete_pod(self, pod, at_once=False):
        if not (pod := self.current(pod)):
            return
        if at_once or not pod.node or not pod.grace:
            self.remove(pod)
        elif not pod.terminating:
            self.update(pod, terminating=True)
            self.loop.call_later(pod.grace, self.delete_pod, pod, True)

    def evict(self, victim):
        if (victim := self.current(victim)) and not victim.terminating:
            self.delete_pod(victim)
            self.on_eviction(victim)


class Watch:
    """Delivers the changes of each kind in order, and each kind with a lag of its own."""

    def __init__(self, api, dice, deliver):
        self._api, self._dice, self._deliver = api, dice, deliver
        self._lags = {kind: dice.choice([0.002, 0.002, 0.05, 0.5, 2]) for kind in KIND_NAMES}
        self._busy_until = dict.fromkeys(KIND_NAMES, 0.0)
        for obj in api.everything():
            deliver(obj, False)
        api.watches.append(self)

    def send(self, obj, deleted):
        kind, loop = type(obj), self._api.loop
        has_stalled = self._dice.random() < 0.02
        lag = self._dice.uniform(0, LONGEST_LAG if has_stalled else self._lags[kind])
        self._busy_until[kind] = max(self._busy_until[kind] + INSTANT, loop.time() + lag)
        loop.call_at(self._busy_until[kind], self._deliver_if_open, obj, deleted)

    async def catch_up(self):
        behind = max(self._busy_until.values()) - self._api.loop.time()
        await asyncio.sleep(max(behind, 0) + 0.002)

    def close(self):
        self._api.watches.remove(self)

    def _deliver_if_open(self, obj, deleted):
        if self in self._api.watches:
            self._deliver(obj, deleted)


class Weather:
    """How the API server treats requests at the moment."""

    def __init__(self):
        self.clear()

    def clear(self):
        self.latency, self.failure_rate = 0.005, 0.0


class Client:
    """Stands in for KubeClient. `on_write` is told of each write that takes effect."""

    FAULTS = ("refused", "throttled", "error", "reply lost", "request lost", "late")

    def __init__(self, api, weather, dice, on_write):
        self._api, self._weather, self._dice, self._on_write = api, weather, dice, on_write
        self._event_names = set()
        self.is_connected = True

    async def get_pod(self, namespace, name):
        pods = self._api.pods
        return await self._request(lambda: pods[name].json() if name in pods else None)

    async def bind(self, namespace, name, uid, node, annotations, *, send_by, timeout):
        def act():
            pod = self._pod(name, uid)
            if pod.node or pod.terminating:
                raise ApiError(409, f"pod {name} is already assigned")
            self._on_write("bind", pod)
            self._api.bound_at[uid] = self._api.loop.time()
            notes = pod.annotations | dict(annotations or {})
            self._api.update(pod, node=node, marked_unschedulable=False, annotations=notes)

        await self._request(act)

    async def patch_pod(self, namespace, name, uid, patch, *, status=False):
        def act():
            pod = self._pod(name, uid)
            self._on_write("patch", pod)
            notes = pod.annotations | patch["metadata"]["annotations"]
            if WAKE_ANNOTATION in patch["metadata"]["annotations"]:
                notes[WAKE_ANNOTATION] = str(self._api.loop.time())  # Not the real clock's time.
            changes = {"annotations": {key: text for key, text in notes.items() if text}}
            if "nominatedNodeName" in patch["status"]:
                changes["nominated"] = patch["status"]["nominatedNodeName"] or ""
            for condition in patch["status"].get("conditions", []):
                if condition["type"] == "PodScheduled":
                    changes["marked_unschedulable"] = False
                else:
                    changes["preempted"] = True
            self._api.update(pod, **changes)

        await self._request(act)

    async def delete_pod(self, namespace, name, uid):
        def act():
            victim = self._pod(name, uid)
            self._on_write("evict", victim)
            self._api.evict(victim)

        await self._request(act)

    async def create_event(self, namespace, event):
        def act():
            if event["metadata"]["name"] in self._event_names:
                raise ApiError(409, "the event already exists")
            self._event_names.add(event["metadata"]["name"])
            self._api.events[event["involvedObject"]["uid"], event["reason"]] += 1

        await self._request(act)

    def _pod(self, name, uid):
        if name not in self._api.pods:
            raise ApiError(404, f"pod {name} not found")
        if self._api.pods[name].uid != uid:
            raise ApiError(409, "Precondition failed: UID in precondition")
        return self._api.pods[name]

    async def _request(self, act):
        dice, weather = self._dice, self._weather
        fault = dice.choice(self.FAULTS) if dice.random() < weather.failure_rate else None
        await asyncio.sleep(dice.uniform(0, weather.latency))
        if fault == "refused" or not self.is_connected:
            raise Unreachable("connection refused", sent=False)
        if fault == "throttled":
            raise ApiError(429, "too many requests", retry_after=1)
        if fault == "error":
            raise ApiError(500, "etcd is unavailable")
        if fault == "request lost":
            await asyncio.sleep(dice.uniform(0, 10))
            raise Unreachable("timed out", sent=True)
        if fault == "late":  # A gateway gives up, and the server then acts all the same.
            self._api.loop.call_later(dice.uniform(0, 2), self._act_unheard, act)
            raise ApiError(504, "gateway timeout")
        answer = act()
        await asyncio.sleep(dice.uniform(0, weather.latency))
        if fault == "reply lost":
            raise Unreachable("connection reset", sent=True)
        return answer

    def _act_unheard(self, act):
        try:
            return self.is_connected and act()
        except ApiError:
            return None
