"""The Helm chart: what it renders, what it refuses, and installed on a real API server."""

import pytest
import yaml

from tests import builders as b
from tests.live.control_plane import ControlPlane
from tests.live.extender import node_of, printed_config, running, settled
from tests.live.manifests import CHART, MANIFESTS, NAME, Replica, run_helm
from tests.live.process import wait_for

ROUTING_ON = [
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
]
URL = "http://127.0.0.1:8888"
PACKING = '[{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}]'
SEATS = """
from extender import predicate

@predicate("Seats")
def seats(pod, node, limit: int = 1, reason: str = ""):
    if len(node.pods) >= limit:
        return reason
"""


def template(*values, version="v1.34.3"):
    """The objects of each kind."""
    done = run_helm("template", CHART, f"--kube-version={version}", *values)
    assert (done.returncode, done.stderr) == (0, "")
    by_kind = {}
    for obj in yaml.load_all(done.stdout, yaml.CSafeLoader):
        by_kind.setdefault(obj["kind"], []).append(obj)
    return by_kind


def pod_spec(rendered):
    return rendered["Deployment"][0]["spec"]["template"]["spec"]


def refusal_of(*arguments, plane=None):
    done = run_helm(*arguments, plane=plane)
    assert done.returncode != 0
    return done.stderr


@pytest.mark.parametrize(
    ("cluster", "values", "tag", "probe"),
    [
        ("v1.30.14-eks-a737599", [], "v1.30.14", "/healthz"),
        ("v1.36.2-gke.1200", [], "v1.36.2", "/readyz"),
        ("v1.33.1+k3s1", [], "v1.33.1", "/readyz"),
        ("v1.31.0", ["--set=scheduler.image.tag=v1.30.3"], "v1.30.3", "/healthz"),
        ("v1.31.0", ["--set=scheduler.image.tag=patched"], "patched", "/readyz"),
    ],
)
def test_the_scheduler_follows_the_clusters_version(cluster, values, tag, probe):
    (scheduler,) = pod_spec(template(*values, version=cluster))["containers"]
    assert scheduler["image"] == f"registry.k8s.io/kube-scheduler:{tag}"
    assert scheduler["readinessProbe"]["httpGet"]["path"] == probe


@pytest.mark.parametrize(
    ("version", "value", "options", "prefix"),
    [
        ("v1.31.0", "mode=decide", ["--mode=decide"], "/ahead"),
        ("v1.37.0", "mode=decide", ["--mode=decide"], "/ahead"),
        ("v1.34.0", "placeAhead=false", ["--mode=decide", "--no-place-ahead"], "/decide"),
        ("v1.34.0", "mode=advise", ["--mode=advise"], ""),
    ],
)
def test_the_configuration_is_what_scheduler_config_prints(version, value, options, prefix):
    (config_map,) = template(f"--set=schedulerName=batch,{value}", version=version)["ConfigMap"]
    printed = printed_config(URL, *options, "--scheduler-name=batch", f"--kube-version={version}")
    assert yaml.safe_load(config_map["data"]["config.yaml"]) == printed
    assert printed["extenders"][0]["urlPrefix"] == URL + prefix


def test_rules_arrive_as_they_were_saved_and_an_edit_restarts_nothing(tmp_path):
    text = (
        '\ufeff  # {{ .Values }} é 😀 \\ufffd <&>\r\nif True:\r\n\tx = "$(HOME)"   \r\n---\r\n\r\n'
    )
    files = [f"--set-file=rules.one={tmp_path}/a.py", f"--set-file=rules.two\\.py={tmp_path}/b.py"]
    (tmp_path / "a.py").write_bytes(text.encode())
    (tmp_path / "b.py").write_text("x = 1")
    before = template(*files)
    assert before["ConfigMap"][1]["data"] == {"one.py": text, "two.py": "x = 1"}
    (tmp_path / "b.py").write_text("x = 2")
    assert template(*files)["Deployment"] == before["Deployment"]


