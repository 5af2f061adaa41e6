"""A small synchronous API client, independent of the one under test."""

import http.client
import queue
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from urllib.parse import urlencode

import orjson


class Refused(Exception):
    """The API server answered with an error status."""

    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, port, tls, token):
        self.port = port
        self.tls = tls
        self.token = token
        self._idle = queue.SimpleQueue()

    def connect(self):
        # http.client costs a fifth of httpx's CPU, which counts when loading 150,000 pods.
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls, timeout=120)

    def disconnect(self):
        while not self._idle.empty():
            self._idle.get().close()

    def request(self, method, path, body=None, content_type="application/json"):
        """The decoded reply if it is JSON, else its text. Raises Refused for an error status."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        payload = None if body is None else orjson.dumps(body)
        try:
            connection, reused = self._idle.get_nowait(), True
        except queue.Empty:
            connection, reused = self.connect(), False
        try:
            connection.request(method, path, payload, headers)
            reply = connection.getresponse()
            content = reply.read()
        except OSError as error:
            connection.close()
            if reused and not isinstance(error, TimeoutError):  # closed while it lay idle
                return self.request(method, path, body, content_type)
            raise
        self._idle.put(connection)
        if reply.status >= 400:
            raise Refused(reply.status, f"{method} {path}: {reply.status} {content.decode()}")
        is_json = reply.getheader("Content-Type", "").startswith("application/json")
        return orjson.loads(content) if is_json else content.decode()

    def path(self, kind, name=None, namespace=None, api_version=None):
        """Where a kind is served: at `api_version`, or else at the server's preferred one."""
        served = self._served.get(kind, {})
        api_version = api_version or next(iter(served), None)
        if api_version not in served:
            raise LookupError(f"this server has no {kind} at {api_version}, only {list(served)}")
        resource = served[api_version]
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        path = f"{_root(api_version)}{scope}/{resource['name']}"
        return f"{path}/{name}" if name else path

    def create(self, obj):
        """Create an object, with its status even where the server drops that on creation."""
        kind, namespace = obj["kind"], obj["metadata"].get("namespace", "default")
        path = self.path(kind, None, namespace, obj.get("apiVersion"))
        created = self.request("POST", path, obj)
        kept, status = created.get("status", {}), obj.get("status") or {}
        if kind == "Node" or all(kept.get(key) == value for key, value in status.items()):
            return created
        return self.patch(
            kind, created["metadata"]["name"], {"status": status}, namespace, "status"
        )

    def create_all(self, objs, workers=8):
        """Create objects concurrently, so in no set order. The results keep the order given."""
        self.path("Pod")  # discover once, not in every worker
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(self.create, objs))

    def get(self, kind, name, namespace="default"):
        """The object, or None if there is none."""
        try:
            return self.request("GET", self.path(kind, name, namespace))
        except Refused as error:
            if error.status != 404:
                raise
            return None

    def list(self, kind, namespace=None, **params):
        path = f"{self.path(kind, None, namespace)}?{urlencode(params)}"
        return self.request("GET", path)["items"] or []

    def patch(self, kind, name, body, namespace="default", subresource=None):
        """A JSON merge patch: null removes a key, and a list replaces the old list."""
        path = self.path(kind, f"{name}/{subresource}" if subresource else name, namespace)
        return self.request("PATCH", path, body, "application/merge-patch+json")

    def delete(self, kind, name, namespace="default", grace=0):
        """Delete an object. With grace=None a bound pod stays terminating: there is no kubelet."""
        options = {"gracePeriodSeconds": grace, "propagationPolicy": "Background"}
        return self.request("DELETE", self.path(kind, name, namespace), options)

    @cached_property
    def _served(self):
        """{kind: {apiVersion: discovery record}}, the preferred version first."""
        groups = self.request("GET", "/apis")["groups"]
        api_versions = [each["groupVersion"] for group in groups for each in group["versions"]]
        served = {}
        for api_version in ["v1", *api_versions]:
            for resource in self.request("GET", _root(api_version))["resources"]:
                if "/" not in resource["name"]:
                    served.setdefault(resource["kind"], {})[api_version] = resource
        return served


def _root(api_version):
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
