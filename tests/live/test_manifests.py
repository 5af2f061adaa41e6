"""The manifests against real API servers. The other live tests run on their RBAC and arguments."""

import re
import shutil
import subprocess
import sysconfig
from itertools import product
from pathlib import Path

import orjson
import pytest
import yaml

from extender.install.doctor.access import Right, needed_rights
from manifests.generate import KUSTOMIZE_VERSION, OVERLAY_VALUES, generated
from tests import builders as b
from tests.live.api import Refused
from tests.live.binaries import binary
from tests.live.extender import node_of, refusal, running, settled
from tests.live.manifests import (
    ACCOUNT,
    CHART,
    MANIFESTS,
    NAME,
    Replica,
    account_token,
    objects,
    pod_template,
    rendered,
    run_helm,
    run_kubectl,
)
from tests.live.process import wait_for

OVERLAYS = sorted(path.name for path in (MANIFESTS / "overlays").iterdir())


def server_for(overlay):
    return "1.22" if overlay == "policy" else "1.34"


def test_the_generated_files_are_current():
    for path, text in generated():
        assert (MANIFESTS / path).read_text() == text, f"{path} is outdated: run `make manifests`"


@pytest.mark.parametrize("overlay", OVERLAY_VALUES)
def test_an_overlay_is_what_the_chart_gives(overlay):
    def comparable(text):
        text = re.sub(rf"({NAME}-scheduler)-\w{{10}}", r"\1", text)
        found = {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(text)}
        found.pop(("Namespace", NAME), None)
        return {key: obj.get("data", obj) for key, obj in found.items()}

    version = f"--kube-version={KUSTOMIZE_VERSION}"
    chart = run_helm("template", CHART, "-n", NAME, version, *OVERLAY_VALUES[overlay])
    assert comparable(rendered(overlay)) == comparable(chart.stdout)


def test_kustomizes_namespace_leaves_nothing_behind(tmp_path):
    shutil.copytree(MANIFESTS, tmp_path / "manifests")
    (tmp_path / "mine").mkdir()
    moved = "{namespace: elsewhere, resources: [../manifests/overlays/rules]}"
    (tmp_path / "mine/kustomization.yaml").write_text(moved)
    output = run_kubectl("kustomize", tmp_path / "mine").stdout
    assert set(re.findall(r"namespace[:=] ?(\S+)", output)) == {"elsewhere", "$(POD_NAMESPACE)"}


def test_the_top_folder_is_the_decide_overlay():
    assert run_kubectl("kustomize", MANIFESTS).stdout == rendered("decide")


