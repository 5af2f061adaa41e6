"""Compares the rules that the extender reports with those that the scheduler's file asks for."""

from collections.abc import Iterator, Mapping

from extender.documents.errors import InputError
from extender.engine import builtin
from extender.engine.choices import choose, summary
from extender.engine.policy import PROFILES
from extender.engine.registry import Registry
from extender.engine.spec import PolicySpec
from extender.install.doctor.result import Result, finding, note, ok
from extender.install.doctor.setup import Setup
from extender.policy.file import spec_of

Rules = Mapping[str, str]

GIVE_IT_THE_FILE = "start the extender with --policy and the scheduler's own file"


def check_rules(
    report: Rules, setup: Setup | None, scheduler_name: str, *, decides: bool
) -> list[Result]:
    """The extender may depart from the defaults by itself, but not from what the file changes."""
    defaults = _rules(PolicySpec())
    try:
        asked = _asked_for(setup, scheduler_name) or defaults
    except InputError as error:
        return [finding(f"the extender cannot follow {error}", "change that field")]
    differing = [name for name in {**asked, **report} if asked.get(name) != report.get(name)]
    left_off = [n for n in differing if n in builtin.HARD_CONSTRAINTS and n not in report]
    rest = [name for name in differing if name not in (*left_off, PROFILES)]
    unheeded = [name for name in rest if asked.get(name) != defaults.get(name)]

    results = list(_check_profiles(report, setup, scheduler_name))
    if unheeded:
        text = f"the extender does not follow the scheduler's file in: {', '.join(unheeded)}"
        results.append(finding(text, GIVE_IT_THE_FILE))
    if left_off:
        results.append(_left_off(left_off, decides))
    if own := [name for name in rest if name not in unheeded]:
        results.append(note(f"the extender has its own settings for: {', '.join(own)}"))
    if by_choice := [n for n in builtin.HARD_CONSTRAINTS if n not in asked and n not in report]:
        results.append(note(f"the scheduler's file leaves off: {', '.join(by_choice)}"))
    whose = "the rules in the scheduler's file" if setup else "kube-scheduler's default rules"
    return results or [ok(f"the extender follows {whose}")]


def _rules(spec: PolicySpec) -> Rules:
    (profile,) = spec.profiles
    return summary(choose(spec, profile, Registry(), builtin.DEFAULT_PROVIDER), profile)


def _asked_for(setup: Setup | None, scheduler_name: str) -> Rules | None:
    if not setup:
        return None
    if config := setup.configuration:
        has_it = scheduler_name in config.by_name
        return _rules(spec_of(setup.file, scheduler_name)) if has_it else None
    # A Policy's lists are for releases with other rules. Its arguments still apply to ours.
    return _rules(PolicySpec(changes=spec_of(setup.file).changes))


def _left_off(names: list[str], decides: bool) -> Result:
    text = f"the extender's rules leave off these hard constraints: {', '.join(names)}"
    if not decides:
        return note(f"{text}. In advise mode the scheduler still checks them")
    return finding(
        f"{text}. In decide mode nothing else checks them",
        "list them in the Policy. To change one argument and keep every rule, use --set",
    )


def _check_profiles(report: Rules, setup: Setup | None, scheduler_name: str) -> Iterator[Result]:
    profiles = setup.configuration.by_name if setup and setup.configuration else {}
    followed = {scheduler_name, *report.get(PROFILES, "").split("+")}
    if others := [name for name in profiles if name not in followed]:
        yield finding(
            f"other profiles share the extender, and get its rules too: {', '.join(others)}",
            f"{GIVE_IT_THE_FILE}, and without --scheduler-name",
        )
