import pytest

from extender.engine import builtin
from extender.engine.policy import build_policy
from extender.engine.registry import Registry
from extender.engine.spec import PolicySpec, RuleChoice
from extender.model.fields import FieldError
from tests import builders as b


def test_empty_lists_leave_only_the_mandatory_predicates():
    policy = b.policy_of([], [])
    assert {predicate.name for predicate in policy.predicates} == set(builtin.MANDATORY_PREDICATES)
    assert (policy.priorities, policy.kinds) == ((), frozenset())


def test_predicates_run_in_the_schedulers_order_and_once():
    policy = b.policy_of(["MatchInterPodAffinity", "PodFitsPorts", "PodFitsHostPorts"])
    names = [p.name for p in policy.predicates if p.name not in builtin.MANDATORY_PREDICATES]
    assert names == ["PodFitsHostPorts", "MatchInterPodAffinity"]


def test_a_repeated_priority_takes_its_last_weight():
    repeated = [RuleChoice("EqualPriority", weight=weight) for weight in (5, 2)]
    assert [priority.weight for priority in b.policy_of([], repeated).priorities] == [2]


def test_the_autoscaler_provider_packs():
    packing = build_policy(PolicySpec(), Registry(), "ClusterAutoscalerProvider")
    names = [{p.name for p in policy.priorities} for policy in (packing, b.policy_of())]
    assert names[0] ^ names[1] == {"MostRequestedPriority", "LeastRequestedPriority"}


def test_a_misspelt_name_gets_its_place_and_a_suggestion():
    with pytest.raises(FieldError, match=r"predicates\[1\].name: .* mean 'PodFitsResources'"):
        b.policy_of(["HostName", "PodFitResources"])
