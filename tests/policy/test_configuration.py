"""--policy with a KubeSchedulerConfiguration, and --set."""

import copy
import random
import re
import textwrap
from pathlib import Path

import pytest

from extender.documents.errors import InputError
from extender.documents.output import dump
from extender.engine.pipeline import Engine
from extender.engine.preemption import best_candidate
from extender.engine.registry import Registry
from extender.install.scheduler_config import scheduler_config
from extender.model.pod import parse_pod
from extender.policy.arguments import ARGUMENTS
from extender.policy.file import load_policy, spec_of
from extender.policy.plugins import load_plugins
from extender.policy.reading import read_scheduler_file
from tests import builders as b
from tests.live.differential.random_config import random_config

HEADER = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
MANUAL = Path(__file__).parents[2] / "docs" / "policy.md"
TOKEN = "example.com/token"
TWO_PROFILES = f"""{HEADER}profiles:
- schedulerName: packer
  plugins: {{postFilter: {{disabled: [{{name: "*"}}]}}}}
  pluginConfig:
  - name: NodeResourcesFit
    args: {{scoringStrategy: {{type: MostAllocated}}, ignoredResources: [{TOKEN}]}}
- schedulerName: default-scheduler
"""
SEATS = """
from extender import predicate

@predicate("Seats")
def seats(pod, node, limit: int = 1):
    return f"limit {limit}"
"""


def engine_with(policy):
    objects = [b.node("empty"), b.node("busy"), b.pod("held", cpu=2, memory="8Gi", on="busy")]
    return Engine(b.ledger_of(*objects).cluster, policy)


def node_for(policy, **fields):
    return b.place(engine_with(policy), parse_pod(b.pod("p", cpu=1, memory="4Gi", **fields)))


def weights(policy):
    return {priority.name: priority.weight for priority in policy.priorities}


def test_each_pod_follows_its_own_profile_unless_one_is_named(save):
    policy = load_policy(save(TWO_PROFILES), Registry())
    assert node_for(policy, schedulerName="packer", extra={TOKEN: 1}) == "busy"
    assert node_for(policy, extra={TOKEN: 1}) is None
    assert node_for(policy) == node_for(policy, schedulerName="unlisted") == "empty"
    named = load_policy(save(TWO_PROFILES), Registry(), scheduler_name="packer")
    assert node_for(named) == "busy"
    with pytest.raises(InputError, match="no profile is named x; choose from packer, default-"):
        load_policy(save(TWO_PROFILES), Registry(), scheduler_name="x")


@pytest.mark.parametrize(("name", "preempts"), [("packer", False), ("default-scheduler", True)])
def test_a_profile_may_turn_preemption_off(save, name, preempts):
    engine = engine_with(load_policy(save(TWO_PROFILES), Registry()))
    pod = parse_pod(b.pod("p", cpu=4, priority=5, schedulerName=name))
    assert bool(best_candidate(engine, pod, engine.cluster.nodes.bit("busy"))) == preempts


def test_the_file_may_be_in_a_config_map_among_other_documents(save):
    held = (
        f"kind: ConfigMap\ndata:\n  a.txt: x\n  c.yaml: |\n{textwrap.indent(TWO_PROFILES, ' ' * 4)}"
    )
    foreign = "apiVersion: audit.k8s.io/v1\nkind: Policy\n"
    shouted = TWO_PROFILES.replace("kind:", "KIND:").replace("ignoredRes", "IGNOREDres")
    expected = spec_of(read_scheduler_file(save(TWO_PROFILES)))
    for text in (held, shouted, f"{foreign}---\n{held}---\nkind: Service"):
        assert spec_of(read_scheduler_file(save(text))) == expected


def with_args(plugin, args):
    return f"{HEADER}profiles:\n- pluginConfig:\n  - name: {plugin}\n    args: {{{args}}}"


REFUSED = {
    with_args("NodeResourcesFit", "ignoredResource: [a/b]"): (
        "f:6: profiles[0].pluginConfig[0].args.ignoredResource: unknown field; did you mean"
    ),
    with_args("NodeResourceFit", ""): "did you mean 'NodeResourcesFit'?",
    with_args("VolumeBinding", "shape: [{score: 1}]"): "shape: cannot be honoured",
    with_args("VolumeBinding", "bindTimeoutSeconds: 601"): "bindTimeoutSeconds: cannot be honoured",
    with_args("NodeResourcesFit", "scoringStrategy: {type: RequestedToCapacityRatio}"): (
        "requestedToCapacityRatio: is required"
    ),
    with_args("NodeResourcesFit", "").replace("/v1", "/v1beta1"): "only in v1 and v1beta3",
    f"{HEADER}profiles: [{{}}, {{}}]": "another profile is named default-scheduler",
    f"{HEADER}profile: []": "did you mean profiles?",
    f"{HEADER}---\nkind: Policy": "this is the file's second",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=REFUSED.values())
