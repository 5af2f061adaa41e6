"""ImageLocalityPriority: prefers nodes that already hold the pod's images."""

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, union
from extender.cache.numbers import ZERO, NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import MAX_SCORE, Priority

_MEBIBYTE = 2**20
_TOO_SMALL_TO_MATTER = 23 * _MEBIBYTE
_MOST_PER_CONTAINER = 1000 * _MEBIBYTE


class ImageLocality(Priority):
    def score(self, pod: Pod, nodes: NodeSet, cluster: Cluster) -> NodeNumbers:
        held = ZERO
        mounted = pod.volumes.images if cluster.release.scores_image_volumes else ()
        for image in pod.spec.images + mounted:
            if by_size := cluster.nodes.by_image.get(_with_tag(image)):
                # A rare image counts for less, or its few nodes would attract every replica.
                share = union(by_size.values()).bit_count() / cluster.nodes.present.bit_count()
                held += NodeNumbers.from_groups((int(s * share), n) for s, n in by_size.items())
        if not held:
            return ZERO
        least, most = _TOO_SMALL_TO_MATTER, _MOST_PER_CONTAINER * len(pod.spec.images)
        return held.map(
            nodes, lambda size: MAX_SCORE * (min(max(size, least), most) - least) // (most - least)
        )


def _with_tag(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
