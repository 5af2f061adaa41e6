"""Who keeps time for users' rules and hears of their failures. The engine has no clock or log."""

from contextlib import AbstractContextManager, nullcontext

from extender.model.pod import Pod
from extender.rules.contract import RuleError
from extender.rules.user.declarations import Declaration


class Supervisor:
    """This one keeps no time, and only remembers the last failure."""

    def __init__(self) -> None:
        self.last_failure: RuleError | None = None

    def running(self, rule: Declaration, pod: Pod) -> AbstractContextManager[object]:
        """Around each run of a rule's code. It may raise Overrun, at the start or within."""
        return nullcontext()

    def failed(self, rule: Declaration, pod: Pod, error: RuleError) -> None:
        """Of a failure that the decision outlives: nodes were rejected, or scored 0."""
        self.last_failure = error
