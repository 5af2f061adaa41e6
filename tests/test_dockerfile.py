"""What can be checked of the image without a container engine."""

import re
import subprocess
import sysconfig
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
DEPLOYMENT = (ROOT / "manifests/base/deployment.yaml").read_text()


def test_hadolint_has_no_remarks():
    hadolint = Path(sysconfig.get_path("scripts")) / "hadolint"
    done = subprocess.run([hadolint, ROOT / "Dockerfile"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_build_context_holds_just_what_is_copied():
    copies = re.findall(r"^COPY (?!--from)(.+) \S+$", DOCKERFILE, re.MULTILINE)
    copied = set(" ".join(copies).split())
    allowed = re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert copied == set(allowed)
    assert all((ROOT / name).exists() for name in copied)


def test_the_manifests_run_this_version_as_the_images_user():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert f"image: kube-extender:{version}\n" in DEPLOYMENT
    assert f"\nversion: {version}\n" in (ROOT / "manifests/chart/Chart.yaml").read_text()
    patch = (ROOT / "manifests/kubeadm/kube-scheduler.yaml").read_text()
    assert set(re.findall(r"image: (.+)", patch)) == {f"kube-extender:{version}"}
    (user,) = re.findall(r"^USER ([1-9]\d*):", DOCKERFILE, re.MULTILINE)
    assert f"runAsUser: {user}\n" in DEPLOYMENT
