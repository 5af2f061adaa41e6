"""What doctor makes of the rules that the extender reports through the probe."""

import pytest

from extender.documents.output import dump
from extender.engine.pipeline import Engine
from extender.engine.registry import Registry
from extender.install.doctor.agreement import check_rules
from extender.install.doctor.probe import probe_pod
from extender.install.doctor.setup import Setup
from extender.install.scheduler_config import scheduler_config
from extender.policy.file import load_policy
from extender.policy.reading import read_scheduler_file
from extender.rules.predicates.probe import read_report
from tests import builders as b

NAME = "default-scheduler"
FEW = "predicates: [{name: GeneralPredicates}]"


@pytest.mark.parametrize(
    ("mode", "policy", "settings", "status", "text"),
    [
        ("decide", None, [], "ok", "follows the rules in the scheduler's file"),
        ("decide", FEW, [], "FINDING", "MatchInterPodAffinity. In decide mode nothing else"),
        ("advise", FEW, [], "note", "MatchInterPodAffinity. In advise mode the scheduler still"),
        ("decide", None, ["ImageLocalityPriority.weight=9"], "note", "for: ImageLocalityPriority"),
    ],
)
def test_rules_that_depart_from_the_schedulers(save, mode, policy, settings, status, text):
    rules = load_policy(policy and save(policy), Registry(), settings=settings)
    engine = Engine(b.ledger_of(b.node("n")).cluster, rules)
    report = read_report(b.verdicts(engine, probe_pod("probe", NAME))["n"])
    config = scheduler_config(url="http://here", mode=mode)
    setup = Setup(read_scheduler_file(save(dump(config, "yaml"))))
    (result,) = check_rules(report, setup, NAME, decides=mode == "decide")
    assert result.status == status
    assert text in result.text
