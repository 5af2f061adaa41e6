"""kube-scheduler's checks on a Policy that compare one entry with another."""

from collections.abc import Sequence

from extender.model.fields import FieldError
from extender.policy.extenders import check_extenders
from extender.policy.schema import PolicyFile, Predicate, Priority


def check_policy(policy: PolicyFile) -> None:
    _check_presence("predicates", policy.predicates or (), "labelsPresence")
    _check_presence("priorities", policy.priorities or (), "labelPreference")
    _check_priorities(policy.priorities or ())
    check_extenders(policy.extenders)


def _check_presence(section: str, entries: Sequence[Predicate | Priority], key: str) -> None:
    wanted: dict[str, bool] = {}
    for index, entry in enumerate(entries):
        if (argument := entry.argument.get(key)) is None:
            continue
        for label in argument["labels"] if "labels" in argument else [argument["label"]]:
            if wanted.setdefault(label, argument["presence"]) != argument["presence"]:
                problem = f"the label {label!r} cannot be both present and absent"
                raise FieldError(problem, section, index, "argument", key)


def _check_priorities(priorities: Sequence[Priority]) -> None:
    first: dict[str, Priority] = {}
    for index, priority in enumerate(priorities):
        for key in priority.argument:
            earlier = first.setdefault(key, priority)
            if key == "requestedToCapacityRatioArguments" and earlier is not priority:
                problem = f"only one priority may have this argument, and {earlier.name} has"
                raise FieldError(problem, "priorities", index, "argument", key)
            if key in ("labelPreference", "serviceAntiAffinity") and (
                earlier.weight != priority.weight
            ):
                problem = f"all {key} entries share one weight; {earlier.name} has {earlier.weight}"
                raise FieldError(problem, "priorities", index, "weight")
