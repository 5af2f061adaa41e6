import pytest

from extender.documents.errors import InputError
from extender.documents.output import dump
from extender.install.scheduler_config import scheduler_config
from extender.policy.file import spec_of
from extender.policy.reading import read_scheduler_file

URL = "http://127.0.0.1:8888"


def config(**options):
    return scheduler_config(**{"url": URL} | options)


def disabled(version):
    plugins = config(mode="decide", kube_version=version)["profiles"][0]["plugins"]
    return {point: {each["name"] for each in sets["disabled"]} for point, sets in plugins.items()}


def test_advise_adds_every_verb_to_a_stock_scheduler():
    assert config(url=URL + "/") == {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "percentageOfNodesToScore": 100,
        "profiles": [{"schedulerName": "default-scheduler"}],
        "extenders": [
            {
                "urlPrefix": URL,
                "filterVerb": "filter",
                "prioritizeVerb": "prioritize",
                "weight": 1,
                "preemptVerb": "preempt",
                "bindVerb": "bind",
                "nodeCacheCapable": True,
                "ignorable": False,
            }
        ],
    }


def test_decide_registers_only_the_verbs_that_can_be_called():
    decide = config(mode="decide")
    assert decide["parallelism"] == 1
    assert decide["extenders"] == [
        {
            "urlPrefix": f"{URL}/ahead",
            "filterVerb": "filter",
            "bindVerb": "bind",
            "nodeCacheCapable": True,
            "ignorable": False,
        }
    ]
    assert "parallelism" not in config(mode="decide", kube_version="1.19")


@pytest.mark.parametrize("release", range(19, 36))
def test_decide_disables_by_name_and_keeps_volumes_and_devices(release):
    points = disabled(f"1.{release}")
    names = set().union(*points.values())
    assert {"NodeResourcesFit", "InterPodAffinity", "DefaultPreemption"} <= names
    assert not names & {"*", "VolumeBinding", "DynamicResources", "DefaultBinder"}
    assert ("multiPoint" in points) == (release >= 23)
    assert ("EBSLimits" in names) == (release <= 31)


@pytest.mark.parametrize(
    ("version", "api_version"),
    [
        ("1.19", "v1beta1"),
        ("1.21", "v1beta1"),
        ("v1.22.4", "v1beta2"),
        ("1.24", "v1beta3"),
        ("1.25", "v1"),
        ("v1.30.2-eks-1552ad0", "v1"),
        ("1.31+", "v1"),
    ],
)
def test_each_release_gets_an_api_version_that_it_reads(version, api_version):
    assert config(kube_version=version)["apiVersion"].endswith(f"/{api_version}")


def test_a_second_scheduler_gets_its_own_lease():
    second = config(scheduler_name="packer", kubeconfig="/etc/scheduler.conf")
    assert second["profiles"] == [{"schedulerName": "packer"}]
    assert second["leaderElection"] == {"resourceName": "packer"}
    assert second["clientConnection"] == {"kubeconfig": "/etc/scheduler.conf"}


@pytest.mark.parametrize(("format", "key"), [("config", "enableHTTPS"), ("policy", "enableHttps")])
def test_https_always_names_a_ca(format, key):
    [extender] = config(url="https://x:1", format=format, cert_file="c", key_file="k")["extenders"]
    assert extender[key] is True
    assert extender["tlsConfig"] == {
        "caFile": "/etc/kube-extender/tls/ca.crt",
        "certFile": "c",
        "keyFile": "k",
    }


def test_a_policy_lists_the_rules_wherever_1_9_might_read_it(save):
    def predicates(version):
        text = dump(config(format="policy", kube_version=version), "json")
        listed = spec_of(read_scheduler_file(save(text))).predicates
        return listed and {choice.name for choice in listed}

    assert predicates("1.22") is None
    assert {"GeneralPredicates", "PodToleratesNodeTaints"} < predicates(None)
    unknown_to_1_22 = {"CheckNodeCondition", "CheckNodeMemoryPressure", "CheckNodeDiskPressure"}
    assert predicates("1.9") - predicates(None) == unknown_to_1_22


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mode": "decide", "format": "policy"}, "decide mode needs a KubeSchedulerConfiguration"),
        ({"format": "policy", "kube_version": "1.23"}, "1.23 reads no Policy"),
        ({"kube_version": "1.18"}, "for 1.18 use --format policy"),
        ({"kube_version": "1.3"}, "too old"),
        ({"kube_version": "latest"}, "not a Kubernetes version"),
        ({"scheduler_name": "My Scheduler"}, "cannot name a scheduler"),
        ({"url": "127.0.0.1:8888"}, "not a server's URL"),
        ({"url": "http://x:port"}, "not a server's URL"),
        ({"url": "http://x/?a"}, "not a server's URL"),
        ({"url": "http://me:secret@x"}, "^the URL must not hold a user name or password$"),
        ({"url": f"{URL}/decide/"}, "give the server's root"),
        ({"ca_file": "ca"}, "need an https:// URL"),
        ({"url": "https://x", "cert_file": "c"}, "and its key together"),
    ],
)
def test_what_cannot_work_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        config(**options)


def test_without_placing_ahead_only_the_prefix_differs():
    ahead, plain = config(mode="decide"), config(mode="decide", place_ahead=False)
    assert plain == ahead | {"extenders": [ahead["extenders"][0] | {"urlPrefix": f"{URL}/decide"}]}
    assert plain["clientConnection"] == {"qps": 500, "burst": 1000}
