"""What the parts of a running extender share."""

from contextlib import suppress

from extender.actions.backend import Backend
from extender.actions.callers import Callers
from extender.actions.writer import Writer
from extender.engine.builtin import VOLUME_BINDING
from extender.engine.pipeline import Engine
from extender.engine.policy import Policy
from extender.feed.feed import Feed
from extender.ledger.ledger import Ledger
from extender.model.pod import Pod
from extender.pacing import Clock
from extender.rules.contract import RuleError
from extender.telemetry.history import History
from extender.telemetry.metrics import MeasuredEngine, Metrics


class Context:
    def __init__(
        self,
        ledger: Ledger,
        policy: Policy,
        feed: Feed,
        backend: Backend,
        scheduler_name: str,
        clock: Clock,
    ) -> None:
        self.ledger = ledger
        self.cluster = ledger.cluster
        self.feed = feed
        self.backend = backend
        self.clock = clock
        self.callers = Callers(scheduler_name, clock)
        self.writer = Writer(clock)
        self.history = History()
        self.metrics = Metrics()
        self.use(policy)
        ledger.on_commit = self._tell_rules

    def use(self, policy: Policy) -> None:
        self.engine: Engine = MeasuredEngine(self.cluster, policy, self.metrics)
        trusting = policy.without_predicate(VOLUME_BINDING)
        self._trusting_engine = MeasuredEngine(self.cluster, trusting, self.metrics)
        self.checks_volumes = len(trusting.predicates) < len(policy.predicates)

    def engine_for_offered(self, pod: Pod) -> Engine:
        """On volumes the scheduler's view counts, since it knows which it has promised."""
        return self._trusting_engine if pod.volumes.claims else self.engine

    def _tell_rules(self, placed: Pod) -> None:
        with suppress(RuleError):  # It is counted, and the placement stands.
            self.engine.committed(placed)
