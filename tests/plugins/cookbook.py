"""The rules of docs/cookbook.md as files, and the objects that they read."""

from tests import builders as b
from tests.plugins.examples import write_examples


def write_cookbook(folder, seats=20, refresh=15):
    """`refresh` is the seconds between fetches of the nodes' load."""
    files = [folder / name for name in write_examples(folder, "cookbook.md")]
    _replace(folder / "licences.py", "int = 20", f"int = {seats}")
    timing = f"every={refresh}, max_age={max(4 * refresh, 3)}"
    _replace(folder / "calm_nodes.py", "every=15, max_age=60", timing)
    return files


def _replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def plugin_options(files):
    return [word for file in files for word in ("--plugin", file)]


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
