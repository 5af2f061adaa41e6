"""Label selectors as people type them after `kubectl -l`."""

import re

from extender.model.selector import EVERYTHING, Requirement, Selector

_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?"
_KEY = rf"(?:{_WORD}/)?{_WORD}"
_VALUE = rf"(?:{_WORD})?"
_REQUIREMENT = re.compile(
    rf"""\ *+(?:
        !\ *+(?P<absent>{_KEY})
      | (?P<key>{_KEY})(?:
            \ *+(?P<sign>==?|!=)\ *+(?P<value>{_VALUE})
          | \ *+(?P<order>[<>])\ *+(?P<bound>[0-9]{{1,18}})
          | \ ++(?P<word>in|notin)\ *+\((?P<values>\ *+{_VALUE}\ *+(?:,\ *+{_VALUE}\ *+)*)\)
        )?
    )\ *+(?:,(?!\ *\Z)|\Z)""",
    re.VERBOSE,
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}


def parse_selector(text: str) -> Selector:
    """Empty text selects everything. Raises ValueError."""
    if not text.strip():
        return EVERYTHING
    requirements, position = [], 0
    while position < len(text):
        match = _REQUIREMENT.match(text, position)
        if not match:
            raise ValueError(
                f"cannot read the label selector from {text[position : position + 60]!r};"
                " write it as in app=web,tier!=db,zone in (a,b),gpu,!spot"
            )
        requirements.append(_requirement(match))
        position = match.end()
    return tuple(requirements)


def _requirement(match: re.Match[str]) -> Requirement:
    if match["absent"]:
        return Requirement(match["absent"], "DoesNotExist")
    if match["order"]:
        operator = "Gt" if match["order"] == ">" else "Lt"
        return Requirement(match["key"], operator, frozenset([match["bound"]]))
    if written := match["sign"] or match["word"]:
        values = (match["value"] or match["values"] or "").split(",")
        return Requirement(match["key"], _OPERATORS[written], frozenset(map(str.strip, values)))
    return Requirement(match["key"], "Exists")