def test_a_change_to_the_schedulers_configuration_rolls_the_pods():
    packing = template(f"--set-json=scheduler.pluginConfig={PACKING}")
    assert pod_spec(packing) != pod_spec(template())


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("--set=replica=3", "'replica' not allowed"),
        ("--set=mode=fast", "must be one of"),
        ("--set=image.repository=example.com/extender:1", "/image/repository"),
        ("--set=schedulerName=Batch", "/schedulerName"),
        ("--set=schedulerName=default-scheduler", "set routing.allNamespaces"),
        ("--set=routing.allNamespaces=true,routing.namespaces={a}", "not both"),
        ("--set=rules=seats.py", "use --set-file"),
        ("--set=scheduler.config=mine.yaml", "is not a configuration"),
        ("--set=scheduler.config=kind: KubeSchedulerConfiguration", "does not call the extender"),
        ("--kube-version=1.28.9", ">=1.29"),
    ],
)
def test_a_bad_value_is_refused_by_name(value, complaint):
    assert complaint in refusal_of("template", CHART, value)


def test_rules_that_a_config_map_would_garble_are_refused(tmp_path):
    (tmp_path / "a.py").write_bytes("# coding: latin-1\nx = 'é'\n".encode("latin-1"))
    assert "not UTF-8" in refusal_of("template", CHART, f"--set-file=rules={tmp_path}/a.py")


def test_a_whole_configuration_is_used_as_it_is_if_it_names_this_scheduler():
    file = MANIFESTS / "overlays/advise/config.yaml"
    own = f"--set-file=scheduler.config={file}"
    assert template(own)["ConfigMap"][0]["data"] == {"config.yaml": file.read_text()}
    assert "no profile named b" in refusal_of("template", CHART, own, "--set=schedulerName=b")


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"leaderElection": None, "clientConnection": None}, ""),
        ({"leaderElection": {"leaderElect": False}}, "turns leader election off"),
        ({"clientConnection": {"kubeconfig": "/etc/k"}}, "names a kubeconfig"),
    ],
)
def test_a_whole_configuration_must_suit_the_pod(tmp_path, fields, complaint):
    config = yaml.safe_load((MANIFESTS / "overlays/advise/config.yaml").read_text())
    (tmp_path / "own.yaml").write_text(yaml.safe_dump(config | fields))
    done = run_helm("template", CHART, f"--set-file=scheduler.config={tmp_path}/own.yaml")
    assert (done.returncode, complaint in done.stderr) == (1 if complaint else 0, True)


def test_a_whole_configuration_cannot_place_ahead_against_the_values():
    own = f"--set-file=scheduler.config={MANIFESTS}/overlays/decide/config.yaml"
    assert "--no-place-ahead" in refusal_of("template", CHART, own, "--set=placeAhead=false")


def test_with_several_profiles_the_extender_is_not_held_to_one(tmp_path):
    config = yaml.safe_load((MANIFESTS / "overlays/advise/config.yaml").read_text())
    config["profiles"].append({"schedulerName": "packing"})
    (tmp_path / "two.yaml").write_text(yaml.safe_dump(config))
    one, two = (
        set(pod_spec(template(*values))["initContainers"][0]["args"])
        for values in ([], [f"--set-file=scheduler.config={tmp_path}/two.yaml"])
    )
    assert one - two == {f"--scheduler-name={NAME}"}


