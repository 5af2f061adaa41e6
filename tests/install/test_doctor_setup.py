"""What doctor makes of a scheduler's configuration."""

import pytest

from extender.documents.output import dump
from extender.install.doctor.setup import Setup, check_setup
from extender.install.scheduler_config import scheduler_config
from extender.model.releases import Release
from extender.policy.reading import read_scheduler_file

SOUND = scheduler_config(url="http://127.0.0.1:8888")
(ENTRY,) = SOUND["extenders"]
POLICY = scheduler_config(url="http://127.0.0.1:8888", format="policy")
AHEAD = scheduler_config(url="http://127.0.0.1:8888", mode="decide", place_ahead=True)
DECIDE = scheduler_config(url="http://127.0.0.1:8888", mode="decide", place_ahead=False)
OTHER = {"urlPrefix": "http://other", "filterVerb": "filter"}
NOT_AHEAD = "end the urlPrefix with /decide, as `extender scheduler-config --no-place-ahead` does"
ADVISE = "print the configuration again, with --from and --mode advise"


def beside(config, other):
    return config | {"extenders": [other, *config["extenders"]]}


def with_plugins(config, **points):
    (profile,) = config["profiles"]
    return config | {"profiles": [profile | {"plugins": profile["plugins"] | points}]}


CASES = {
    "placing ahead": (AHEAD, []),
    "ahead of another extender": (beside(AHEAD, OTHER), [NOT_AHEAD]),
    "ahead of one that is never called": (beside(AHEAD, {"urlPrefix": "http://other"}), []),
    "ahead of a plugin": (with_plugins(AHEAD, permit={"enabled": [{"name": "X"}]}), [NOT_AHEAD]),
    "deciding after another extender": (beside(DECIDE, OTHER), []),
    "deciding before it": (
        DECIDE | {"extenders": [*DECIDE["extenders"], OTHER]},
        ["list this extender last"],
    ),
    "deciding over a score": (with_plugins(DECIDE, score={"enabled": [{"name": "X"}]}), [ADVISE]),
    "no postFilter plugin": (
        with_plugins(DECIDE, postFilter={"disabled": [{"name": "DynamicResources"}]}),
        ["do not disable DynamicResources"],
    ),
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
    results = check_setup(Setup(read_scheduler_file(path)), "default-scheduler", Release(35))
    assert [result.fix for result in results if result.fix] == fixes
