"""An audit, for a terminal."""

from collections import defaultdict
from collections.abc import Iterator

from extender.cli.text import headline, section
from extender.model.text import printable
from extender.whatif.auditing import Audit, Violation

PODS_SHOWN = 20


def audit_lines(found: Audit) -> Iterator[str]:
    guilty = len({violation.pod for violation in found.violations})
    summary = f"Running pods that break the rules: {guilty:,} of {found.pods:,}."
    yield headline(summary, good=found.is_yes)
    by_reason = defaultdict(list)
    for violation in found.violations:
        by_reason[f"{violation.rule}: {violation.reason}"].append(violation)
    for title, violations in by_reason.items():
        rows = [[one.pod, f"on {one.node}", _fate(one)] for one in violations[:PODS_SHOWN]]
        if (more := len(violations) - PODS_SHOWN) > 0:
            rows.append([f"and {more:,} more", "", ""])
        yield from section(printable(title), rows)


def _fate(violation: Violation) -> str:
    if violation.to == violation.node:
        return "can stay once the others have left"
    return f"could go to {violation.to}" if violation.to else "fits no other node"
