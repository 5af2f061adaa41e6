"""Preemption over time: at most one set of victims for a pod, until they are gone."""

import asyncio
import time
from collections.abc import Coroutine, Mapping
from typing import NamedTuple

import structlog

from extender.actions.backend import Backend
from extender.cache.nodeset import NodeSet
from extender.engine.decision import Preemption
from extender.engine.pipeline import Engine
from extender.engine.preemption import amend, best_candidate
from extender.kube.errors import KubeError
from extender.ledger.ledger import Ledger
from extender.ledger.nominations import PATIENCE, Nomination
from extender.model.pod import Pod
from extender.telemetry.history import History, Outcome
from extender.telemetry.metrics import Metrics

# A long search that finds nothing is not repeated for this many times its length.
REST_FACTOR = 20
LONG_SEARCH = 0.005
EVICTION_RETRY_DELAYS = (0.2, 1.0)

log = structlog.get_logger()


class Victims(NamedTuple):
    uids: list[str]
    budget_violations: int


class Preemptor:
    def __init__(
        self, ledger: Ledger, engine: Engine, backend: Backend, history: History, metrics: Metrics
    ) -> None:
        self._ledger = ledger
        self._nominations = ledger.nominations
        self._engine = engine
        self._backend = backend
        self._history = history
        self._metrics = metrics
        self._tried_alone = ""
        self._resting_until: dict[str, float] = {}
        self._carrying_out: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def make_room(self, pod: Pod, offered: NodeSet) -> None:
        """Decide mode: start evictions for a pod that fits none of the nodes, if that is due."""
        now = time.monotonic()
        nominated = self._nominations.node_of(pod)
        if self._nominations.is_waiting(pod, now):
            if pod.nominated_node != nominated:  # Any Error makes the scheduler wipe it.
                self._publish(pod)
            return
        # The scheduler first tries the nominated node alone, and another node may need no victims.
        # A pod pinned to that node gets the same call twice in a row, and preempts on the second.
        is_alone = bool(offered) and offered == self._ledger.cluster.nodes.bit(pod.nominated_node)
        is_first_try = is_alone and self._tried_alone != pod.uid
        self._tried_alone = pod.uid if is_first_try else ""
        if is_first_try or self.is_resting(pod):
            return
        if candidate := self.search(pod, offered):
            victims = {candidate.node: frozenset(victim.uid for victim in candidate.victims)}
            nomination = Nomination(pod, victims, now + PATIENCE, evicting=True)
            self._nominations.record(nomination)
            self._carrying_out.add(pod.uid)
            self._spawn(self._carry_out(nomination, candidate))
        elif nominated:
            self._withdraw(pod)

    def review(self, pod: Pod, proposed: Mapping[str, list[str]]) -> dict[str, Victims]:
        """Advise mode: correct the scheduler's victims, given as UIDs by node."""
        now = time.monotonic()
        self._nominations.notice(pod)
        nomination = self._nominations.of(pod)
        if nomination and self._nominations.is_waiting(pod, now):
            # The same victims may be named again, in case the scheduler failed to evict them.
            chosen = nomination.victims
            if not all(
                n in proposed and uids.issuperset(proposed[n]) for n, uids in chosen.items()
            ):
                return {}
            again = self._amend(pod, {node: proposed[node] for node in chosen})
            return {node: v for node, v in again.items() if chosen[node].issuperset(v.uids)}
        accepted = self._amend(pod, proposed)
        if accepted:
            victims = {node: frozenset(v.uids) for node, v in accepted.items()}
            self._nominations.record(Nomination(pod, victims, now + PATIENCE))
            self._metrics.preemptions.labels("advise").inc()
        return accepted

    def search(self, pod: Pod, nodes: NodeSet) -> Preemption | None:
        started = time.monotonic()
        candidate = best_candidate(self._engine, pod, nodes)
        now = time.monotonic()
        if candidate:
            self._metrics.preempt_seconds.observe(now - started)
        elif now - started > LONG_SEARCH:
            self._resting_until = {u: t for u, t in self._resting_until.items() if t > now}
            self._resting_until[pod.uid] = now + (now - started) * REST_FACTOR
        return candidate

    def is_resting(self, pod: Pod) -> bool:
        return time.monotonic() < self._resting_until.get(pod.uid, 0)

    async def finish(self) -> None:
        """Wait for the evictions that are under way."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _amend(self, pod: Pod, proposed: Mapping[str, list[str]]) -> dict[str, Victims]:
        accepted = {}
        for name, uids in proposed.items() if pod.spec.may_preempt else ():
            node = self._ledger.cluster.nodes.get(name)
            if not node:
                continue
            uids = list(dict.fromkeys(uids))
            unseen = [uid for uid in uids if uid not in node.pods]  # Our watch is behind, or ahead.
            known = [node.pods[uid] for uid in uids if uid in node.pods]
            candidate = amend(self._engine, pod, node, known)
            if candidate and (candidate.victims or unseen):
                uids = [victim.uid for victim in candidate.victims] + unseen
                accepted[name] = Victims(uids, candidate.budget_violations)
        return accepted

    async def _carry_out(self, nomination: Nomination, candidate: Preemption) -> None:
        pod = nomination.pod
        evicted: list[str] = []
        try:
            # The request body proves nothing: the pod must really be waiting, as it was described.
            real = await self._backend.read_pod(pod.namespace, pod.name)
            if real and _is_waiting_as(real, pod) and self._is_wanted(nomination):
                await self._backend.nominate(real, candidate.node, nomination.annotation())
                self._displace_nominees(pod, candidate.node)
                self._metrics.preemptions.labels("decide").inc()
                names = [victim.full_name for victim in candidate.victims]
                log.info("preempting", pod=pod.full_name, node=candidate.node, victims=names)
                self._history.add(
                    pod.full_name, Outcome.PREEMPTING, node=candidate.node, message=", ".join(names)
                )
                for victim in candidate.victims:
                    if self._is_wanted(nomination):
                        await self._evict(victim, pod)
                        evicted.append(victim.uid)
                        self._metrics.evictions.inc()
        except KubeError as error:
            log.warning("preemption failed", pod=pod.full_name, error=str(error))
        finally:
            self._carrying_out.discard(pod.uid)
            # Wait only for those that are really leaving. After that the pod may preempt afresh.
            nomination.victims = {candidate.node: frozenset(evicted)}
            if not evicted and self._nominations.recorded.get(pod.uid) is nomination:
                self._nominations.forget(pod.uid)
            self._ledger.version += 1

    def _is_wanted(self, nomination: Nomination) -> bool:
        uid = nomination.pod.uid
        is_current = self._nominations.recorded.get(uid) is nomination
        return is_current and uid not in self._ledger.cluster.pods

    async def _evict(self, victim: Pod, preemptor: Pod) -> None:
        for delay in EVICTION_RETRY_DELAYS:
            try:
                return await self._backend.evict(victim, preemptor)
            except KubeError:
                await asyncio.sleep(delay)
        return await self._backend.evict(victim, preemptor)

    def _displace_nominees(self, pod: Pod, node: str) -> None:
        for nominee in list(self._ledger.cluster.nominees.values()):
            # Another scheduler's nominations are its own business.
            is_ours = nominee.spec.scheduler_name == pod.spec.scheduler_name
            if is_ours and nominee.node_name == node and nominee.priority < pod.priority:
                self._withdraw(nominee.on(""))

    def _withdraw(self, pod: Pod) -> None:
        self._nominations.end(pod, time.monotonic())
        self._ledger.version += 1
        self._publish(pod)

    def _publish(self, pod: Pod) -> None:
        async def publish() -> None:
            nomination = self._nominations.of(pod)
            if not nomination or (nomination.node and pod.uid in self._carrying_out):
                return
            annotation = nomination.annotation() if nomination.node else None
            try:
                await self._backend.nominate(pod, nomination.node, annotation)
            except KubeError as error:
                log.warning("cannot update a nomination", pod=pod.full_name, error=str(error))

        self._spawn(publish())

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _is_waiting_as(real: Pod, described: Pod) -> bool:
    is_waiting = not (real.node_name or real.terminating or real.finished or real.spec.gated)
    return is_waiting and real.uid == described.uid and real.asks_the_same_as(described)
