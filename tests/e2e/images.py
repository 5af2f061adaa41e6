"""The images, made with no registry: ours by its Dockerfile, on a base of Debian's packages."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.live.binaries import binary, cache_folder

ROOT = Path(__file__).parents[2]
BASE = "python:3.11-slim-bookworm"
BASE_PACKAGES = ["python3", "python3-pip", "python-is-python3", "openssl", "dash", "coreutils"]
PAUSE = "example.test/pause:1"
SCHEDULER = "registry.k8s.io/kube-scheduler:v1.34.3"
EXTENDER = "example.test/kube-extender"

BUILDAH = ["buildah", "--storage-driver=vfs"]
STAND_INS = {
    BASE: "COPY base /\nENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels",
    PAUSE: 'COPY busybox /bin/\nENTRYPOINT ["/bin/busybox", "sleep", "1000000"]',
    SCHEDULER: "COPY scheduler /",
}


def fetch_ingredients(folder):
    """All that needs the network, which the sandbox lacks."""
    cache = cache_folder() / "e2e"
    (cache / "debs/partial").mkdir(parents=True, exist_ok=True)
    nothing_installed = ["-o", "Dir::State::status=/dev/null", "-o", "Dir::Cache::pkgcache="]
    apt = ["apt-get", "-qq", *nothing_installed, "-o", f"Dir::Cache::archives={cache / 'debs'}"]
    fetch = ["install", "--yes", "--download-only", "--no-install-recommends", *BASE_PACKAGES]
    subprocess.run([*apt, *fetch], check=True, capture_output=True)
    pip = [sys.executable, "-m", "pip", "download", "-qq", f"--dest={cache / 'wheels'}"]
    wanted = ["--python-version=3.11", "--only-binary=:all:", "-r", ROOT / "requirements.txt"]
    subprocess.run([*pip, *wanted, "hatchling"], check=True)
    shutil.copytree(cache, folder, dirs_exist_ok=True)
    shutil.copytree(
        ROOT, folder / "project", ignore=shutil.ignore_patterns(".venv", ".git", ".*_cache")
    )

    (folder / "parts").mkdir()
    shutil.copy("/bin/busybox", folder / "parts")
    # Unlike the official one, conda-forge's kube-scheduler needs the loader, as any shell does.
    linked = subprocess.check_output(["ldd", "/bin/sh"], text=True).split()
    copies = {"usr/local/bin/kube-scheduler": binary("1.34", "kube-scheduler")}
    copies |= {path[1:]: path for path in linked if path.startswith("/lib")}
    for name, source in copies.items():
        (folder / "parts/scheduler" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / "parts/scheduler" / name)


def build_and_load(sandbox, version):
    sandbox.write(
        "/etc/containers/policy.json", '{"default": [{"type": "insecureAcceptAnything"}]}'
    )
    sandbox.shell("""
        for deb in debs/*.deb; do dpkg-deb --extract $deb parts/base; done
        rm -rf parts/base/usr/share/doc parts/base/usr/share/man parts/base/usr/share/locale
        install -d -m 1777 parts/base/tmp
    """)
    build = [*BUILDAH, "build", "--isolation=chroot", "--pull-never", "--format=docker"]
    for image, steps in STAND_INS.items():
        sandbox.write("parts/Dockerfile", f"FROM scratch\n{steps}\n")
        sandbox.run(*build, f"--tag={image}", "parts")
    ours = f"{EXTENDER}:{version}"
    sandbox.run(*build, f"--tag={ours}", f"--volume={sandbox.folder}/wheels:/wheels", "project")
    for image in (PAUSE, SCHEDULER, ours):
        sandbox.run(*BUILDAH, "push", image, f"docker-archive:image.tar:{image}")
        sandbox.shell("ctr -n k8s.io images import --snapshotter=native image.tar; rm image.tar")
