import copy
import random
import textwrap
from pathlib import Path

import pytest

from extender.documents.errors import InputError
from extender.documents.output import dump
from extender.documents.reading import read_documents
from extender.engine.registry import Registry
from extender.engine.spec import PolicySpec, RuleChoice
from extender.policy.file import load_policy, spec_of
from extender.policy.reading import read_scheduler_file

EVERY_NAME = Path(__file__).with_name("every_name.yaml")
MANUAL = Path(__file__).parents[2] / "docs" / "policy.md"
RATIO = "requestedToCapacityRatioArguments"


def read_policy_spec(path):
    return spec_of(read_scheduler_file(path))


def refusal(path):
    with pytest.raises(InputError) as caught:
        load_policy(path, Registry())
    return str(caught.value)


def priorities(*arguments, weights=(1, 1)):
    entries = zip("AB", weights, arguments, strict=False)
    return "priorities:" + "".join(
        f"\n- {{name: {name}, weight: {weight}, argument: {{{argument}}}}}"
        for name, weight, argument in entries
    )


def in_config_map(text):
    return "apiVersion: v1\nkind: ConfigMap\ndata:\n  policy.cfg: |\n" + textwrap.indent(
        text, "    "
    )


def test_no_name_or_argument_of_any_release_is_lost():
    spec = read_policy_spec(EVERY_NAME)
    assert (len(spec.predicates), len(spec.priorities)) == (28, 17)
    assert spec.changes[0].argument == {"hard_pod_affinity_weight": 10}
    assert spec.always_check_all
    load_policy(EVERY_NAME, Registry())  # raises for a name that the registry lacks


def test_the_manuals_example_loads_and_its_error_is_real(save):
    manual = MANUAL.read_text()
    example = manual.split("```yaml\n")[1].split("```")[0]
    load_policy(save(example), Registry())
    assert refusal(save(example.replace("weight: 2", "wieght: 2"), "policy.yaml")) in manual


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("kind: Policy", PolicySpec()),
        ("{predicates: null, priorities: null, hardPodAffinitySymmetricWeight: 0}", PolicySpec()),
        ("{predicates: [], priorities: []}", PolicySpec((), ())),
        ("Predicates: [{NAME: A, argument: null}]", PolicySpec((RuleChoice("A"),))),
        ("extenders: [{BindVerb: bind, enableHTTPS: true, apiVersion: v1beta1}]", PolicySpec()),
    ],
)
def test_absent_null_and_empty(save, text, spec):
    assert read_policy_spec(save(text)) == spec


@pytest.mark.parametrize(
    ("written", "argument"),
    [
        (
            "LabelPreference: {Label: a}, serviceAntiAffinity: null",
            {"labelPreference": {"label": "a", "presence": False}},
        ),
        (
            f"{RATIO}: {{shape: [{{score: 3}}]}}",
            {
                RATIO: {
                    "shape": [{"utilization": 0, "score": 3}],
                    "resources": [],
                }
            },
        ),
        (
            f"{RATIO}: {{shape: [{{}}], resources: [{{name: cpu, weight: 0}}]}}",
            {
                RATIO: {
                    "shape": [{"utilization": 0, "score": 0}],
                    "resources": [{"name": "cpu", "weight": 1}],
                }
            },
        ),
        ("Seats: 3, zones: null", {"Seats": 3, "zones": None}),
    ],
)
def test_built_in_arguments_are_completed_and_users_own_are_untouched(save, written, argument):
    spec = read_policy_spec(save(priorities(written, weights=[7])))
    assert spec.priorities == (RuleChoice("A", argument, 7),)


