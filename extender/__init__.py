"""What a plugin imports to write its own rules."""

from extender.rules.user.declarations import predicate, priority
from extender.rules.user.outside import Api, OutsideData, outside_data
from extender.rules.user.views import Cluster, Node, Owner, Pod, to_units
from extender.rules.user.watched import Watch, watch

__all__ = [
    "Api",
    "Cluster",
    "Node",
    "OutsideData",
    "Owner",
    "Pod",
    "Watch",
    "outside_data",
    "predicate",
    "priority",
    "to_units",
    "watch",
]
