"""Label selectors, and the node selector terms built on them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from extender.model.fields import FieldError, Json, each, optional, text, text_map, texts

_SET_OPERATORS = ("In", "NotIn")
_KEY_OPERATORS = ("Exists", "DoesNotExist")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")
_INTEGER = re.compile(r"[+-]?[0-9]{1,63}")


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value passes. None stands for an absent label."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        (bound,) = self.values
        number = _int64(value or "")
        if number is None:
            return False
        return number > int(bound) if self.operator == "Gt" else number < int(bound)


Selector = tuple[Requirement, ...]
"""Requirements that must all hold."""

EVERYTHING: Selector = ()
NOTHING: Selector = (Requirement("", "In"),)


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    for requirement in selector:  # noqa: SIM110 - a generator would double the cost
        if not requirement.accepts(labels.get(requirement.key)):
            return False
    return True


def equal_to(labels: Mapping[str, str]) -> Selector:
    return tuple([Requirement(key, "In", frozenset([labels[key]])) for key in sorted(labels)])


def label_selector(parent: Json, key: str) -> Selector:
    """Read a LabelSelector. An absent one matches nothing; an empty one, everything."""
    selector = optional(parent, key, _label_selector)
    return NOTHING if selector is None else selector


def _label_selector(raw: Json) -> Selector:
    return equal_to(text_map(raw, "matchLabels")) + each(raw, "matchExpressions", _label_expression)


def _expression(raw: Json) -> Requirement:
    return Requirement(text(raw, "key"), text(raw, "operator"), frozenset(texts(raw, "values")))


def _label_expression(raw: Json) -> Requirement:
    requirement = _expression(raw)
    if requirement.operator not in _SET_OPERATORS + _KEY_OPERATORS:
        raise FieldError("must be In, NotIn, Exists or DoesNotExist", "operator")
    return requirement


class NodeTerm(NamedTuple):
    labels: Selector
    names: Selector = ()
    """From matchFields: requirements on the node's name."""


NO_NODE = NodeTerm(NOTHING)


def parse_node_term(raw: Json) -> NodeTerm:
    """Read a NodeSelectorTerm. One that is empty or malformed matches no node."""
    labels = each(raw, "matchExpressions", _expression)
    names = each(raw, "matchFields", _expression)
    if not labels and not names:
        return NO_NODE
    if not all(map(_is_name_requirement, names)):
        return NO_NODE
    return NodeTerm(labels if all(map(_is_node_requirement, labels)) else NOTHING, names)


def node_terms(parent: Json, key: str) -> tuple[NodeTerm, ...] | None:
    """Read a NodeSelector: terms of which any must hold, or None where there is no selector."""
    return optional(parent, key, each, "nodeSelectorTerms", parse_node_term)


def _is_name_requirement(requirement: Requirement) -> bool:
    key, operator, values = requirement
    return key == "metadata.name" and operator in _SET_OPERATORS and len(values) == 1


def _is_node_requirement(requirement: Requirement) -> bool:
    key, operator, values = requirement
    if not key or not all(map(_LABEL_VALUE.fullmatch, values)):
        return False
    if operator in ("Gt", "Lt"):
        return len(values) == 1 and _int64(min(values)) is not None
    return operator in (_SET_OPERATORS if values else _KEY_OPERATORS)


def _int64(value: str) -> int | None:
    return int(value) if _INTEGER.fullmatch(value) and -(2**63) <= int(value) < 2**63 else None