SHAPE = f"{RATIO}: {{shape: [{{}}]}}"
REFUSED = {
    "# nothing": "f: is empty; expected a Policy",
    "kind: Policy\n---\nkind: Policy": "f:3: this is the file's second",
    "- a": "f:1: must be a mapping of fields",
    "kind: Pod": "f:1: kind: expected a Policy or a KubeSchedulerConfiguration",
    "predicates: [{name: HostName, argument: {a: 1}}]": "argument.a: HostName takes no argument",
    "apiVersion: v2": "f:1: apiVersion: must be 'v1' or",
    "kind: Policy\npredicate: []": "f:2: predicate: unknown field; did you mean predicates?",
    "predicates: [{name: A, zzz: 1}]": "f:1: predicates[0].zzz: unknown field; use name, argument",
    "predicates: []\nPredicates: []": "f:2: Predicates: predicates is given twice",
    "predicates:\n- HostName": "f:2: predicates[0]: must be a mapping of fields",
    "predicates:\n- name: HostName\n- Name: HostNam": "f:3: predicates[1].Name: ",
    "priorities:\n- name: A": "f:2: priorities[0].weight: is required",
    "Priorities:\n- name: A\n  Weight: 0": "f:3: Priorities[0].Weight: must be greater than 0",
    "priorities: [{name: A, weight: 922337203685477580}]": "weight: must be less than or equal to",
    "priorities: [{name: A, weight: '1'}]": "weight: must be a whole number, without quotes",
    "priorities: [{name: A, weight: true}]": "weight: must be a whole number",
    "hardPodAffinitySymmetricWeight: 101": "must be less than or equal to 100",
    priorities("labelPrefrence: {label: a}"): "did you mean 'labelPreference'?",
    priorities("labelsPresence: {}"): "labelsPresence: this argument belongs under predicates",
    priorities("labelPreference: null"): "f:2: priorities[0].argument: must hold exactly one of",
    priorities(f"labelPreference: {{label: a}}, {SHAPE}"): "argument: must hold exactly one of",
    priorities("labelPreference: {label: no}"): "label: must be text; put it in quotes",
    priorities(f"{RATIO}: {{shape: []}}"): "shape: must not be empty",
    priorities(f"{RATIO}: {{shape: [{{score: 11}}]}}"): "shape[0].score: must be less than or",
    priorities(f"{RATIO}: {{shape: [{{}}, {{}}]}}"): "shape[1].utilization: must be greater than",
    priorities(SHAPE, SHAPE): f"f:3: priorities[1].argument.{RATIO}: only one priority may",
    priorities(*["serviceAntiAffinity: {label: a}"] * 2, weights=(1, 2)): (
        "f:3: priorities[1].weight: all serviceAntiAffinity entries share one weight; A has 1"
    ),
    priorities("labelPreference: {label: a}", "labelPreference: {label: a, presence: true}"): (
        "f:3: priorities[1].argument.labelPreference: the label 'a' cannot be both"
    ),
    "predicates:\n- {name: A, argument: {labelsPresence: {labels: [a, b], presence: true}}}"
    "\n- {name: B, argument: {labelsPresence: {labels: [b]}}}": "the label 'b' cannot be both",
    "extenders: [{prioritizeVerb: p}]": "extenders[0].weight: must be greater than 0 when",
    "extenders: [{bindVerb: b}, {bindVerb: b}]": "extenders[1].bindVerb: only one extender may",
    "extenders: [{managedResources: [{name: cpu}]}]": "name: must name an extended resource",
    "extenders: [{managedResources: [{name: kubernetes.io/a}]}]": "must name an extended resource",
    "extenders: [&a {managedResources: [{name: a.b/c}]}, *a]": "a.b/c is already managed",
    "kind: ConfigMap\ndata: {policy.json: ''}": "f:1: kind: expected a Policy or a",
    in_config_map('{"kind": "Policy",\n "predicate": []}'): "f:6: data['policy.cfg'].predicate: ",
    in_config_map('{"kind": "Policy",\n\n]'): "f:7: data['policy.cfg']: not valid JSON",
    'kind: ConfigMap\ndata:\n  policy.cfg: "\\n\\nx: 1"': "f:3: data['policy.cfg'].x: unknown",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=REFUSED.values())
def test_mistakes_get_line_field_and_cause(save, text, message):
    assert message in refusal(save(text))


def test_an_unknown_provider_is_not_blamed_on_the_file(save):
    for path in (None, save("kind: Policy")):
        with pytest.raises(InputError, match="Nobody") as caught:
            load_policy(path, Registry(), "Nobody")
        assert not caught.value.file


def recased(data, rng):
    if isinstance(data, dict):
        cases = (str, str.lower, str.upper)
        return {rng.choice(cases)(key): recased(value, rng) for key, value in data.items()}
    return [recased(item, rng) for item in data] if isinstance(data, list) else data


def test_format_wrapping_and_key_case_change_nothing(save):
    rng = random.Random(1)
    [original] = read_documents(EVERY_NAME)
    expected = read_policy_spec(EVERY_NAME)
    for _ in range(20):
        text = dump(recased(original.data, rng), rng.choice(["json", "yaml"]))
        assert read_policy_spec(save(rng.choice([text, in_config_map(text)]))) == expected


def test_any_value_in_any_field_is_accepted_or_refused_with_a_line(save):
    rng = random.Random(2)
    [original] = read_documents(EVERY_NAME)
    values = [None, True, -1, 0, 2**63, 1.5, "", "x", [], [[]], [None], {}, {"x": 1}]
    refused = 0
    for _ in range(200):
        data = holder = copy.deepcopy(original.data)
        while True:
            step = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not isinstance(holder[step], dict | list) or rng.random() < 0.2:
                break
            holder = holder[step]
        holder[step] = rng.choice(values)
        try:
            read_policy_spec(save(dump(data, "json")))
        except InputError as error:
            assert error.line and error.path
            refused += 1
    assert 0 < refused < 200
