"""Namespaces of our own, in which a container runtime and a kubelet can change nothing outside.

Root inside is an unprivileged user outside. The network has no route out. Every process inside
ends with the first one, which ends with us.
"""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.live.process import wait_for

FIRST_ID, IDS = 100_000, 65_536
NAMESPACES = ["--user", "--mount", "--net", "--pid", "--uts", "--ipc"]

SET_UP = """
mount -t proc proc /proc
for folder in /etc /run /var/cache /var/lib /var/log; do
    mount -t tmpfs -o mode=755 tmpfs $folder
done
mount --make-rshared /
echo root:x:0:0::/run:/bin/sh > /etc/passwd
echo root:x:0: > /etc/group
echo 127.0.0.1 localhost > /etc/hosts
echo 0123456789abcdef0123456789abcdef > /etc/machine-id
hostname node
ip link set lo up
"""


class Sandbox:
    """Use as a context manager. `folder` has the same path inside, and its bin is on the PATH."""

    def __enter__(self):
        assert os.geteuid() == 0, "only root can give a user namespace its range of ids"
        self.folder = Path(tempfile.mkdtemp(prefix="kube-extender-e2e-"))
        for name in ("bin", "logs", "tmp"):
            (self.folder / name).mkdir()
        self.hand_over()
        self._started = []
        self._first = subprocess.Popen(
            ["unshare", *NAMESPACES, "--fork", "--kill-child", "cat"],
            stdin=subprocess.PIPE,
            cwd="/",
            user=FIRST_ID,
            group=FIRST_ID,
            extra_groups=[],
        )
        try:
            self._pid = _child_of(self._first)
            for name in ("uid_map", "gid_map"):
                Path(f"/proc/{self._pid}/{name}").write_text(f"0 {FIRST_ID} {IDS}\n")
            self.shell(SET_UP)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._first.stdin.close()
        for process in (*self._started, self._first):
            process.wait()
        shutil.rmtree(self.folder)

    def hand_over(self):
        """Make what we have put in the folder the sandbox's own."""
        subprocess.run(["chown", "-hR", f"{FIRST_ID}:{FIRST_ID}", self.folder], check=True)

    def attempt(self, *command, stdin=""):
        return subprocess.run(**self._inside(command), input=stdin, capture_output=True, text=True)

    def run(self, *command, stdin=""):
        done = self.attempt(*command, stdin=stdin)
        assert done.returncode == 0, f"{command}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
        return done.stdout

    def shell(self, script):
        return self.run("sh", "-ec", script)

    def write(self, path, text):
        self.run("install", "-D", "-m", "644", "/dev/null", path)
        self.run("tee", path, stdin=text)

    def start(self, *command):
        """Start a server, which logs to logs/NAME."""
        with (self.folder / "logs" / command[0]).open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._started.append(subprocess.Popen(**self._inside(command), **streams))
        return self._started[-1]

    def kill(self, server):
        os.kill(_child_of(server), signal.SIGKILL)
        server.wait()

    def _inside(self, command):
        enter = ["nsenter", f"--target={self._pid}", *NAMESPACES, "env", f"--chdir={self.folder}"]
        environment = {
            "PATH": f"{self.folder}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": "/run",
            "TMPDIR": f"{self.folder}/tmp",
            "KUBECONFIG": "/etc/kubernetes/super-admin.conf",
        }
        return {"args": [*enter, *command], "env": environment}


def _child_of(process):
    """unshare and nsenter fork, to get into the PID namespace."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    return int(wait_for(children.read_text, 10, what=f"{process.args[0]} to start its command"))
