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
        held: list[list[tuple[int, NodeSet]]] = []  # For each image, its weight on its nodes.
        mounted = pod.volumes.images if cluster.release.scores_image_volumes else ()
        for image in pod.spec.images + mounted:
            if by_size := cluster.nodes.by_image.get(_with_tag(image)):
                # A rare image counts for less, or its few nodes would attract every replica.
                share = union(by_size.values()).bit_count() / cluster.nodes.present.bit_count()
                held.append([(int(size * share), having) for size, having in by_size.items()])
        least, most = _TOO_SMALL_TO_MATTER, _MOST_PER_CONTAINER * len(pod.spec.images)

        def rate(size: int) -> int:
            return MAX_SCORE * (min(max(size, least), most) - least) // (most - least)

        if len(held) > 1:
            return sum(map(NodeNumbers.from_groups, held), ZERO).map(nodes, rate)
        return NodeNumbers.from_groups(
            (rate(size), having & nodes) for image in held for size, having in image
        )


def _with_tag(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
