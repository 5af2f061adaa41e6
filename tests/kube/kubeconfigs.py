import orjson


def write_kubeconfig(path, user, cluster=None):
    cluster = {"server": "https://127.0.0.1:1"} | (cluster or {})
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(orjson.dumps(config))
    return path


def plugin(script, **fields):
    """A kubeconfig user whose credential plugin is a shell script."""
    usual = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh"}
    return {"exec": usual | {"args": ["-c", script]} | fields}