def test_monitoring_scrapes_a_port_of_our_pods_and_holds_every_alert():
    rendered = template("--set=monitoring.enabled=true,monitoring.labels.release=prometheus")
    (monitor,), (rule,) = rendered["PodMonitor"], rendered["PrometheusRule"]
    pod = rendered["Deployment"][0]["spec"]["template"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    (port,) = pod["spec"]["initContainers"][0]["ports"]
    assert monitor["spec"]["podMetricsEndpoints"] == [{"port": port["name"]}]
    assert rule["spec"] == yaml.safe_load((MANIFESTS / "alerts.yaml").read_text())
    assert rule["metadata"]["labels"]["release"] == "prometheus"


@pytest.mark.parametrize(("cluster", "api"), [("v1.35.0", "v1beta1"), ("v1.36.1-gke.1", "v1")])
def test_with_no_cluster_to_ask_routing_goes_by_the_version(cluster, api):
    (policy,) = template("--set=routing.allNamespaces=true", version=cluster)[
        "MutatingAdmissionPolicy"
    ]
    assert policy["apiVersion"] == f"admissionregistration.k8s.io/{api}"


def test_routing_is_refused_where_the_cluster_cannot_do_it(plane):
    install = ["install", "x", CHART, "--set=routing.allNamespaces=true", "--dry-run=server"]
    assert "this cluster does not serve" in refusal_of(*install, plane=plane)


@pytest.fixture(scope="module")
def routing_plane():
    with ControlPlane(flags=ROUTING_ON) as plane:
        plane.create(b.thing("v1", "Namespace", "other"))
        yield plane


def install(plane, *values):
    """The Deployment, under a name and in a namespace that are not the defaults."""
    command = ["upgrade", "--install", "x", CHART, "--namespace=platform", "--create-namespace"]
    done = run_helm(*command, "--set=schedulerName=batch", *values, plane=plane)
    assert (done.returncode, done.stderr) == (0, "")
    return plane.get("Deployment", "batch", "platform")


def routed_to(plane, pod):
    path = plane.path("Pod", None, pod["metadata"]["namespace"]) + "?dryRun=All"
    return plane.request("POST", path, pod)["spec"]["schedulerName"]


def test_the_installed_chart_places_routed_pods_by_its_rules(routing_plane, tmp_path):
    plane = routing_plane
    (tmp_path / "seats.py").write_text(SEATS)
    deployment = install(
        plane,
        f"--set-file=rules={tmp_path}/seats.py",
        "--set=arguments.Seats.limit=2,arguments.Seats.reason=no seat for $(POD_IP)",
        "--set=routing.namespaces={default}",
    )
    wait_for(lambda: routed_to(plane, b.pod("p")) == "batch")
    assert routed_to(plane, b.pod("p", namespace="other")) == "default-scheduler"
    plane.create(b.node("n"))
    with running(Replica(plane, deployment)) as extender:
        plane.create_all([b.pod(f"p{i}") for i in range(3)])
        bound, refused = settled(plane, "no seat for $(POD_IP)")
        assert (len(bound), len(refused)) == (2, 1)
        assert "forbidden" not in extender.log() + extender.scheduler.log()
    assert plane.get("Lease", "batch", "platform")["spec"]["holderIdentity"]
    metrics = plane.request("GET", "/metrics")
    assert 'flow_schema="batch-lease",priority_level="leader-election"' in metrics
    assert 'flow_schema="batch",priority_level="workload-high"' in metrics

    again = ["install", "y", CHART, "--set=schedulerName=batch"]
    assert "exists and cannot be imported" in refusal_of(*again, plane=plane)


def test_the_extender_follows_the_schedulers_own_configuration(routing_plane):
    plane = routing_plane
    deployment = install(plane, f"--set-json=scheduler.pluginConfig={PACKING}")
    plane.create_all([b.node(f"big-{i}", cpu=8, labels={"size": "big"}) for i in range(3)])
    with running(Replica(plane, deployment)):
        spec = {"cpu": 1, "schedulerName": "batch", "nodeSelector": {"size": "big"}}
        plane.create_all([b.pod(f"packed-{i}", **spec) for i in range(6)])
        assert len({node_of(plane, f"packed-{i}") for i in range(6)}) == 1


def test_routing_everything_spares_the_system_and_our_own_pods(routing_plane):
    plane = routing_plane
    template = install(plane, "--set=routing.allNamespaces=true")["spec"]["template"]
    wait_for(lambda: routed_to(plane, b.pod("p", namespace="other")) == "batch")
    assert routed_to(plane, b.pod("p", namespace="platform")) == "batch"
    assert routed_to(plane, b.pod("p", schedulerName="volcano")) == "volcano"
    own = {"namespace": "platform", "labels": template["metadata"]["labels"]}
    for pod in [
        b.thing("v1", "Pod", NAME, meta=own, spec=template["spec"]),
        b.pod("p", namespace="kube-system"),
        b.pod("p", on="n"),
        b.pod("p", priorityClassName="system-node-critical"),
    ]:
        assert routed_to(plane, pod) == "default-scheduler"

    assert run_helm("uninstall", "x", "--namespace=platform", plane=plane).returncode == 0
    wait_for(lambda: routed_to(plane, b.pod("p")) == "default-scheduler")
