"""`extender doctor` against installations that are healthy, and ones that are not."""

import signal
import subprocess

import pytest

from tests import builders as b
from tests.live.extender import COMMAND, Extender, node_of, placements, running, scheduling
from tests.live.manifests import (
    MANIFESTS,
    NAME,
    VERBS_PORT,
    Replica,
    account_token,
    pod_template,
    run_kubectl,
)
from tests.live.process import Process, free_port, wait_for

# The namespace kube-extender enforces the restricted Pod Security level.
OURS = ["--scheduler-name", NAME, "-n", NAME]
READS_CRON_JOBS = """
from extender import predicate, watch

cron_jobs = watch("batch/v1", "CronJob")

@predicate("Quiet")
def quiet(pod, node):
    return "a CronJob existed" if list(cron_jobs) else None
"""
NEEDS_A_RACK = """
from extender import priority

@priority("ByRack")
def by_rack(pod, node):
    return int(node.labels["rack"])
"""


def leftovers(plane):
    names = [obj["metadata"]["name"] for obj in plane.list("Pod") + plane.list("PriorityClass")]
    return [name for name in names if "probe" in name]


def doctor(plane, *arguments, kubeconfig=None):
    """The exit status and the output. Nothing may be left behind."""
    command = [*COMMAND, "doctor", "--kubeconfig", kubeconfig or plane.kubeconfig, *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert "Traceback" not in done.stdout
    assert not leftovers(plane)
    return done.returncode, done.stdout


def install(plane, overlay, *, image=None, status=None):
    """The overlay's objects, and the pod that its Deployment would get."""
    run_kubectl("apply", "--validate=false", "-k", MANIFESTS / "overlays" / overlay, plane=plane)
    spec = pod_template(overlay)["spec"] | {"nodeName": "elsewhere"}
    if image:
        spec["containers"] = [spec["containers"][0] | {"image": image}]
    meta = {"namespace": NAME}
    plane.create(b.thing("v1", "Pod", "replica", meta=meta, spec=spec, status=status))
    return spec["volumes"][0]["configMap"]["name"]


@pytest.mark.parametrize("mode", ["advise", "decide"])
def test_a_healthy_installation_on_a_node_that_is_tainted_cordoned_and_full(plane, mode):
    taints = [{"key": "dedicated", "effect": "NoSchedule"}]
    plane.create(b.node("n", cpu=1, taints=taints, unschedulable=True))
    plane.create(b.pod("filler", cpu=1, on="n"))
    install(plane, mode)
    limits = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}
    plane.create(b.thing("v1", "LimitRange", "defaults", meta={"namespace": NAME}, spec=limits))
    with running(Replica(plane, mode)) as extender:
        status, output = doctor(plane, *OURS)
        assert [line.split()[0] for line in output.splitlines()] == ["ok"] * 6 + ["No"], output
        assert "kube-extender calls the extender" in output
        assert "follows the rules in the scheduler's file" in output
        for program in ("the extender", "the scheduler"):
            assert f"kube-extender/kube-extender has the rights that {program} needs" in output
        assert status == 0

        extender.stop()
        status, output = doctor(plane, *OURS)
        assert (status, "connection refused" in output) == (1, True), output


def test_a_scheduler_that_never_calls_us_and_a_cluster_with_no_pod_slot(plane):
    plane.create_all([b.node("n", extra={"pods": "1"}), b.priority_class(1, globalDefault=True)])
    plane.create(b.thing("scheduling.k8s.io/v1", "PriorityClass", "spare", value=-1_000_000))
    with plane.scheduler():
        status, output = doctor(plane)
        assert (status, "does not call the extender" in output) == (1, True), output
        assert "skipped the scheduler's configuration was not checked" in output

        plane.create(b.pod("placeholder", on="n", priorityClassName="spare"))
        status, output = doctor(plane)
        assert (status, "Too many pods" in output) == (1, True), output
    assert placements(plane) == {"placeholder": "n"}


def test_no_scheduler_a_faulty_config_map_and_an_account_without_rights(plane):
    name = install(plane, "decide")
    plane.delete("Pod", "replica", NAME)
    spec = pod_template("decide")["spec"] | {"serviceAccountName": "default"}
    plane.create(b.thing("v1", "Pod", "replica", meta={"namespace": NAME}, spec=spec))
    text = plane.get("ConfigMap", name, NAME)["data"]["config.yaml"]
    text = text.replace("ignorable: false", "ignorable: true").replace("Score: 100", "Score: 0")
    plane.patch("ConfigMap", name, {"data": {"config.yaml": text}}, NAME)

    status, output = doctor(plane, *OURS, "--timeout", "1")
    for part in (
        "Fix: set ignorable: false",
        "Fix: set percentageOfNodesToScore: 100",
        "no scheduler named kube-extender looked at the probe pod",
        "service account kube-extender/default may not: list ",
        "create pods/binding, patch pods/status, delete pods",
        "list resourceslices.resource.k8s.io",
        "update leases.coordination.k8s.io/kube-extender in kube-extender",
        "5 findings.",
    ):
        assert part in output
    assert status == 1