def test_the_schemas_know_every_field(tmp_path):
    # The rules overlay holds every object of decide and advise.
    for overlay in ("rules", "policy"):
        (tmp_path / f"{overlay}.yaml").write_text(rendered(overlay))
    validate = Path(sysconfig.get_path("scripts")) / "kubernetes-validate"
    command = [validate, "--strict", "-k", "1.34", *tmp_path.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "WARN" not in done.stdout  # a kind without a schema


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_applies_and_its_pod_is_admitted(plane_of, overlay):
    plane = plane_of(server_for(overlay))
    applied = run_kubectl("apply", "-k", MANIFESTS / "overlays" / overlay, plane=plane)
    assert applied.stderr == ""
    template = plane.get("Deployment", NAME, NAME)["spec"]["template"]
    assert template["spec"]["schedulerName"] == "default-scheduler"
    pod = b.thing("v1", "Pod", "replica", meta={"namespace": NAME}, spec=template["spec"])
    assert plane.create(pod)["spec"]["priority"] == 1_000_000_000
    if plane.version != "1.22":  # which has no Pod Security admission
        with pytest.raises(Refused, match=r"violates PodSecurity.*restricted"):
            plane.create(b.pod("lax", namespace=NAME))


def test_the_policy_overlays_pod_is_restricted_too(plane):
    account_token(plane)
    spec = pod_template("policy")["spec"] | {"priorityClassName": None}
    pod = plane.create(b.thing("v1", "Pod", "replica", meta={"namespace": NAME}, spec=spec))
    assert [each["name"] for each in pod["spec"]["containers"]] == ["extender", "kube-scheduler"]


@pytest.mark.parametrize(
    ("verb", "resource", "group", "namespace", "name", "allowed"),
    [
        ("update", "leases", "coordination.k8s.io", NAME, NAME, True),
        ("update", "leases", "coordination.k8s.io", "kube-system", "kube-scheduler", False),
        ("create", "leases", "coordination.k8s.io", "kube-system", "", False),
        ("list", "devicetaintrules", "resource.k8s.io", "", "", True),
        ("create", "resourceclaims", "resource.k8s.io", "default", "", True),
        ("watch", "podgroups", "scheduling.k8s.io", "", "", True),
        ("get", "secrets", "", NAME, "", False),
        ("get", "configmaps", "", NAME, "", False),
        ("create", "pods", "", "default", "", False),
        ("patch", "pods", "", "default", "", False),
        ("deletecollection", "pods", "", "default", "", False),
        ("patch", "nodes", "", "", "", False),
    ],
)
def test_the_accounts_rights(plane, verb, resource, group, namespace, name, allowed):
    account_token(plane)
    asked = {"verb": verb, "resource": resource, "group": group, "namespace": namespace}
    spec = {"user": ACCOUNT, "resourceAttributes": asked | {"name": name}}
    review = plane.request("POST", plane.path("SubjectAccessReview"), {"spec": spec})
    assert review["status"]["allowed"] == allowed


def granted(*roles):
    return {
        Right(verb, resource.partition("/")[0], group, resource.partition("/")[2])
        for role in roles
        for rule in role["rules"]
        for verb, resource, group in product(rule["verbs"], rule["resources"], rule["apiGroups"])
    }


def test_the_extenders_role_is_just_what_it_needs():
    (role,) = [r for r in objects("decide", "ClusterRole") if r["metadata"]["name"] == NAME]
    owners = [("daemonsets", "apps"), ("deployments", "apps"), ("jobs", "batch")]
    for_rules = {Right(verb, *owner) for verb in ("list", "watch") for owner in owners}
    assert granted(role) == set(needed_rights(evicts=True)) | for_rules


def test_the_kubeadm_patch_and_rights_fit_what_kubeadm_writes(plane, tmp_path):
    shutil.copytree(MANIFESTS / "kubeadm", tmp_path / "patches")
    # With these given, kubeadm looks for no release, network interface or container runtime.
    (tmp_path / "kubeadm.yaml").write_text(f"""
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {{advertiseAddress: 192.0.2.1}}
nodeRegistration: {{criSocket: "unix://{tmp_path}/none"}}
patches: {{directory: {tmp_path}/patches}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
""")
    command = [binary("1.34", "kubeadm"), "init", "phase", "control-plane", "scheduler"]
    command += ["--dry-run", f"--config={tmp_path}/kubeadm.yaml"]
    environment = {"KUBEADM_INIT_DRYRUN_DIR": str(tmp_path / "out")}
    subprocess.run(command, check=True, capture_output=True, env=environment)
    (written,) = (tmp_path / "out").rglob("kube-scheduler.yaml")
    spec = plane.create(yaml.safe_load(written.read_text()) | {"metadata": {"name": "s"}})["spec"]
    assert [each["name"] for each in spec["initContainers"]] == ["make-certificate", "extender"]
    (scheduler,) = spec["containers"]
    assert "startupProbe" not in scheduler
    ours = pod_template("decide")["spec"]["containers"][0]["livenessProbe"]
    ours["httpGet"] |= {"host": "127.0.0.1", "scheme": "HTTP"}
    assert scheduler["livenessProbe"] == ours | {"successThreshold": 1}

    run_kubectl("apply", "-f", MANIFESTS / "kubeadm/rbac.yaml", plane=plane)
    (role,) = [r for r in objects("decide", "ClusterRole") if r["metadata"]["name"] == NAME]
    assert granted(plane.get("ClusterRole", f"{NAME}-sidecar")) == granted(role)


def test_the_guides_kustomization_sets_the_image(tmp_path):
    guide = (MANIFESTS.parent / "docs/deploy.md").read_text()
    shutil.copytree(MANIFESTS, tmp_path / "manifests")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/kustomization.yaml").write_text(guide.split("```yaml")[1].split("```")[0])
    output = run_kubectl("kustomize", tmp_path / "mine").stdout
    assert output == rendered("decide").replace(
        "image: kube-extender:", "image: registry.example.com/kube-extender:"
    )


def assert_nothing_was_forbidden(extender):
    assert "forbidden" not in extender.log() + extender.scheduler.log()


def test_the_rules_overlay_enforces_its_rule_and_allocates_devices(plane):
    resources = "resource.k8s.io/v1"
    device = {"name": "card", "exactly": {"deviceClassName": "cards"}}
    pool = {"name": "n", "generation": 1, "resourceSliceCount": 1}
    cards = {"driver": "cards.test", "nodeName": "n", "pool": pool, "devices": [{"name": "one"}]}
    plane.create_all(
        [
            b.node("n"),
            b.thing(resources, "DeviceClass", "cards", spec={}),
            b.thing(resources, "ResourceSlice", "cards", spec=cards),
            b.thing(resources, "ResourceClaim", "card", spec={"devices": {"requests": [device]}}),
        ]
    )
    claims = [{"name": "card", "resourceClaimName": "card"}]
    with running(Replica(plane, "rules")) as extender:
        plane.create(b.pod("render", schedulerName=NAME, resourceClaims=claims))
        assert node_of(plane, "render") == "n"
        plane.create_all(
            [b.pod(f"cad-{i}", labels={"licence": "cad"}, schedulerName=NAME) for i in range(3)]
        )
        bound, refused = settled(plane, "no free licence seat")
        assert (len(bound), len(refused)) == (3, 1)
        wait_for(lambda: plane.list("Event", fieldSelector="reason=FailedScheduling"))
        assert_nothing_was_forbidden(extender)


def test_the_policy_overlay_runs_beside_the_default_scheduler(plane_of, tmp_path):
    plane = plane_of("1.22")
    plane.create_all([b.node("bare", cpu=64), b.node("racked", cpu=1, labels={"rack": "r"})])
    racked = {"labelsPresence": {"labels": ["rack"], "presence": True}}
    policy = tmp_path / "policy.json"
    rules = {"predicates": [{"name": "Racked", "argument": racked}]}
    policy.write_bytes(orjson.dumps({"kind": "Policy", "apiVersion": "v1"} | rules))
    with running(Replica(plane, "policy"), "--policy", policy) as extender:
        plane.create(b.pod("not-ours"))
        plane.create(b.pod("ours", cpu=1, schedulerName=NAME))
        assert node_of(plane, "ours") == "racked"
        assert plane.get("Lease", NAME, NAME)["spec"]["holderIdentity"]
        untouched = plane.get("Pod", "not-ours")
        assert not (refusal(untouched) or untouched["spec"].get("nodeName"))
        assert_nothing_was_forbidden(extender)
