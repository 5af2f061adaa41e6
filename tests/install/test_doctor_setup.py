"""What doctor makes of a scheduler's configuration."""

import pytest

from extender.documents.errors import InputError
from extender.documents.output import dump
from extender.install.doctor.setup import check_setup, read_setup
from extender.install.scheduler_config import scheduler_config

SOUND = scheduler_config(url="http://127.0.0.1:8888")
(ENTRY,) = SOUND["extenders"]
POLICY = scheduler_config(url="http://127.0.0.1:8888", format="policy")

CASES = {
    "as printed": (SOUND, []),
    "a Policy as printed": (POLICY, []),
    "the default percentage": (
        SOUND | {"percentageOfNodesToScore": None},
        ["set percentageOfNodesToScore: 100"],
    ),
    "a profile that samples": (
        SOUND | {"profiles": [{"percentageOfNodesToScore": 0}]},
        ["set percentageOfNodesToScore: 100 in the profile"],
    ),
    "a profile that does not": (
        SOUND | {"percentageOfNodesToScore": 5, "profiles": [{"percentageOfNodesToScore": 100}]},
        [],
    ),
    "an ignorable Policy": (
        POLICY | {"extenders": [ENTRY | {"ignorable": True}]},
        ["set ignorable: false"],
    ),
    "another, ignorable extender": (
        SOUND | {"extenders": [{"filterVerb": "filter", "ignorable": True}, ENTRY]},
        [],
    ),
    "no bind": (SOUND | {"extenders": [ENTRY | {"bindVerb": ""}]}, ["set bindVerb: bind"]),
    "managed resources": (
        SOUND | {"extenders": [ENTRY | {"managedResources": [{"name": "example.com/gpu"}]}]},
        ["remove managedResources"],
    ),
    "no extender": (
        SOUND | {"extenders": None},
        ["add the entry that `extender scheduler-config` prints"],
    ),
    "another name": (
        SOUND | {"profiles": [{"schedulerName": "batch"}]},
        ["pass --scheduler-name with one of: batch"],
    ),
}


@pytest.mark.parametrize(("document", "fixes"), CASES.values(), ids=CASES)
def test_each_fault_comes_with_its_fix(tmp_path, document, fixes):
    path = tmp_path / "config.yaml"
    path.write_text(dump(document, "yaml"))
    results = check_setup(read_setup(path), "default-scheduler")
    assert [result.fix for result in results if result.fix] == fixes


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("kind: ConfigMap", "kind: Input should be 'KubeSchedulerConfiguration' or 'Policy'"),
        ("kind: Policy\nextenders: 3", "extenders: Input should be a valid list"),
        ("kind: Policy\n---\nkind: Policy", "expected one"),
    ],
)
def test_another_kind_of_file_is_refused(tmp_path, text, problem):
    path = tmp_path / "config.yaml"
    path.write_text(text)
    with pytest.raises(InputError, match=problem):
        read_setup(path)