def test_what_cannot_be_followed_is_refused_by_name(save, text, message):
    with pytest.raises(InputError) as caught:
        load_policy(save(text), Registry())
    assert message in str(caught.value)


def test_any_value_in_any_field_is_accepted_or_refused_with_a_line(save):
    dice = random.Random(3)
    values = [None, True, -1, 0, 2**63, 1.5, "", "x", "*", [], [[]], [None], {}, {"x": 1}]
    refused = 0
    for seed in range(300):
        data = holder = copy.deepcopy(random_config(seed))
        while True:
            step = dice.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (holder[step] and isinstance(holder[step], dict | list)) or dice.random() < 0.1:
                break
            holder = holder[step]
        holder[step] = dice.choice(values)
        path = save(dump(data, "json"))
        try:
            node_for(load_policy(path, Registry()))
            scheduler_config(url="http://here", original=read_scheduler_file(path), mode="decide")
        except InputError as error:
            assert error.line
            refused += 1
    assert 0 < refused < 300


def test_a_setting_changes_one_thing_and_drops_nothing():
    plain = load_policy(None, Registry())
    settings = [
        f"PodFitsResources.ignoredResources=[{TOKEN}]",
        "MostRequestedPriority.resources=[{name: cpu}]",
        "MostRequestedPriority.weight=4",
        "ImageLocalityPriority.weight=0",
    ]
    changed = load_policy(None, Registry(), settings=settings)
    assert [p.name for p in changed.predicates] == [p.name for p in plain.predicates]
    expected = weights(plain) | {"MostRequestedPriority": 4}
    del expected["ImageLocalityPriority"]
    assert weights(changed) == expected
    assert node_for(changed, extra={TOKEN: 1}) == "busy"


def test_a_setting_reaches_a_users_rule_and_an_unknown_argument_is_an_error(save):
    registry = load_plugins([save(SEATS, "seats.py")])
    policy = load_policy(None, registry, settings=["Seats.limit=7"])
    assert "limit 7" in b.verdicts(engine_with(policy), b.pod("p"))["empty"]
    assert policy.left_off == []
    for wrong in ("Seats.limt=7", "Seats.limit=many"):
        with pytest.raises(InputError, match=r"Seats\.lim"):
            load_policy(None, registry, settings=[wrong])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("PodFitsResources", "expected RULE.ARGUMENT=VALUE"),
        ("PodFitsResource.x=1", "did you mean 'PodFitsResources'?"),
        ("NodeResourcesFit.weight=2", "name its rule, PodFitsResources or LeastRequestedPriority"),
        ("PodFitsResources.ignoredResources=a/b", "must be a list"),
        ("PodFitsResources.ignoredResources=[", "not valid"),
        ("PodFitsResources.weight=0", "unknown field"),
        ("HostName.x=1", "HostName takes no argument"),
        ("ImageLocalityPriority.weight=-1", "must be a whole number"),
        ("MostRequestedPriority.resources=[{name: cpu}]", "is off, so this would change nothing"),
    ],
)
def test_a_wrong_setting_is_named(setting, message):
    with pytest.raises(InputError) as caught:
        load_policy(None, Registry(), settings=[setting])
    assert str(caught.value).startswith(f"--set {setting.partition('=')[0]}: ")
    assert message in str(caught.value)


def test_a_policy_knows_the_hard_constraints_that_it_leaves_off(save):
    policy = load_policy(save("predicates: [{name: GeneralPredicates}]"), Registry())
    assert {"MatchInterPodAffinity", "EvenPodsSpread"} <= set(policy.left_off)
    assert not {"PodFitsResources", "PodToleratesNodeTaints"} & set(policy.left_off)


def test_the_manual_lists_every_argument_and_its_settings_work():
    section = MANUAL.read_text().partition("## Changing one thing")[2].partition("\n## ")[0]
    rows = (line.split("|") for line in section.splitlines() if line.startswith("| `"))
    listed = {
        rule: set(re.findall("`(.+?)`", arguments))
        for _, rules, arguments, _ in rows
        for rule in re.findall("`(.+?)`", rules)
    }
    assert listed == {rule: set(model.field_names()) for rule, model in ARGUMENTS.items()}
    settings = re.findall(r"--set '?([^ '\n]+)", section)
    assert node_for(load_policy(None, Registry(), settings=settings), extra={TOKEN: 1}) == "busy"
