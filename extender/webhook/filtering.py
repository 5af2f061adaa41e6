"""The filter verb. Nothing runs between two awaits, so a decision and its reservation are one."""

from collections import OrderedDict
from itertools import repeat
from typing import NamedTuple

from extender.actions.backend import Failure
from extender.actions.callers import Mode
from extender.actions.context import Context
from extender.actions.evictor import Evictor
from extender.cache.nodes import Offer
from extender.engine import gangs
from extender.engine.decision import Refusal
from extender.engine.verdict import Verdict
from extender.ledger.reservations import Reservation, Stage
from extender.model.gang import has_our_marks
from extender.model.pod import Pod
from extender.rules.claims import awaits_provisioning
from extender.webhook.calls import Call, Filtered
from extender.webhook.placer import Placer
from extender.webhook.preemptor import Preemptor
from extender.webhook.upkeep import Upkeep
from extender.webhook.waiters import Waiters

REASON_UNKNOWN_NODE = "node(s) were not yet known to the extender"
REASON_GANG_IN_ADVISE = "gangs need the extender's decide mode"

MAX_ADVISED_PODS = 1000


class Advised(NamedTuple):
    pod: Pod
    verdict: Verdict


class Filtering:
    def __init__(
        self,
        context: Context,
        waiters: Waiters,
        placer: Placer,
        preemptor: Preemptor,
        evictor: Evictor,
        upkeep: Upkeep,
    ) -> None:
        self._context = context
        self._ledger = context.ledger
        self._waiters = waiters
        self._placer = placer
        self._preemptor = preemptor
        self._evictor = evictor
        self._upkeep = upkeep
        self.advised: OrderedDict[str, Advised] = OrderedDict()
        """By UID, until the bind arrives. That carries no pod, and our watch may be behind."""
        self._tried_alone = ""
        self._last_reasons: tuple[Offer, Verdict, dict[str, str]] | None = None

    def advise(self, call: Call) -> Filtered:
        context, pod = self._context, call.pod
        with context.cluster.supposing(nodes=call.nodes):
            if settled := self._settled_answer(call):
                return settled
            self._start_afresh(pod)
            offer = context.cluster.nodes.offer(call.names)
            with context.metrics.schedule_seconds.time():
                if has_our_marks(pod):
                    verdict = gangs.refusal(pod, REASON_GANG_IN_ADVISE, offer.nodes).verdict
                else:
                    verdict = context.engine.filter(pod, offer.nodes)
                    verdict.raise_failures()
            failed = self._reasons(offer, verdict)
            names = [name for name in call.names if name not in failed] if failed else call.names
            if not verdict.feasible:
                self._refused(pod, offer, verdict, Mode.ADVISE)
            elif awaits_provisioning(pod, context.cluster):
                # A volume is tied to its node before bind, so a refusal then would strand the pod.
                placement = context.engine.choose(pod, verdict)
                self._ledger.commit([placement], Stage.PROVISIONING, context.clock())
                names = [placement.node]
            else:
                self.advised[pod.uid] = Advised(pod, verdict)
                if len(self.advised) > MAX_ADVISED_PODS:
                    self.advised.popitem(last=False)
        # The scheduler's preemption cannot cure what only we reject, and spins if asked to try.
        unresolvable = failed
        if self._ledger.nominations.is_waiting(pod.uid):
            # But calling the nominated node unresolvable would start a second preemption.
            unresolvable = failed.copy()
            unresolvable.pop(self._ledger.nominations.node_of(pod.uid), None)
        return Filtered(names, failed, unresolvable)

    async def decide(self, call: Call) -> Filtered:
        context, pod = self._context, call.pod
        with context.cluster.supposing(nodes=call.nodes):
            self._placer.complete_split_gangs(pod.spec.scheduler_name)
            if settled := self._settled_answer(call):
                return settled
            offer = context.cluster.nodes.offer(call.names)
            outcome = self._awaited(pod, offer) or self._place(pod, offer)
            if isinstance(outcome, Reservation):
                is_slow = awaits_provisioning(pod, context.cluster)
                stage = Stage.PROVISIONING if is_slow else Stage.HELD
                self._ledger.advance(outcome, stage, context.clock())
                return Filtered([outcome.node])
            self._refused(pod, offer, outcome.verdict, Mode.DECIDE)
            refusal = Filtered([], self._reasons(offer, outcome.verdict))
        if self._may_preempt_now(pod, offer):
            await self._preemptor.make_room(pod, offer.nodes)
        return refusal

    def _settled_answer(self, call: Call) -> Filtered | None:
        """For a pod that is bound or being bound. The scheduler's own bind of it then succeeds."""
        pod = call.pod
        reservation = self._ledger.reservations.get(pod.uid)
        if reservation and not reservation.pinned:
            return None
        if reservation and reservation.stage is Stage.IN_DOUBT:
            raise Failure(f"an earlier bind of pod {pod.full_name} is not settled yet")
        if not (placed := self._ledger.cluster.pods.get(pod.uid)):
            return None
        if placed.node_name not in call.names:
            raise Failure(f"pod {pod.full_name} is already bound")
        return Filtered([placed.node_name])

    def _awaited(self, pod: Pod, offer: Offer) -> Reservation | None:
        """Room that was held before the scheduler brought the pod, if it will do."""
        held = self._ledger.reservations.get(pod.uid)
        if not held or held.stage is not Stage.AWAITED or not held.pod.asks_the_same_as(pod):
            return None
        is_offered = offer.nodes & self._ledger.cluster.nodes.bit(held.node)
        is_victim = self._ledger.nominations.is_victim(pod.uid)
        # A gang's member has nowhere better to go, and its bind checks the node again.
        is_in_doubt = held.node_disturbed and not held.in_gang
        return held if is_offered and not is_in_doubt and not is_victim else None

    def _place(self, pod: Pod, offer: Offer) -> Reservation | Refusal:
        self._start_afresh(pod)
        return self._placer.place(pod, offer.nodes, self._context.engine_for_offered(pod))

    def _start_afresh(self, pod: Pod) -> None:
        self._ledger.release(pod.uid)
        if self._ledger.nominations.is_victim(pod.uid):
            raise Failure(f"pod {pod.full_name} is being preempted")
        self._ledger.nominations.notice(pod)

    def _refused(self, pod: Pod, offer: Offer, verdict: Verdict, mode: Mode) -> None:
        context, nominations = self._context, self._ledger.nominations
        message = verdict.message(offer.nodes.bit_count() + len(offer.unknown))
        self._waiters.refused(pod, offer.nodes, mode, message, by_filter=True)
        context.history.refused(pod, message)
        for rule in {rejection.rule for rejection in verdict.rejections}:
            context.metrics.rule_refusals.labels(rule).inc()
        # A gang's nomination is left to the periodic review, since every member would repeat it.
        if (nomination := nominations.of(pod.uid)) and len(nomination.nominees) == 1:
            self._upkeep.review(nomination)
        nomination, node = nominations.of(pod.uid), nominations.node_of(pod.uid)
        if (
            mode is Mode.DECIDE
            and nomination
            and nomination.should_show
            and pod.nominated_node != node
        ):
            self._evictor.publish_again(pod)

    def _may_preempt_now(self, pod: Pod, offer: Offer) -> bool:
        # The scheduler first tries the nominated node alone, and another node may need no victims.
        # A pod pinned to that node gets the same call twice in a row, and preempts on the second.
        nominated = self._ledger.cluster.nodes.bit(pod.nominated_node)
        is_first_try = bool(nominated) and offer.nodes == nominated and self._tried_alone != pod.uid
        self._tried_alone = pod.uid if is_first_try else ""
        # An offered node that our watch has not shown yet may have room.
        return not is_first_try and not offer.unknown

    def _reasons(self, offer: Offer, verdict: Verdict) -> dict[str, str]:
        """Stuck replicas come one after another, and get the same thousands of entries."""
        # The same Offer object means that no node has come or gone, so sets name the same nodes.
        last = self._last_reasons
        if last and last[0] is offer and last[1] == verdict:
            return last[2]
        failed = dict.fromkeys(offer.unknown, str(verdict.refusal or REASON_UNKNOWN_NODE))
        for message, nodes in verdict.by_message().items():
            failed.update(zip(self._ledger.cluster.nodes.names(nodes), repeat(message)))
        self._last_reasons = (offer, verdict, failed)
        return failed
