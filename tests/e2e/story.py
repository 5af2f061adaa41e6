"""`make e2e`: the image and the chart under a real kubelet. Each step builds on the ones before."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import orjson
import pytest

from tests.e2e import images
from tests.e2e.cluster import VERSION, Cluster
from tests.e2e.sandbox import Sandbox
from tests.live.extender import printed_config, refusal
from tests.live.process import wait_for

pytestmark = pytest.mark.timeout(1200)

NAME, NAMESPACE = "kube-extender", "scheduling"
# The kubelet counts these as it counts CPUs, and their number does not depend on the machine.
SLOT, SLOTS = "example.test/slot", 8
RULES = """
from extender import predicate

@predicate("Quarantine")
def quarantine(pod, node):
    if pod.labels.get("team") == "{team}":
        return "the team was in quarantine"
"""
# It takes five seconds to end.
WORK = 'trap "/bin/busybox sleep 5; exit" TERM; /bin/busybox sleep 9999 & wait'


@pytest.fixture(scope="module")
def installed():
    with Sandbox() as sandbox:
        yield Cluster(sandbox)


@pytest.fixture
def cluster(installed, request):
    installed.kubectl("delete", "pods", "--all", "--grace-period=1")
    failures = request.session.testsfailed
    yield installed
    if request.session.testsfailed > failures:
        print(installed.report())


def pod(name, slots=0, labels=None, **spec):
    container = {
        "name": "main",
        "image": images.PAUSE,
        "command": ["/bin/busybox", "sh", "-c", WORK],
        "resources": {"limits": {SLOT: slots}},
    }
    metadata = {"name": name, "labels": labels}
    spec = {"containers": [container], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def eventually(condition, what, timeout=180):
    return wait_for(condition, timeout, interval=0.5, what=what)


def is_running(pod):
    status = pod["status"]
    # A deleted pod can end as Failed too, but only a refusal, such as OutOfcpu, gives a reason.
    assert "reason" not in status, f"the kubelet refused it: {status}"
    return status["phase"] == "Running"


def seconds_to_place(cluster, name, **details):
    started = time.monotonic()
    cluster.create(pod(name, **details))
    eventually(lambda: cluster.get("pod", name)["spec"].get("nodeName"), f"{name} to be bound")
    return time.monotonic() - started


def helm_upgrade(cluster, *values, quarantined="red"):
    cluster.sandbox.write("rules.py", RULES.format(team=quarantined))
    cluster.sandbox.run(
        *("helm", "upgrade", "--install", NAME, "project/manifests/chart", "--wait"),
        *(f"--namespace={NAMESPACE}", "--create-namespace", "--reuse-values"),
        *("--set-file=rules=rules.py", *values),
    )


def replicas(cluster):
    return cluster.get("pods", "-n", NAMESPACE)


def containers(replica):
    """The extender's status and the scheduler's."""
    status = replica["status"]
    return status["initContainerStatuses"][-1], status["containerStatuses"][0]


def restarts(cluster):
    return {
        r["metadata"]["name"]: [c["restartCount"] for c in containers(r)] for r in replicas(cluster)
    }


def leader(cluster):
    holder = cluster.get("lease", NAME, "-n", NAMESPACE)["spec"]["holderIdentity"]
    return cluster.get("pod", holder.partition("_")[0], "-n", NAMESPACE)


def wait_until_ready(cluster):
    cluster.kubectl(
        "wait", "--for=condition=Ready", "pods", "--all", "-n", NAMESPACE, "--timeout=3m"
    )


def assert_the_slots_are_filled_exactly(cluster):
    def settled():
        pods = cluster.get("pods")
        running = sum(map(is_running, pods))
        refused = sum(f"Insufficient {SLOT}" in refusal(each) for each in pods)
        return (running, refused) == (SLOTS, len(pods) - SLOTS)

    eventually(settled, f"{SLOTS} pods to run, and the rest to be refused")


def test_the_chart_installs_and_each_scheduler_starts_after_its_extender_is_ready(cluster):
    slots = orjson.dumps({"status": {"capacity": {SLOT: SLOTS}}}).decode()
    cluster.kubectl("patch", "node/node", "--subresource=status", "--type=merge", "--patch", slots)
    cluster.kubectl("create", "namespace", NAMESPACE)
    cluster.kubectl(
        "label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted"
    )
    helm_upgrade(cluster, f"--set=image.repository={images.EXTENDER},routing.allNamespaces=true")
    wait_until_ready(cluster)
    assert list(restarts(cluster).values()) == [[0, 0], [0, 0]]
    for replica in replicas(cluster):
        log = cluster.kubectl(
            "logs", "-n", NAMESPACE, replica["metadata"]["name"], "-c", "extender"
        )
        (ready,) = [
            line for line in map(orjson.loads, log.splitlines()) if line["event"] == "ready"
        ]
        started = containers(replica)[1]["state"]["running"]["startedAt"]
        synced = datetime.fromisoformat(ready["timestamp"]).replace(microsecond=0)
        assert synced <= datetime.fromisoformat(started)


def test_routed_pods_run_and_the_kubelet_refuses_none(cluster):
    cluster.create(*(pod(f"burst-{i}", slots=1) for i in range(3 * SLOTS)))
    assert_the_slots_are_filled_exactly(cluster)
    assert {each["spec"]["schedulerName"] for each in cluster.get("pods")} == {NAME}

    # One that bypasses the scheduler shows that a refusal would have been noticed.
    cluster.create(pod("intruder", slots=1, nodeName="node"))
    with pytest.raises(AssertionError, match="the kubelet refused it"):
        eventually(lambda: is_running(cluster.get("pod", "intruder")), "the kubelet's verdict")


def test_a_preemptor_starts_once_its_victim_has_really_ended(cluster):
    cluster.kubectl("create", "priorityclass", "urgent", "--value=1000")
    cluster.create(pod("victim", slots=SLOTS - 2), pod("bystander", slots=2))
    eventually(lambda: all(map(is_running, cluster.get("pods"))), "the node to fill")
    assert seconds_to_place(cluster, "urgent", slots=3, priorityClassName="urgent") > 5
    eventually(lambda: is_running(cluster.get("pod", "urgent")), "the preemptor to run")
    left = eventually(lambda: len(pods := cluster.get("pods")) == 2 and pods, "the victim to go")
    assert [each["metadata"]["name"] for each in left] == ["bystander", "urgent"]
    assert not any("deletionTimestamp" in each["metadata"] for each in left)


def test_a_changed_rule_is_reloaded_from_its_config_map(cluster):
    before = restarts(cluster)
    cluster.create(pod("red", labels={"team": "red"}))
    eventually(lambda: "quarantine" in refusal(cluster.get("pod", "red")), "our rule's refusal")
    helm_upgrade(cluster, quarantined="green")
    changed = time.monotonic()
    eventually(lambda: cluster.get("pod", "red")["spec"].get("nodeName"), "the new rule")
    print(f"placed {time.monotonic() - changed:.0f} s after the ConfigMap changed")
    assert restarts(cluster) == before


def test_the_standby_takes_over_from_a_killed_leader(cluster):
    killed = leader(cluster)
    for container in containers(killed):
        cluster.kill_container(container)
    seconds = seconds_to_place(cluster, "after-the-kill")
    print(f"placed {seconds:.0f} s after the leader was killed")
    assert seconds < 30
    assert leader(cluster)["metadata"]["name"] != killed["metadata"]["name"]
    wait_until_ready(cluster)


def test_a_rolling_upgrade_during_a_burst(cluster):
    before = set(restarts(cluster))
    with ThreadPoolExecutor(1) as pool:
        upgrade = pool.submit(helm_upgrade, cluster, "--set-string=podAnnotations.upgraded=yes")
        created = 0
        while not upgrade.done() or before & {r["metadata"]["name"] for r in replicas(cluster)}:
            if upgrade.done():
                upgrade.result()
            pods = cluster.get("pods")
            running = [
                p for p in pods if is_running(p) and "deletionTimestamp" not in p["metadata"]
            ]
            for leaving in running[:2]:
                cluster.kubectl("delete", "pod", leaving["metadata"]["name"], "--wait=false")
            while len(pods) < 2 * SLOTS:
                pods.append(pod(f"rolling-{created}", slots=1))
                cluster.create(pods[-1])
                created += 1
            time.sleep(1)
    cluster.create(*(pod(f"last-{i}", slots=1) for i in range(SLOTS)))
    assert_the_slots_are_filled_exactly(cluster)
    print(f"{created} pods were created during the upgrade")
    assert list(restarts(cluster).values()) == [[0, 0], [0, 0]]
    assert {r["spec"]["schedulerName"] for r in replicas(cluster)} == {"default-scheduler"}


def test_scheduling_resumes_soon_after_an_outage_of_the_api_server(cluster):
    cluster.kill_api_server()
    time.sleep(60)
    cluster.start_api_server()
    seconds = seconds_to_place(cluster, "after-the-outage")
    print(f"placed {seconds:.0f} s after the outage, with restarts {restarts(cluster)}")
    assert seconds < 30
    assert [extender for extender, _ in restarts(cluster).values()] == [0, 0]


def test_the_kubeadm_recipe_schedules_and_lets_no_other_process_call(cluster):
    sandbox = cluster.sandbox
    sandbox.run("helm", "uninstall", NAME, f"--namespace={NAMESPACE}", "--wait")
    cluster.kubectl("apply", "-f", "project/manifests/kubeadm/rbac.yaml")
    credentials = "--scheduler-kubeconfig=/etc/kubernetes/scheduler.conf"
    config = printed_config("https://127.0.0.1:8888", "--mode=decide", credentials)
    sandbox.write("/etc/kubernetes/extender/config.yaml", orjson.dumps(config).decode())
    sandbox.write("/etc/kubernetes/extender/rules.py", RULES.format(team="red"))
    patch = (sandbox.folder / "project/manifests/kubeadm/kube-scheduler.yaml").read_text()
    patch = patch.replace(f"{NAME}:{VERSION}", f"{images.EXTENDER}:{VERSION}")
    patch = patch.replace("# - --plugin", "- --plugin")
    sandbox.write("/etc/kubernetes/patches/kube-scheduler.yaml", patch)
    cluster.kubeadm("control-plane", "scheduler")

    def is_patched_and_ready():
        found = cluster.get("pods", "-n", "kube-system")
        statuses = found and found[0]["status"].get("initContainerStatuses")
        return statuses and all(each["ready"] for each in containers(found[0]))

    eventually(is_patched_and_ready, "the static pod")
    cluster.create(pod("red", labels={"team": "red"}))
    eventually(lambda: "quarantine" in refusal(cluster.get("pod", "red")), "our rule's refusal")
    seconds_to_place(cluster, "blue")

    # The sandbox's network is this node's, as a hostNetwork pod's would be.
    curl = ("curl", "--silent", "--fail", "--insecure", "--max-time", "10")
    assert sandbox.attempt(*curl, "http://127.0.0.1:8889/healthz").stdout == "ok"
    for scheme in ("http", "https"):
        assert sandbox.attempt(*curl, f"{scheme}://127.0.0.1:8888/healthz").returncode != 0
