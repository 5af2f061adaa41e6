"""Why a rule rejected a node: the words that users see, and the facts that code reads."""

from enum import Enum, auto


class Cause(Enum):
    OTHER = auto()
    SHORTAGE = auto()
    CORDON = auto()
    TAINT = auto()
    NODE_LABELS = auto()
    HOST_PORT = auto()
    SPREAD = auto()
    POD_AFFINITY = auto()
    POD_ANTI_AFFINITY = auto()
    OTHERS_ANTI_AFFINITY = auto()
    CLAIM_IN_USE = auto()
    VOLUME_LOCATION = auto()
    RULE_FAILED = auto()
    """The rule raised on these nodes. The text is the error."""


class Reason(str):
    """Equal to its text, so that reasons merge as kube-scheduler merges them."""

    cause: Cause
    resource: str
    """What is short, if that is the cause."""

    def __new__(cls, text: str, cause: Cause = Cause.OTHER, resource: str = "") -> "Reason":
        reason = super().__new__(cls, text)
        reason.cause, reason.resource = cause, resource
        return reason
