"""Puts many pods into a control plane quickly, and watches them being bound.

One pod of each kind goes through the API server, which defaults it and adds its managedFields.
Its stored form is then copied into etcd under other names, at a fraction of the cost. So a burst
appears at once, and creating it does not compete with the scheduler for the CPU.
"""

import base64
import http.client
import time
import uuid
from contextlib import closing
from functools import partial
from itertools import islice
from urllib.parse import urlencode

import orjson

from extender.install.scheduler_config import DEFAULT_SCHEDULER

PREFIX = "/registry/pods/"
TRANSACTION = 100


class Stamp:
    """Copies of one pod. Protobuf stores lengths, so whatever is replaced must keep its length."""

    def __init__(self, plane, pod):
        created = plane.create(pod)
        self._name, self._uid = (created["metadata"][key].encode() for key in ("name", "uid"))
        self._node = created["spec"].get("nodeName", "").encode()
        self._folder = f"{PREFIX}{created['metadata']['namespace']}/".encode()
        key = _encode(self._folder + self._name)
        with _connected(plane) as link:
            reply = _call(link, "deleterange", key=key, prev_kv=True)
        self._stored = base64.b64decode(reply["prev_kvs"][0]["value"])

    def copy(self, name, node=""):
        """The key and value to store."""
        value = self._stored.replace(self._uid, str(uuid.uuid4()).encode())
        for old, new in ((self._name, name.encode()), (self._node, node.encode())):
            if len(old) != len(new):
                raise ValueError(f"{new} must be as long as {old}")
            value = value.replace(old, new) if old else value
        return self._folder + name.encode(), value


def stamp_all(plane, pods):
    """For each pod, a function that gives its stored form, with a new UID each time.

    No scheduler may be running, as it would see the originals.
    """
    stamps = {}
    for pod in pods:
        name, node = pod["metadata"]["name"], pod["spec"].get("nodeName", "")
        shape = orjson.dumps(pod).replace(name.encode(), b"#" * len(name))
        shape = shape.replace(node.encode(), b"#" * len(node)) if node else shape
        if shape not in stamps:
            stamps[shape] = Stamp(plane, pod)
        yield partial(stamps[shape].copy, name, node)


def for_scheduler(name, entries):
    """The same pending pods, for the scheduler of that name, which must be as long as the usual."""
    return [
        (key, value.replace(DEFAULT_SCHEDULER.encode(), name.encode())) for key, value in entries
    ]


def store(plane, entries, at_once=TRANSACTION):
    """Pods stored at once share a resourceVersion, which real ones never do.

    A watch that is cut among them misses the rest. Where that matters, store one at a time.
    """
    entries = iter(entries)
    with _connected(plane) as link:
        while batch := list(islice(entries, at_once)):
            puts = [{"requestPut": {"key": _encode(k), "value": _encode(v)}} for k, v in batch]
            _call(link, "txn", success=puts)


def delete_named(plane, start):
    """Delete the pods whose names start like this, one at a time so that every watch sees each."""
    first = f"{PREFIX}default/{start}".encode()
    with _connected(plane) as link:
        span = {"key": _encode(first), "range_end": _encode(first + b"\xff")}
        for found in _call(link, "range", keys_only=True, **span).get("kvs", []):
            _call(link, "deleterange", key=found["key"])


def count_events(plane):
    first = b"/registry/events/default/"
    with _connected(plane) as link:
        span = {"key": _encode(first), "range_end": _encode(first + b"\xff")}
        return int(_call(link, "range", count_only=True, **span).get("count", 0))


def _connected(plane):
    return closing(http.client.HTTPConnection("127.0.0.1", plane.etcd.port, timeout=120))


def _call(link, verb, **body):
    link.request("POST", f"/v3/kv/{verb}", orjson.dumps(body))
    reply = orjson.loads(link.getresponse().read())
    if "error" in reply:
        raise OSError(f"etcd {verb}: {reply['error']}")
    return reply


def bindings(plane, label, since, deadline):
    """(time, pod) for each pod with that label that is bound after a revision, until a time."""
    query = {"watch": "true", "labelSelector": label, "fieldSelector": "spec.nodeName!="}
    # The server may cut a watch that a batch of events overruns.
    while (seconds := round(deadline - time.monotonic())) > 0:
        resumed = urlencode(query | {"resourceVersion": since, "timeoutSeconds": seconds})
        with closing(plane.connect()) as link:
            path = f"/api/v1/namespaces/default/pods?{resumed}"
            link.request("GET", path, headers={"Authorization": f"Bearer {plane.token}"})
            for event in map(orjson.loads, link.getresponse()):
                if event["type"] == "ERROR":
                    raise OSError(event["object"]["message"])
                since = event["object"]["metadata"]["resourceVersion"]
                if event["type"] == "ADDED":
                    yield time.monotonic(), event["object"]


def _encode(data):
    return base64.b64encode(data).decode()
