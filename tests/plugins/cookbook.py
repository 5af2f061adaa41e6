"""The rules of docs/cookbook.md as files, and the objects that they read."""

from tests import builders as b
from tests.plugins.examples import write_examples


def write_cookbook(folder, seats=20):
    files = [folder / name for name in write_examples(folder, "cookbook.md")]
    licences = folder / "licences.py"
    licences.write_text(licences.read_text().replace("int = 20", f"int = {seats}"))
    return files


def labelled_namespace(name, **labels):
    return b.thing("v1", "Namespace", name, meta={"labels": labels})


def dataset(name, nodes, namespace="default"):
    meta = {"namespace": namespace}
    return b.thing("data.example.com/v1", "Dataset", name, meta=meta, spec={"nodes": list(nodes)})


def workload(kind, name, replicas, namespace="default", owner=None):
    """A controller that a real API server accepts, and gives another UID."""
    meta = {"namespace": namespace, "uid": f"{kind}-{name}", **(owned_by(owner) if owner else {})}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [b.container()]}}
    if kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
        spec = {"parallelism": replicas, "template": template}
        return b.thing("batch/v1", kind, name, meta=meta, spec=spec)
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return b.thing("apps/v1", kind, name, meta=meta, spec=spec)


def owned_by(owner):
    """For an object's metadata."""
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"ownerReferences": [reference | {"controller": True}]}
