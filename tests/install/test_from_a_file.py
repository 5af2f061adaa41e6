"""scheduler-config --from."""

import pytest

from extender.documents.errors import InputError
from extender.documents.output import dump
from extender.install.scheduler_config import scheduler_config
from extender.policy.file import spec_of
from extender.policy.reading import read_scheduler_file
from tests.live.differential.random_config import random_config

URL = "http://127.0.0.1:8888"
BLANK = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
OTHER = {"urlPrefix": "http://other", "filterVerb": "filter"}


@pytest.fixture
def read(save):
    return lambda document: read_scheduler_file(save(dump(document, "json")))


@pytest.fixture
def joined(read):
    return lambda document, **options: scheduler_config(url=URL, original=read(document), **options)


def with_plugin(point):
    return BLANK | {"profiles": [{"plugins": {point: {"enabled": [{"name": "Mine"}]}}}]}


def test_the_rest_of_the_file_is_kept(joined):
    batch = {"schedulerName": "batch", "pluginConfig": [{"name": "Mine", "args": {"a_B": [1]}}]}
    rest = {
        "enableProfiling": False,
        "leaderElection": {"leaseDuration": "30s"},
        "clientConnection": {"qps": 20},
    }
    own = BLANK | rest | {"profiles": [{}, batch], "extenders": [OTHER]}
    for mode in ("advise", "decide"):
        result = joined(own, mode=mode)
        assert {key: result[key] for key in rest} == rest
        assert result["profiles"][1] == batch
        assert result["extenders"][:-1] == [OTHER]


def test_a_policy_stays_a_policy(joined):
    own = {"kind": "Policy", "predicates": [{"name": "GeneralPredicates"}], "extenders": [OTHER]}
    result = joined(own)
    assert result["predicates"] == own["predicates"]
    assert [each["urlPrefix"] for each in result["extenders"]] == ["http://other", URL]


@pytest.mark.parametrize("seed", range(20))
def test_no_change_of_mode_changes_the_rules(joined, read, seed):
    document = random_config(seed)
    document["profiles"].append(random_config(seed + 100)["profiles"][0] | {"schedulerName": "b"})
    expected = spec_of(read(document))
    for mode in ("decide", "decide", "advise", "advise", "decide"):
        document = joined(document, mode=mode)
        assert spec_of(read(document)) == expected
        assert sum(each["urlPrefix"].startswith(URL) for each in document["extenders"]) == 1


@pytest.mark.parametrize(
    ("own", "named"),
    [(BLANK | {"extenders": [OTHER]}, "http://other"), (with_plugin("permit"), "the plugin Mine")],
)
def test_pods_are_not_placed_ahead_of_a_neighbour(joined, own, named):
    notes = []
    result = joined(own, mode="decide", note=notes.append)
    assert result["extenders"][-1]["urlPrefix"] == f"{URL}/decide"
    assert named in notes[0]


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        (BLANK | {"extenders": [OTHER | {"bindVerb": "bind"}]}, "binds, and only one may"),
        (BLANK | {"extenders": [OTHER | {"preemptVerb": "p"}]}, "preemptVerb: decide mode cannot"),
        (with_plugin("score"), "the scores of the plugin Mine: use --mode advise"),
        (
            BLANK | {"profiles": [{"schedulerName": "a"}, {"schedulerName": "b"}]},
            "choose one with --scheduler-name: a, b",
        ),
    ],
)
def test_what_decide_mode_cannot_honour_is_refused_by_name(joined, own, cause):
    with pytest.raises(InputError, match=cause):
        joined(own, mode="decide")
