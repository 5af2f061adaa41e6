"""A throwaway etcd, and the few calls that the harness makes to its JSON gateway."""

import base64
import http.client
from contextlib import closing

import orjson

from tests.live.binaries import binary
from tests.live.process import Process, free_port


class Etcd(Process):
    def __init__(self, version, directory):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        peer = f"http://127.0.0.1:{free_port()}"
        old = version == "1.9"
        self._gateway = "/v3alpha" if old else "/v3"
        command = [
            binary(version, "etcd"),
            f"--data-dir={directory / 'etcd'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            f"--quota-backend-bytes={8 << 30}",
            "--heartbeat-interval=10",  # a lone member still waits out one election
            "--election-timeout=100",
            *([] if old else ["--unsafe-no-fsync"]),
        ]
        super().__init__(command, directory / "etcd.log")

    def revision(self):
        return int(self._call("range", key=_encode("/"))["header"]["revision"])

    def compact(self):
        # A write first: etcd refuses to compact twice at one revision.
        self._call("put", key=_encode("/compacted"))
        self._call("compaction", revision=self.revision(), physical=True)

    def delete_prefix(self, prefix, keep=()):
        """Delete the keys under `prefix`, except those that go on with one of `keep`."""
        start = prefix
        for kept in sorted(keep):
            self._call("deleterange", key=_encode(start), range_end=_encode(prefix + kept))
            start = prefix + kept + "\x7f"
        self._call("deleterange", key=_encode(start), range_end=_encode(prefix + "\x7f"))

    def _call(self, verb, **body):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("POST", f"{self._gateway}/kv/{verb}", orjson.dumps(body))
            reply = connection.getresponse()
            content = reply.read()
        if reply.status != 200:
            raise OSError(f"etcd {verb}: {reply.status} {content.decode()}")
        return orjson.loads(content)


def _encode(key):
    return base64.b64encode(key.encode()).decode()
