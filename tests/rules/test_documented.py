"""The table in docs/rules.md has the code's names, defaults and reasons."""

import inspect
import re
from pathlib import Path

from extender.engine import builtin
from extender.rules.predicates import node_condition, volume_limits
from tests import builders as b

PAGE = (Path(__file__).parents[2] / "docs" / "rules.md").read_text(encoding="utf-8")
TABLE = PAGE.partition("## Every rule")[2].partition("\n## ")[0]
ROWS = {
    name: (cells[2].strip(), set(re.findall("`(.+?)`", cells[4])))
    for cells in (line.split("|") for line in TABLE.splitlines() if line.startswith("| `"))
    for name in re.findall("`(.+?)`", cells[1])
}
PREDICATES = [*builtin.PREDICATES, *builtin.PREDICATES_BY_ARGUMENT.items()]


def reasons_of(name, rule):
    if name == "PodFitsResources":
        engine = b.engine_of(b.node("n", extra={"pods": "0"}))
        message = b.verdicts(engine, b.pod("p", extra={"a/b": 1}))["n"]
        return set(message.replace("a/b", "RESOURCE").split(", "))
    if name == "CheckNodeCondition":
        reasons = {reason for _, reason in node_condition._HEALTHY.values()}
        return reasons | {node_condition.unschedulable.REASON}
    if hasattr(rule, "reason"):
        return {rule.reason}
    if isinstance(rule, volume_limits.DiskLimit):
        return {volume_limits.REASON}
    constants = vars(inspect.getmodule(rule)).items()
    return {text.format("DRIVER") for key, text in constants if key.startswith("REASON")}


def test_every_name_is_listed():
    by_argument = [*builtin.PREDICATES_BY_ARGUMENT, *builtin.PRIORITIES_BY_ARGUMENT]
    assert set(ROWS) == {*builtin.PREDICATE_NAMES, *builtin.PRIORITY_NAMES, *by_argument}


def test_the_reasons_are_the_codes():
    for name, rule in PREDICATES:
        assert ROWS[name][1] == reasons_of(name, rule), name


def test_the_defaults_are_the_codes():
    policy = b.policy_of()
    defaults = {predicate.name: "on" for predicate in policy.predicates}
    defaults |= dict.fromkeys([*builtin.PREDICATE_ALIASES], "on")
    defaults |= dict.fromkeys(builtin.MANDATORY_PREDICATES, "always")
    defaults |= {priority.name: f"weight {priority.weight}" for priority in policy.priorities}
    assert {name: default for name, (default, _) in ROWS.items() if default != "off"} == defaults
