"""What a plugin imports to write its own rules."""

from extender.rules.user.declarations import predicate, priority
from extender.rules.user.outside import Api, OutsideData, outside_data
from extender.rules.user.views import Node, Pod, to_units

__all__ = ["Api", "Node", "OutsideData", "Pod", "outside_data", "predicate", "priority", "to_units"]