def withdraw(plane, resource):
    """From every shipped ClusterRole. Applying the manifests again gives it back."""
    for role in plane.list("ClusterRole"):
        if (name := role["metadata"]["name"]).startswith(NAME):
            rules = [
                rule | {"resources": kept}
                for rule in role["rules"]
                if (kept := [each for each in rule["resources"] if each != resource])
            ]
            plane.patch("ClusterRole", name, {"rules": rules})


def test_the_scheduler_of_1_37_needs_a_right_and_pod_groups_get_only_a_note(plane):
    install(plane, "decide", image="registry.k8s.io/kube-scheduler:v1.37.0")
    _, output = doctor(plane, *OURS, "--timeout", "1")
    assert "has the rights that the scheduler needs" in output
    withdraw(plane, "devicetaintrules")
    withdraw(plane, "podgroups")
    _, output = doctor(plane, *OURS, "--timeout", "1")
    account = "service account kube-extender/kube-extender"
    assert f"FINDING {account} may not: list devicetaintrules.resource.k8s.io, watch" in output
    assert f"note    {account} may not: list podgroups." in output
    assert "2 findings." in output  # The other is that no scheduler runs.


def test_a_kind_that_a_rule_needs_is_named_with_its_role(plane, proxy, tmp_path, monkeypatch):
    waiting = {"name": "extender", "ready": False, "restartCount": 0, "image": "", "imageID": ""}
    install(plane, "decide", status={"initContainerStatuses": [waiting]})
    (tmp_path / "rules.py").write_text(READS_CRON_JOBS)
    replica = Replica(plane, "decide")
    arguments = [*replica.extender_arguments(), "--plugin", tmp_path / "rules.py"]
    with Extender(tmp_path, *arguments, port=replica.ports[VERBS_PORT], wait=False) as extender:
        extender.wait_until(lambda: "forbidden" in extender.http.get("/readyz").text)

        def from_the_extender(handler, fault):
            reply = extender.http.get("/readyz")
            handler._reply(reply.status_code, reply.headers.items(), reply.content)

        # The API server refuses to proxy to a loopback address, so the fault proxy does it.
        monkeypatch.setattr("tests.live.proxy._Handler._refuse", from_the_extender)
        proxy.answer(f"GET /api/v1/namespaces/{NAME}/pods/replica:8889/proxy/readyz", 503)
        status, output = doctor(plane, *OURS, "--timeout", "1", kubeconfig=proxy.kubeconfig)
    assert f"FINDING the extender in pod {NAME}/replica is not ready" in output
    assert '{apiGroups: ["batch"], resources: [cronjobs], verbs: [list, watch]}' in output
    assert status == 1


@pytest.mark.parametrize("mode", ["advise", "decide"])
def test_a_failing_priority_is_reported_though_pods_are_placed(plane, tmp_path, mode):
    plane.create_all([b.node("racked", labels={"rack": "1"}), b.node("bare")])
    (tmp_path / "rules.py").write_text(NEEDS_A_RACK)
    with scheduling(plane, mode, "--plugin", tmp_path / "rules.py"):
        plane.create(b.pod("p"))
        node_of(plane, "p")
        status, output = doctor(plane)
    assert "default-scheduler calls the extender" in output
    assert "FINDING rule ByRack has failed" in output, output
    assert "KeyError" not in output
    assert (status, "1 finding." in output) == (1, True), output


def test_a_user_without_rights_and_a_configuration_from_a_file(plane):
    kubeconfig = plane.kubeconfig_for(token=plane.tokens["nobody"])
    file = MANIFESTS / "overlays/advise/config.yaml"
    status, output = doctor(plane, *OURS, "--scheduler-config", file, kubeconfig=kubeconfig)
    assert f"{file} is sound" in output
    assert "cannot probe" in output
    assert "the current user may not: list " in output
    assert "delete pods" not in output  # advise mode does not need it
    assert status == 1


def test_no_probe_is_made_that_could_not_be_removed(plane, proxy):
    proxy.answer("DELETE .*/pods/", 403)
    status, output = doctor(plane, kubeconfig=proxy.kubeconfig)
    assert (status, "cannot probe" in output) == (1, True), output


def test_no_cluster(plane):
    status, output = doctor(
        plane, kubeconfig=plane.kubeconfig_for(f"https://127.0.0.1:{free_port()}")
    )
    assert (status, len(output.splitlines())) == (2, 1)
    status, output = doctor(plane, kubeconfig=plane.kubeconfig_for(token="expired"))
    assert (status, "refused our credentials" in output) == (2, True)


def test_ctrl_c_twice_while_the_probe_is_being_created_still_removes_it(plane, proxy, tmp_path):
    account_token(plane)
    proxy.delay_request("POST .*/pods$", 2)
    command = [*COMMAND, "doctor", "--kubeconfig", proxy.kubeconfig, *OURS]
    with Process(command, tmp_path / "log") as process:
        process.wait_until(lambda: proxy.seen("POST .*/pods$"))
        proxy.answer("DELETE .*/pods/", 500, times=1)
        process.send(signal.SIGINT)
        wait_for(lambda: any(request.status == 500 for request in proxy.seen()))
        assert process.stop(signal.SIGINT) in (130, -signal.SIGINT)
    assert [request.status for request in proxy.seen("/namespaces/.*/pods")][-3:] == [201, 500, 200]
    assert not leftovers(plane)
