"""The plugin that `extender demo` loads: a rule that spans nodes."""

from extender import Cluster, Node, Pod, predicate


@predicate("Seats")
def seats(pod: Pod, node: Node, cluster: Cluster, limit: int = 2) -> str | None:
    if "licence" in pod.labels and cluster.count(labels="licence") >= limit:
        return "no licence seat was free"
    return None
