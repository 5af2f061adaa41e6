"""Custom kinds, and the extender's rights to them, for the length of a block."""

from contextlib import contextmanager

from tests import builders as b
from tests.live.api import Refused
from tests.live.manifests import NAME, objects
from tests.live.process import wait_for

_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@contextmanager
def custom_kind(plane, api_version, kind, plural, scope):
    """Gives the path of its objects, which for a namespaced kind are in `default`."""
    group, version = api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"plural": plural, "kind": kind},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    name, notes = f"{plural}.{group}", {"api-approved.kubernetes.io": "unapproved"}
    definition = {"metadata": {"name": name, "annotations": notes}, "spec": spec}
    plane.request("POST", _DEFINITIONS, definition)
    path = f"/apis/{api_version}{'/namespaces/default' if scope == 'Namespaced' else ''}/{plural}"
    try:
        wait_for(lambda: _is_served(plane, path))
        yield path
    finally:
        plane.request("DELETE", f"{_DEFINITIONS}/{name}")
        wait_for(lambda: not _is_served(plane, f"{_DEFINITIONS}/{name}"))


def dataset_kind(plane):
    return custom_kind(plane, "data.example.com/v1", "Dataset", "datasets", "Namespaced")


def node_metrics(plane):
    """Stands in for metrics-server, at the same path."""
    return custom_kind(plane, "metrics.k8s.io/v1beta1", "NodeMetrics", "nodes", "Cluster")


def usage(node, cpu):
    return b.thing("metrics.k8s.io/v1beta1", "NodeMetrics", node, usage={"cpu": cpu})


@contextmanager
def granted(plane, rule):
    """One more rule for the account of the shipped manifests."""
    api, name = "rbac.authorization.k8s.io", f"{NAME}-{rule['resources'][0]}"
    (account,) = objects("decide", "ServiceAccount")
    subject = {"kind": "ServiceAccount"} | {
        k: account["metadata"][k] for k in ("name", "namespace")
    }
    role = {"apiGroup": api, "kind": "ClusterRole", "name": name}
    plane.create(b.thing(f"{api}/v1", "ClusterRole", name, rules=[rule]))
    plane.create(b.thing(f"{api}/v1", "ClusterRoleBinding", name, roleRef=role, subjects=[subject]))
    try:
        yield
    finally:
        plane.delete("ClusterRoleBinding", name)
        plane.delete("ClusterRole", name)


def _is_served(plane, path):
    try:
        return plane.request("GET", path)
    except Refused as error:
        assert error.status in (404, 429)
        return False
